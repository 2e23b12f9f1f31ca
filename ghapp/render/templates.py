"""The templates that write Markdown, and their filters."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import convert

from ghapp.model.notice import Notice
from ghapp.render import escaping
from ghapp.render.wording import DONE, duration, number, plural


def worded(notice: Notice | dict[str, object]) -> str:
    """One that lies among another's facts comes back from the store as a plain mapping."""
    found = notice if isinstance(notice, Notice) else convert(notice, Notice)
    area, _, macro = found.code.partition(".")
    return str(getattr(environment().get_template(f"notices/{area}.j2").module, macro)(**found.facts)).strip()


@cache
def environment() -> Environment:
    """Nothing is escaped by itself: other people's text goes through `code`, `codes`, `prose` or `fence`."""
    templates = Environment(
        loader=PackageLoader("ghapp.templates", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    templates.filters.update(
        worded=worded,
        code=escaping.code,
        codes=escaping.codes,
        fence=escaping.fence,
        prose=escaping.prose,
        quote=escaping.quote,
        series=escaping.series,
        duration=duration,
        number=number,
        plural=plural,
        word=lambda name: f'"{name}"' if " " in name else name,  # of a slash command
        done=lambda counts: ", ".join(f"{counts[action]:,} {DONE[action]}" for action in DONE if action in counts),
        short=lambda sha: sha[:7],
    )
    return templates
