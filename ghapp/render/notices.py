"""Puts a notice into words."""

from ghapp.model.notice import Notice
from ghapp.render.templates import environment


def markdown(notice: Notice) -> str:
    area, _, macro = notice.code.partition(".")
    words = getattr(environment().get_template(f"notices/{area}.j2").module, macro)
    return str(words(**notice.facts)).strip()


def text(notice: Notice) -> str:
    from ghapp.render.terminal import from_markdown

    return from_markdown(markdown(notice), color=False, ticks=True).strip()
