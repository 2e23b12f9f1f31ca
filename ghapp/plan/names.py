"""Names components after the files that hold their plans."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

_ENDINGS = re.compile(r"([._-](tf)?plan|\.out)*(\.json)?$", re.IGNORECASE)
_GENERIC = re.compile(r"((tf|terraform|tofu|terragrunt)[._-]?)?(plan|show|out|output)?(file)?", re.IGNORECASE)


def component_names(files: Sequence[PurePath], cwd: PurePath) -> list[str]:
    """`live/db/tfplan.json` is `live/db`, and `plans/prod.json` is `prod`.

    A relative path counts from where it was given. An absolute one counts from `cwd` if it lies there, and
    otherwise from the directory that all such files share.
    """
    files = [file.relative_to(cwd) if file.is_relative_to(cwd) else file for file in files]
    places = [_place(file) for file in files]
    outside = [cwd / place for place in places if place.is_absolute() or ".." in place.parts]
    shared = os.path.commonpath([os.path.normpath(place / "..") for place in outside]) if outside else ""
    folders = {file.parent for file in files}
    names = []
    for file, place in zip(files, places, strict=True):
        if len(folders) == 1 and place.parent == file.parent and place != file.parent:
            place = PurePath(place.name)
        elif place.is_absolute() or ".." in place.parts:
            place = PurePath(os.path.relpath(cwd / place, shared))
        names.append(place.as_posix() if place.parts else cwd.name or ".")
    repeats = Counter(names)
    return [file.as_posix() if repeats[name] > 1 else name for file, name in zip(files, names, strict=True)]


def _place(file: PurePath) -> PurePath:
    """Terragrunt runs the engine in a copy of the unit, some levels down in its cache."""
    if ".terragrunt-cache" in file.parts:
        return PurePath(*file.parts[: file.parts.index(".terragrunt-cache")])
    stem = _ENDINGS.sub("", file.name)
    return file.parent if _GENERIC.fullmatch(stem) else file.parent / stem
