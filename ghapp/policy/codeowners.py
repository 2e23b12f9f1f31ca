"""Who owns a file, as GitHub reads CODEOWNERS."""

import re
from collections.abc import Iterable

from ghapp.model.globs import path_matches

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # the first that exists counts


def owners(text: str, paths: Iterable[str]) -> set[tuple[str, ...]]:
    """The groups of which one member each must approve. The last line that matches a path decides."""
    lines = (re.findall(r"(?:\\.|\S)+", re.split(r"(?<!\S)#", line)[0]) for line in text.splitlines())
    entries = [(words[0].replace("\\", ""), tuple(words[1:])) for words in lines if words][::-1]
    found = (next((names for pattern, names in entries if covers(pattern, path)), ()) for path in paths)
    return set(filter(None, found))


def covers(pattern: str, path: str) -> bool:
    anchored = pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"
    itself = not pattern.endswith("/") and path_matches(anchored, path)
    return itself or (not pattern.endswith("/*") and path_matches(f"{anchored}/**/*", path))
