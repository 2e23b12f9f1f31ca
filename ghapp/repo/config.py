"""planpost.yml. `python -m ghapp.repo.config` prints its JSON Schema."""

import json
import posixpath
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import msgspec

from ghapp.model.entries import ENVIRONMENT, NAMES, PLACEHOLDER, makes_environments, only_adds, workspace_patterns
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import is_glob
from ghapp.model.settings import Config, Entry, Listing, Wait
from ghapp.repo import document
from ghapp.repo.discovery.environments import deciding_file
from ghapp.repo.git.tree import Tree

FILE = "planpost.yml"
_MISNAMED = ("planpost.yaml", ".planpost.yml", ".planpost.yaml")
_CIRCULAR = {("workspaces", "workspace"), ("environments", "workspace"), ("environments", "environment")}
_VARIABLE = re.compile(r"[A-Za-z_][\w.-]*")


def load(tree: Tree) -> Config:
    if FILE in tree.modes:
        return tree.parsed(FILE, parse)
    if misnamed := next((name for name in _MISNAMED if name in tree.modes), None):
        raise PlanpostError(f"{misnamed} is not read. Rename it to {FILE}.")
    return Config()


def parse(data: bytes) -> Config:
    config = msgspec.convert(document.read(data, FILE, Config), Config)
    for key, problem in _mistakes(config):
        raise PlanpostError(f"{FILE}: {key}: {problem}.")
    entries = (msgspec.structs.replace(entry, path=posixpath.normpath(entry.path)) for entry in config.components)
    return msgspec.structs.replace(config, components=tuple(entries))


def schema() -> dict[str, Any]:
    generated = msgspec.json.schema(Config)
    top = generated["$defs"].pop("Config") | {"title": FILE, "patternProperties": {"^x-": {}}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": generated["$defs"]}


def _mistakes(config: Config) -> Iterator[tuple[str, str]]:
    """What the types alone do not catch."""
    yield from _path_mistakes("ignore", config.ignore)
    for each in (each for each in config.ignore if ":" in each):
        yield "ignore", f"it takes paths, not names. In place of {each!r}, add {_entry_for(each, 'enabled: false')}"
    yield from _path_mistakes("apply.stages", config.apply.stages if config.apply else ())
    yield from _variable_mistakes("env", config.env)
    for index, entry in enumerate(config.components):
        yield from ((f"components[{index}].{key}", problem) for key, problem in _entry_mistakes(entry))


def _entry_for(name: str, settings: str) -> str:
    path, _, environment = name.rpartition(":")
    return f"the entry {{path: {json.dumps(path)}, environments: [{environment}], {settings}}}"


def _entry_mistakes(entry: Entry) -> Iterator[tuple[str, str]]:
    if ":" in entry.path:
        yield "path", f"it takes a path, not a name. Write {_entry_for(entry.path, '…')}"
    yield from _path_mistakes("path", [entry.path])
    yield from _path_mistakes("inputs", [each.removeprefix("!") for each in entry.inputs])
    yield from _variable_mistakes("env", entry.env)
    if entry.name and is_glob(entry.path) and not re.search(r"\{(directory|path|workspace)\}", entry.name):
        yield "name", "a glob can match many roots, and they cannot share a name. Put {directory} or {path} in it"
    yield from _placeholder_mistakes(entry)
    if len(set(entry.workspaces)) < len(entry.workspaces):
        yield "workspaces", "a workspace is listed twice"
    for index, wait in enumerate(entry.wait):
        yield from ((f"wait[{index}]", problem) for problem in _wait_mistakes(wait))


def _placeholder_mistakes(entry: Entry) -> Iterator[tuple[str, str]]:
    source = entry.environments
    texts = {
        "name": [entry.name or ""],
        "environments": [source.file, source.key] if isinstance(source, Listing) else [],
        **{key: getattr(entry, key) for key in ("workspaces", "var_files", "backend_config", "inputs", "depends_on")},
    }
    for key, values in texts.items():
        valid = [name for name in NAMES if (key, name) not in _CIRCULAR]
        for name in (name for value in values for name in PLACEHOLDER.findall(value) if name not in valid):
            yield key, f"{{{name}}} is not a placeholder here. Use {', '.join(f'{{{each}}}' for each in valid)}"
    # Other braces in a variable's value may be meant for whatever reads it.
    for name in (name for value in entry.env.values() for name in PLACEHOLDER.findall(value) if name not in NAMES):
        if meant := get_close_matches(name, NAMES, n=1, cutoff=0.8) or ["environment"] * (name == "env"):
            yield "env", f"{{{name}}} is not a placeholder. Use {{{meant[0]}}}"
    if source and not (makes_environments(entry) or only_adds(entry)):
        yield (
            "environments",
            "nothing in this entry has {environment}, so its files and workspaces cannot be for only these. "
            "Put {environment} in them, or remove `environments`. A file cannot be added to another entry's components",
        )
    if PLACEHOLDER.search(entry.path):
        yield "path", "it takes no placeholders. Use * in their place"
    if makes_environments(entry) and not source and not deciding_file(entry, "."):
        yield "environments", "{environment} is in no file's path, so list them here, or say where they are listed"
    if source == "backend" and any(re.search(r"\{(environment|workspace)\}", each) for each in entry.backend_config):
        yield "backend_config", "with `environments: backend` there is one backend, so it cannot vary by workspace"
    if source == "backend" and [ENVIRONMENT in each for each in workspace_patterns(entry)] != [True]:
        yield "workspaces", "with `environments: backend`, give one pattern that has {environment}, or none"
    if isinstance(source, tuple) and len(set(source)) < len(source):
        yield "environments", "an environment is listed twice"


def _path_mistakes(key: str, patterns: list[str] | tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """A pattern that silently matched nothing would drop a guard or an input."""
    for pattern in patterns:
        if pattern.startswith(("/", "~")) or ".." in pattern.split("/"):
            yield key, f"{pattern!r} leads outside the repository, or could. Give a path from its root, without .."
        elif "\\" in pattern:
            yield key, f"{pattern!r} has a backslash. Separate directories with /"
        elif pattern.startswith("!") or re.search(r"\{[^}]*,.*\}", pattern):
            yield key, f"{pattern!r} is not understood. A glob has only *, ? and **"
        elif not pattern or pattern != pattern.strip() or not pattern.isprintable():
            yield key, f"{pattern!r} is not a path"


def _variable_mistakes(key: str, env: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if not _VARIABLE.fullmatch(name) or "\0" in value:
            yield key, f"{name!r} cannot be set as an environment variable"


def _wait_mistakes(wait: Wait) -> Iterator[str]:
    if (wait.condition is not None) + (wait.field is not None) + wait.rollout != 1:
        yield "give exactly one of condition, field and rollout"
    if wait.equals is not None and wait.field is None:
        yield "equals needs a field"
    if wait.resource.startswith("-"):
        yield f"{wait.resource!r} looks like an option. Give KIND/NAME"


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
