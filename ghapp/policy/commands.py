"""Slash commands. A comment is a command, a mistake to answer, or nothing to do with us.

/plan [COMPONENT…] [--replace ADDRESS]… [--target ADDRESS]… [--no-refresh]
/apply [COMPONENT…] [--allow ADDRESS]… [--allow-limits] [--emergency REASON]
/destroy COMPONENT…
/import COMPONENT ADDRESS ID
/forget COMPONENT ADDRESS
/unlock [COMPONENT…] [--state ID]
/help
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches

from markdown_it import MarkdownIt
from msgspec import Struct

from ghapp.model.globs import selects
from ghapp.model.notice import Notice, notice

OPTIONS = {
    "plan": ("--replace", "--target", "--no-refresh"),
    "apply": ("--allow", "--allow-limits", "--emergency"),
    "destroy": (),
    "import": (),
    "forget": (),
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
_SWITCHES = ("--allow-limits", "--no-refresh")
# An address becomes code, so it must be nothing else.
_KEY = r'(?:\[(?:\d+|"(?:[^"\\$%\x00-\x1f]|\\["\\]|[$%](?!\{))*")\])?'
_RESOURCE = re.compile(rf"(?:module\.[\w-]+{_KEY}\.)*(?!data\.|module\.)[\w-]+\.[\w-]+{_KEY}")
_BLOCK = re.compile(r"(?:module\.[\w-]+\.)*(?!data\.)[\w-]+\.[\w-]+")
_TARGET = re.compile(rf"(?:[\w-]+{_KEY}\.)+[\w-]+{_KEY}")
_IN_BACKTICKS = re.compile(r"(`+) ?(/[^`]+?) ?\1")
_ATLANTIS = re.compile(r"atlantis\s+(plan|apply)\b(.*)", re.IGNORECASE)
_ATLANTIS_PROJECT = re.compile(r"(?:-d|--dir|-p|--project)[ =]([\w./-]+)")
_ENGINE_OPTION = re.compile(r"""(?<!\S)--?(target|replace)[ =](\S+)""")
LONGEST_LINE = 20_000


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True):
    verb: str
    names: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    allow_limits: bool = False
    emergency: str | None = None
    replace: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    refresh: bool = True
    address: str | None = None  # to import or forget
    import_id: str | None = None
    lock_id: str | None = None


class NearMiss(Struct, frozen=True):
    """A comment that is no command, but was probably meant as this one."""

    command: str
    of_atlantis: bool = False


def parse(body: str) -> Command | Notice | NearMiss | None:
    if not any(sign in body.lower() for sign in ("atlantis", *(f"/{verb}" for verb in OPTIONS))):
        return None
    lines = [_DASHES.sub("--", line.translate(_TYPOGRAPHY)).strip() for line in _own_lines(body)]
    found = [match for line in lines if (match := _COMMAND.fullmatch(line))]
    if not found:
        return _near_miss(lines[0]) if len(lines) == 1 and len(lines[0]) < 300 else None
    if len(found) > 1:
        return notice("commands.several")
    if len(found[0][0]) > LONGEST_LINE:
        return notice("commands.too_long", limit=LONGEST_LINE)
    return _arguments(found[0][1].lower(), found[0][2] or "")


def _near_miss(line: str) -> NearMiss | None:
    if (quoted := _IN_BACKTICKS.fullmatch(line)) and _COMMAND.fullmatch(quoted[2]):
        return NearMiss(quoted[2])
    if found := _ATLANTIS.fullmatch(line.strip("`")):
        verb = "destroy" if "-destroy" in found[2].split() else found[1].lower()
        options = [f"--{name} {value}" for name, value in _ENGINE_OPTION.findall(found[2])]
        options += ["--no-refresh"] * ("-refresh=false" in found[2].split())
        return NearMiss(" ".join([f"/{verb}", *_ATLANTIS_PROJECT.findall(found[2]), *options]), of_atlantis=True)
    return None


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
    if verb in ("import", "forget"):
        return _state_change(verb, [_unquoted(each) for each in _WORD.finditer(text)])
    names: list[str] = []
    values: dict[str, list[str]] = {option: [] for option in ("--allow", "--replace", "--target", "--state")}
    switches, emergency = set(), None
    words = _WORD.finditer(text)
    for match in words:
        word = _unquoted(match)
        option, _, value = word.partition("=")
        option = f"-{option}" if option in ("-target", "-replace") else option.lower()
        if not word.startswith("-"):
            names.extend(name for name in word.split(",") if name)
        elif option not in OPTIONS[verb] or (option in _SWITCHES and value):
            return notice("commands.unknown_option", verb=verb, option=word, options=list(OPTIONS[verb]))
        elif option in _SWITCHES:
            switches.add(option)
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
        allow_limits="--allow-limits" in switches,
        emergency=emergency,
        replace=tuple(values["--replace"]),
        targets=tuple(values["--target"]),
        refresh="--no-refresh" not in switches,
        lock_id=values["--state"][-1] if values["--state"] else None,
    )
    return _incomplete(command) or command


def _state_change(verb: str, words: list[str]) -> Command | Notice:
    importing = verb == "import"
    if len(words) != 2 + importing:
        return notice("commands.usage", usage=f"/{verb} COMPONENT ADDRESS{' ID' if importing else ''}")
    if not (_RESOURCE if importing else _BLOCK).fullmatch(words[1]):
        return notice("commands.bad_address", address=words[1][:200], instance=importing)
    return Command(verb=verb, names=(words[0],), address=words[1], import_id=words[2] if importing else None)


def _unquoted(word: re.Match[str]) -> str:
    return word[2] or word[4] or word[5]


def _incomplete(command: Command) -> Notice | None:
    if command.emergency == "":
        return notice("commands.missing_value", option="--emergency")
    if bad := next((each for each in command.targets if not _TARGET.fullmatch(each)), None):
        return notice("commands.bad_address", address=bad[:200], instance=True)
    if command.verb == "destroy" and not command.names:
        return notice("commands.name_needed", usage="/destroy COMPONENT")
    if command.lock_id and len(command.names) != 1:
        return notice("commands.name_needed", usage="/unlock COMPONENT --state ID")
    return None


def resolve(
    typed: Sequence[str], paths: Mapping[str, str], preferred: Collection[str] = ()
) -> tuple[str, ...] | Notice:
    """The components that were meant, by name, directory or glob. Letter case matters only where it tells two apart.

    A directory or a glob stands for the `preferred` ones in it, if there are any.
    """
    names = []
    for word in typed:
        tidy = word.removeprefix("./").rstrip("/").casefold()
        matches = [word] if word in paths else [name for name in paths if name.casefold() == tidy]
        group = (
            [] if matches else [name for name, path in paths.items() if selects(tidy, name.casefold(), path.casefold())]
        )
        if len(matches) != 1 and not group:
            nearest = matches or get_close_matches(tidy[:200], paths, n=1, cutoff=0.4)
            return notice("commands.unknown_component", name=word[:200], nearest=nearest[0] if nearest else None)
        names += matches or [name for name in group if name in preferred] or group
    return tuple(dict.fromkeys(names))
