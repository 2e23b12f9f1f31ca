"""Finds the paths that the sandbox withheld, in what a failed command said."""

import re
from collections.abc import Iterable
from pathlib import Path

from ghapp.engine.processes.sandbox import Sandbox

_DENIAL = re.compile(r"permission denied|EACCES|cannot open shared object", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w./:~-])/[\w@+.-][\w@+./-]*")
_REACH = 240  # characters before and after, since the engine wraps its lines
_MOST = 3


def denied(texts: Iterable[str], sandbox: Sandbox) -> list[str]:
    """`sandbox` has all that the command could reach. Of the paths near each denial, the nearest one is meant."""
    found = []
    for text in texts:
        for denial in _DENIAL.finditer(text):
            near = _PATH.finditer(text, max(0, denial.start() - _REACH), denial.end() + _REACH)
            paths = sorted(
                near, key=lambda path: min(abs(path.end() - denial.start()), abs(path.start() - denial.end()))
            )
            names = (path[0].rstrip(".") for path in paths)
            found += [name for name in names if not sandbox.lets_write(Path(name))][:1]
    return list(dict.fromkeys(found))[:_MOST]
