"""Slash commands. A comment is a command, a mistake to answer, or nothing to do with us.

/plan [COMPONENT…] [--replace ADDRESS]…
/apply [COMPONENT…] [--allow ADDRESS]… [--allow-limits] [--emergency REASON]
/destroy COMPONENT…
/unlock [COMPONENT…] [--state ID]
/help
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from markdown_it import MarkdownIt
from msgspec import Struct

from ghapp.model.notice import Notice, notice

OPTIONS = {
    "plan": ("--replace",),
    "apply": ("--allow", "--allow-limits", "--emergency"),
    "destroy": (),
    "unlock": ("--state",),
    "help": (),
}

_MARKDOWN = MarkdownIt("commonmark")
_COMMAND = re.compile(rf"/({'|'.join(OPTIONS)})(?:\s+(.*))?", re.IGNORECASE | re.ASCII)
# A word may hold spaces inside an instance key, or when all of it is quoted.
_WORD = re.compile(r"""(`+) ?(.+?) ?\1(?!\S)|(['"])(.+?)\3(?!\S)|((?:\["(?:[^"\\]|\\.)*"\]|\S)+)""")
# What phones and word processors make of what was typed.
_TYPOGRAPHY = str.maketrans({"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\xa0": " "})
_DASHES = re.compile(r"(?<!\S)[\u2013\u2014](?=[A-Za-z])")
LONGEST_LINE = 20_000


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True):
    verb: str
    names: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    allow_limits: bool = False
    emergency: str | None = None
    replace: tuple[str, ...] = ()
    lock_id: str | None = None


def parse(body: str) -> Command | Notice | None:
    if not any(f"/{verb}" in body.lower() for verb in OPTIONS):
        return None
    lines = (_DASHES.sub("--", line.translate(_TYPOGRAPHY)).strip() for line in _own_lines(body))
    found = [match for line in lines if (match := _COMMAND.fullmatch(line))]
    if not found:
        return None
    if len(found) > 1:
        return notice("commands.several")
    if len(found[0][0]) > LONGEST_LINE:
        return notice("commands.too_long", limit=LONGEST_LINE)
    return _arguments(found[0][1].lower(), found[0][2] or "")


def _own_lines(body: str) -> Iterator[str]:
    """The lines that the writer says themselves: not those in a quote, list, code block or HTML."""
    for token in _MARKDOWN.parse(body):
        if token.type == "html_block" and not token.content.lstrip().startswith("<!--"):
            return
        if token.type == "paragraph_open":
            top_level = token.level == 0
        elif token.type != "inline":
            top_level = False
        elif top_level:
            lines = token.content.split("\n")
            kinds = [child.type for child in token.children or ()]
            # A line break that is missing lies inside a code span, which then encloses the lines after it.
            plain = kinds.count("softbreak") + kinds.count("hardbreak") == len(lines) - 1
            yield from lines if plain and "html_inline" not in kinds else lines[:1]


def _arguments(verb: str, text: str) -> Command | Notice:
    names: list[str] = []
    values: dict[str, list[str]] = {option: [] for option in ("--allow", "--replace", "--state")}
    allow_limits, emergency = False, None
    words = _WORD.finditer(text)
    for match in words:
        word = _unquoted(match)
        option, _, value = word.partition("=")
        option = option.lower()
        if not word.startswith("-"):
            names.extend(name for name in word.split(",") if name)
        elif option not in OPTIONS[verb] or (option == "--allow-limits" and value):
            return notice("commands.unknown_option", verb=verb, option=word, options=list(OPTIONS[verb]))
        elif option == "--allow-limits":
            allow_limits = True
        elif option == "--emergency":
            emergency = text[match.start() + len(option) :].lstrip("= ")
            break
        else:
            value = value.strip("'") or next(map(_unquoted, words), "")
            if not value or value.startswith("-"):
                return notice("commands.missing_value", option=option)
            values[option].append(value)
    command = Command(
        verb=verb,
        names=tuple(dict.fromkeys(names)),
        allow=tuple(values["--allow"]),
        allow_limits=allow_limits,
        emergency=emergency,
        replace=tuple(values["--replace"]),
        lock_id=values["--state"][-1] if values["--state"] else None,
    )
    return _incomplete(command) or command


def _unquoted(word: re.Match[str]) -> str:
    return word[2] or word[4] or word[5]


def _incomplete(command: Command) -> Notice | None:
    if command.emergency == "":
        return notice("commands.missing_value", option="--emergency")
    if command.verb == "destroy" and not command.names:
        return notice("commands.name_needed", usage="/destroy COMPONENT")
    if command.lock_id and len(command.names) != 1:
        return notice("commands.name_needed", usage="/unlock COMPONENT --state ID")
    return None


def resolve(typed: Sequence[str], known: Sequence[str]) -> tuple[str, ...] | Notice:
    """The components that were meant. Letter case matters only where it tells two apart."""
    names = []
    for word in typed:
        tidy = word.removeprefix("./").rstrip("/").casefold()
        matches = [word] if word in known else [name for name in known if name.casefold() == tidy]
        if len(matches) != 1:
            nearest = matches or get_close_matches(tidy[:200], known, n=1, cutoff=0.4)
            return notice("commands.unknown_component", name=word[:200], nearest=nearest[0] if nearest else None)
        names.append(matches[0])
    return tuple(dict.fromkeys(names))
