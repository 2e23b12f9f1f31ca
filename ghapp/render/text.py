"""A report for the terminal."""

from collections.abc import Hashable, Sequence

from ghapp.model.changes import Action, AttributeChange
from ghapp.model.report import Report
from ghapp.render import details
from ghapp.render.commonmark import converted
from ghapp.render.escaping import printable
from ghapp.render.outline import Outline
from ghapp.render.sections import Section, cause, kubernetes_name
from ghapp.render.terminal import CYAN, DIM, GREEN, MAGENTA, RED, YELLOW, from_markdown, paint
from ghapp.render.wording import plural

_SIGNS: dict[Action, tuple[str, str]] = {
    "unknown": ("?", RED),
    "delete": ("-", RED),
    "replace": ("±", RED),
    "forget": (".", MAGENTA),
    "update": ("~", YELLOW),
    "create": ("+", GREEN),
    "import": ("<", CYAN),
    "move": (">", CYAN),
}
_LINE_STYLES = {"+": GREEN, "-": RED, "!": YELLOW, " ": DIM}


def render(report: Report, color: bool = False) -> str:
    outline = Outline(report, exact=True)
    text = converted(outline, lambda markdown: from_markdown(markdown, color=color), lambda each: _listing(each, color))
    return text.replace("\n\n\n\n", "\n\n").rstrip() + "\n"


def _listing(section: Section, color: bool) -> str:
    labels = {action: "  " + paint(f"{sign} {action:<7}", style, color) for action, (sign, style) in _SIGNS.items()}
    prefix, protected, results = section.prefix, section.protected, section.results
    notes: dict[Hashable, str] = {}
    lines = []
    for resource in section.resources:
        key = (cause(resource), True) if protected and resource.address in protected else cause(resource)
        if (note := notes.get(key)) is None:
            phrases = "; ".join(section.notes(resource))
            note = notes[key] = phrases and "  " + paint(f"({from_markdown(phrases, color=False)})", DIM, color)
        if resource.kubernetes:
            note = f"  {printable(kubernetes_name(resource.kubernetes))}{note}"
        if results is not None:
            note += f"  [{section.result(resource)}]"
        lines.append(f"{labels[resource.action]} {printable(resource.address.removeprefix(prefix))}{note}")
        if resource.layout:
            lines += ["", *(f"    {_laid_out(line, color)}".rstrip() for line in resource.layout), ""]
        elif resource.attributes:
            lines += _attributes(resource.attributes, color)
    changes = section.changes
    if attributes := [attribute for output in changes.outputs for attribute in output.attributes]:
        lines += ["  outputs", *_attributes(attributes, color)]
    if changes.omitted:
        lines.append(f"  Not listed: {plural(changes.omitted, 'resource')}.")
    if changes.undetailed:
        lines.append(
            f"  Attributes are left out for {plural(changes.undetailed, 'resource')}; --format html has them all."
        )
    return "\n".join(lines)


def _laid_out(line: str, color: bool) -> str:
    style = _LINE_STYLES.get(details.sign(line).strip())
    return paint(printable(line.expandtabs(4)), style or "", color and bool(style))


def _attributes(attributes: Sequence[AttributeChange], color: bool) -> list[str]:
    lines = details.lines(attributes)
    return ["      " + paint(printable(line.expandtabs(4)), _LINE_STYLES[line[0]], color) for line in lines]
