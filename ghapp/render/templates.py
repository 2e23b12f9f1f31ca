"""The templates that write Markdown, and their filters."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from ghapp.render import escaping
from ghapp.render.wording import duration, number, plural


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
        code=escaping.code,
        codes=escaping.codes,
        fence=escaping.fence,
        prose=escaping.prose,
        quote=escaping.quote,
        series=escaping.series,
        duration=duration,
        number=number,
        plural=plural,
        short=lambda sha: sha[:7],
    )
    return templates
