"""Globs on repository paths."""

import re
from functools import lru_cache

_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


def path_matches(pattern: str, path: str) -> bool:
    """`*` and `?` stay inside one directory name. `**` is any number of directories, so `dev/**` matches `dev`."""
    return _compile(pattern).fullmatch("".join(f"{name}/" for name in _names(path))) is not None


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile("".join(_segment(name) for name in _names(re.sub(r"(\*\*/)+", "**/", pattern))))


def _segment(name: str) -> str:
    if name == "**":
        return "(?:[^/]+/)*"
    return "".join(_WILDCARDS.get(char) or re.escape(char) for char in re.sub(r"\*+", "*", name)) + "/"
