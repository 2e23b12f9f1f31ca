"""Globs on repository paths."""

import re
from functools import lru_cache
from itertools import takewhile


def path_matches(pattern: str, path: str) -> bool:
    """`*` and `?` stay inside one directory name. `**` is any number of directories, so `dev/**` matches `dev`."""
    return _compile(pattern).fullmatch("".join(f"{name}/" for name in _names(path))) is not None


def selects(word: str, name: str, path: str) -> bool:
    """Whether a directory or a glob that somebody typed takes in the component with this name and path."""
    return bool(word) and (path_matches(f"{word}/**", path) or path_matches(word, name))


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def fixed_prefix(pattern: str) -> str:
    """The directory that holds every match, or the whole path when there is no wildcard."""
    return "/".join(takewhile(lambda name: not is_glob(name), _names(pattern))) or "."


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> re.Pattern[str]:
    runs = [""]
    for name in _names(pattern):
        if name == "**":
            runs.append("")
        else:
            pieces = [re.escape(piece).replace(r"\?", "[^/]") for piece in name.split("*")]
            runs[-1] += _with_gaps(pieces, "[^/]*") + "/"
    return re.compile(_with_gaps(runs, "(?:[^/]+/)*"))


def _with_gaps(pieces: list[str], gap: str) -> str:
    """Each inner piece keeps its first match, so that no pattern can make the search exponential."""
    if len(pieces) == 1:
        return pieces[0]
    return pieces[0] + "".join(f"(?>{gap}?{piece})" for piece in pieces[1:-1]) + gap + pieces[-1]
