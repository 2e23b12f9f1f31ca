"""Which of the default branch's files its hooks may read."""

import posixpath
import re
from hashlib import sha256

from ghapp.model.settings import Hooks
from ghapp.repo import config
from ghapp.repo.git.tree import Tree, parent

_WORD = re.compile(r"[\w./@+-]+")
_IMPLIED = "policy"  # where Conftest and its kin look unless they are told


def fingerprint(tree: Tree, hooks: Hooks) -> str:
    """Of what their commands name, what those files name in turn, the files beside them, and those at the top."""
    commands = [hook.run for hook in (*hooks.before_plan, *hooks.after_plan, *hooks.after_apply)]
    if not commands:
        return ""
    files = {name for name in tree.directories["."] if name in tree.modes}
    texts, read = [_IMPLIED, *(" ".join(command) for command in commands)], set[str]()
    while texts:
        for path in {posixpath.normpath(word) for word in _WORD.findall(texts.pop())} - read - {"."}:
            read.add(path)
            directory = parent(path) if path in tree.modes else path
            if directory != ".":
                files.update(tree.under(directory))
            texts += tree.texts([path])
    kept = sorted(path for path in files if path != config.FILE and not path.endswith(".md"))
    return sha256(repr([(path, tree.modes[path], tree.blob_id(path)) for path in kept]).encode()).hexdigest()
