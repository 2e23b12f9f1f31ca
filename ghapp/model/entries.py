"""What an entry of planpost.yml says of one root in one environment."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ghapp.model.settings import Entry

ENVIRONMENT, WORKSPACE = "{environment}", "{workspace}"
NAMES = ("directory", "environment", "path", "workspace")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
ANY_ENVIRONMENT = "*"  # of a root whose backend has yet to be asked for its workspaces


def makes_environments(entry: Entry) -> bool:
    """Whether it gives a component for each environment."""
    return not isinstance(entry.environments, tuple) or (_describes(entry) and _uses_environment(entry))


def _describes(entry: Entry) -> bool:
    return bool(entry.workspaces or entry.var_files or entry.backend_config)


def _uses_environment(entry: Entry) -> bool:
    texts = (*entry.workspaces, *entry.var_files, *entry.backend_config, *entry.env.values())
    return any(ENVIRONMENT in text for text in texts)


def only_adds(entry: Entry) -> bool:
    """Whether it can add its settings to the environments that other entries make."""
    return not (_describes(entry) or makes_environments(entry))


def is_for_some_environments(entry: Entry) -> bool:
    """Such an entry never makes a component."""
    return bool(entry.environments) and only_adds(entry)


def admits(entry: Entry, environment: str) -> bool:
    listed = entry.environments if isinstance(entry.environments, tuple) else ()
    return not listed or environment in listed


def workspace_of(entry: Entry) -> str:
    return entry.workspaces[0] if entry.workspaces else "default"


def environment_of(entry: Entry) -> str:
    """Of an entry that has been filled in."""
    return entry.environments[0] if isinstance(entry.environments, tuple) and entry.environments else ""


def workspace_patterns(entry: Entry) -> tuple[str, ...]:
    """A list in a file or a backend is one of workspaces, unless the entry has another use for its names."""
    has_use = entry.environments != "backend" and _uses_environment(entry)
    return entry.workspaces or (() if isinstance(entry.environments, tuple) or has_use else (ENVIRONMENT,))


def filled(entry: Entry, path: str, environment: str = "", workspace: str | None = None) -> Iterator[Entry]:
    """The entry once for each of its workspaces, or else for `workspace`, with no placeholder left."""
    label = environment or (workspace if is_for_some_environments(entry) else None)
    known = values_for(path) | ({"environment": label} if label else {})
    named = [fill(each, known) for each in workspace_patterns(entry)]
    for name in named or [workspace or "default"]:
        values = known | {"workspace": name}
        yield replace(
            entry,
            path=path,
            name=entry.name and fill(entry.name, values),
            environments=(environment,) if environment else (),
            workspaces=(name,) if named else (),
            var_files=tuple(from_root(fill(each, values), path) for each in entry.var_files),
            backend_config=tuple(from_root(fill(each, values), path) for each in entry.backend_config),
            inputs=tuple(fill(each, values) for each in entry.inputs),
            depends_on=tuple(fill(each, values) for each in entry.depends_on),
            env={key: fill(text, values) for key, text in entry.env.items() if label or ENVIRONMENT not in text},
        )


def values_for(path: str) -> dict[str, str]:
    return {"path": path, "directory": posixpath.basename(path)}


def fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text) if "{" in text else text


def from_root(file: str, path: str) -> str:
    """A leading slash stands for the top of the repository."""
    is_plain = file.startswith("/") and ".." not in file.split("/")
    return posixpath.relpath(file, posixpath.join("/", path)) if is_plain else file


def matcher(pattern: str) -> re.Pattern[str]:
    """Matches the texts that filling in an environment could give. Its one group is that environment."""
    first, *others = map(re.escape, pattern.split(ENVIRONMENT))
    return re.compile(first + "(?P<environment>[^/]+)" + "(?P=environment)".join(others))
