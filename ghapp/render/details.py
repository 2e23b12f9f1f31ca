"""Attribute changes as the lines of a diff. The first column is always ours, so a value cannot pose as a change."""

from collections.abc import Sequence

from ghapp.model.changes import HIDDEN, SENSITIVE, UNKNOWN, AttributeChange

_WIDTH = 100
_FORCES = "  # forces replacement"
_NOTHING_TO_SEE = (None, HIDDEN, '""', "0", "{}", "[]", "{…}", "[…]", '"…"')


def lines(attributes: Sequence[AttributeChange]) -> list[str]:
    """What forces a replacement comes first. Values that are only recomputed share the last line."""
    forcing: list[str] = []
    others: list[str] = []
    recomputed = []
    for each in attributes:
        if each.forces:
            forcing += _lines(each, _FORCES)
        elif each.after == UNKNOWN and each.before in _NOTHING_TO_SEE:
            recomputed.append(each.path)
        else:
            others += _lines(each, "")
    if recomputed:
        others.append(f"  known after apply: {', '.join(recomputed)}")
    return forcing + others


def sign(line: str) -> str:
    """For a line of the engine's layout: the sign that `lines` would give it."""
    first, _, rest = line.lstrip().partition(" ")
    return {"+": "+", "-": "-", "~": "!", "-/+": "-", "+/-": "-"}.get(first, " ") if rest else " "


def _lines(change: AttributeChange, note: str) -> list[str]:
    path, before, after = change.path or "value", change.before, change.after
    if change.lines:
        return [f"  {path}:{note}", *(f"{line[0]}     {line[1:]}" for line in change.lines)]
    if change.only == "formatting":
        return [f"! {path}: only its formatting changes{note}"]
    if change.only:
        return [f"! {path}: same value, {'now' if after else 'no longer'} marked sensitive{note}"]
    if before is None:
        return [f"+ {path} = {after}{note}"]
    if after is None:
        return [f"- {path} = {before}{note}"]
    if before == after and before in (HIDDEN, SENSITIVE):
        return [f"! {path} changes {before}{note}"]
    if len(path) + len(before) + len(after) > _WIDTH:
        return [f"- {path} = {before}", f"+ {path} = {after}{note}"]
    return [f"! {path} = {before} → {after}{note}"]
