"""Puts a notice into words."""

from ghapp.model.notice import Notice
from ghapp.render.templates import worded


def markdown(notice: Notice) -> str:
    return worded(notice)


def text(notice: Notice) -> str:
    from ghapp.render.terminal import from_markdown

    return from_markdown(markdown(notice), color=False, ticks=True).strip()
