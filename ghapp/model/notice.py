"""Something to tell a person, before it has been put into words."""

from typing import Any

from msgspec import Struct


class Notice(Struct, frozen=True):
    """`code` is `AREA.MACRO`: the macro in templates/notices/AREA.j2 that words it. `facts` are its arguments.

    Facts are plain JSON values, already free of secrets.
    """

    code: str
    facts: dict[str, Any] = {}


def notice(code: str, /, **facts: Any) -> Notice:
    return Notice(code, facts)
