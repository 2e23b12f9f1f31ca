"""Converts atlantis.yaml to planpost.yml."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import replace

from ghapp.model.entries import PLACEHOLDER
from ghapp.model.errors import PlanpostError
from ghapp.model.globs import is_glob, path_matches
from ghapp.model.settings import Config, EngineName, Entry
from ghapp.render.escaping import printable
from ghapp.repo import config, document
from ghapp.repo.discovery import toolchain
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.discovery.roots import discover
from ghapp.repo.discovery.survey import survey_with
from ghapp.repo.git.tree import TooLarge, Tree, join
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.importers import layouts, writing
from ghapp.repo.importers.atlantis_workflow import Settings, Workflow, read_workflow
from ghapp.repo.importers.compaction import Written, compact, uses_environment
from ghapp.repo.importers.first_config import Draft, drafted
from ghapp.repo.importers.questions import Question, grouped
from ghapp.repo.terragrunt.units import Units

_COVERED_REQUIREMENTS = ("approved", "mergeable", "undiverged")
# What is inferred anyway. As an input it would make one environment's variable file select them all.
_INFERRED = re.compile(
    r"(\./|\*\*/)?(\*+\.(tf|tofu|tfvars)(\*|\.json)?|\.terraform\.lock\.hcl|terragrunt\.hcl|terraform\.tfvars)"
)
_SHAREABLE = ("engine", "version", "env")
_STATE_HINT = "`workspaces` or `backend_config` for its state, in place of `enabled: false`"
_INSTEAD = {
    "automerge": "set apply.automerge when you turn applying on",
    "branch": "Planpost plans pull requests into any branch, and applies those into the default branch",
    "custom_policy_check": "use an after_plan hook",
    "delete_source_branch_on_merge": "use GitHub's own setting",
    "parallel_apply": "independent components always apply in parallel",
    "parallel_plan": "components always plan in parallel",
    "policy_check": "use an after_plan hook",
    "repo_locking": "plans take no locks, and applies always take holds",
    "repo_locks": "plans take no locks, and applies always take holds",
}


class Autoplan(Struct):
    enabled: bool = True
    when_modified: list[str] = []


class Project(Struct):
    dir: str
    name: str | None = None
    workspace: str = "default"
    workflow: str | None = None
    terraform_version: str | None = None
    terraform_distribution: EngineName | None = None
    execution_order_group: int = 0
    depends_on: list[str] = []
    apply_requirements: list[str] = []
    autoplan: Autoplan = msgspec.field(default_factory=Autoplan)


class Autodiscover(Struct):
    mode: str = "auto"
    ignore_paths: list[str] = []


class File(Struct):
    version: int
    projects: list[Project] = []
    workflows: dict[str, Workflow] = {}
    autodiscover: Autodiscover = msgspec.field(default_factory=Autodiscover)


class Conversion(NamedTuple):
    draft: Draft
    projects: int
    notes: tuple[str, ...]  # each names a key of atlantis.yaml, and what to do about it

    @property
    def text(self) -> str:
        return self.draft.text

    @property
    def left_out(self) -> list[str]:
        return _left_out(self.notes, self.draft.questions)


def _left_out(notes: Iterable[str], questions: Iterable[Question]) -> list[str]:
    return [*notes, *(printable(f"{', '.join(each.about)}: {each.text}") for each in questions)]


def convert(data: bytes, source: str, tree: Tree) -> Conversion:
    """Never writes `apply`: Planpost must only plan for as long as Atlantis still applies."""
    raw = _tidy(document.read(data, source))
    try:
        file = msgspec.convert(raw, File, strict=False)
    except msgspec.ValidationError as error:
        raise PlanpostError(f"{source} is not an Atlantis repository configuration: {error}.") from None
    if file.version not in (2, 3):
        raise PlanpostError(f"{source} has version {file.version}. Only versions 2 and 3 can be imported.")
    doubts: list[tuple[str, str]] = []
    entries, project_notes = _entries(file, raw.get("projects", []), tree, doubts)
    paths = [entry["path"] for entry in entries]
    patterns = list(map(_glob, file.autodiscover.ignore_paths))
    # In Atlantis these only limit discovery, and a listed project wins.
    ignore = [each for each in patterns if not any(path_matches(each, path) for path in paths)]
    used = {project.workflow for project in file.projects}
    notes = (
        *_unknown_keys(raw, File, ""),
        *project_notes,
        *(f"workflows.{name}: no project names it" for name in file.workflows if name not in used),
        *(f"autodiscover.ignore_paths: {each} also matches a project" for each in patterns if each not in ignore),
        *_unlisted_roots(file, tree, [*paths, *ignore]),
    )
    notes = tuple(map(printable, notes))
    try:
        parsed = config.parse(msgspec.json.encode({"components": entries})).components
        counts = Counter(paths)
        listed = [Written(_labelled(each, counts[each.path]), "" if each.enabled else _STATE_HINT) for each in parsed]
        draft = _write(file, listed, ignore, notes, doubts, tree)
        config.parse(draft.text.encode())
    except PlanpostError as error:
        raise PlanpostError(f"Nothing was written, because {source} would give an invalid {error}") from None
    return Conversion(draft, len(entries), notes)


def _entries(
    file: File, raw: list[dict[str, Any]], tree: Tree, doubts: list[tuple[str, str]]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries, and each note once, with the projects that it concerns."""
    entries = []
    concerned: defaultdict[str, list[str]] = defaultdict(list)
    for project, written, name in zip(file.projects, raw, _names(file.projects), strict=True):
        notes = [
            *_unknown_keys(written, Project, ""),
            *_unknown_keys(written.get("autoplan", {}), Autoplan, "autoplan."),
        ]
        entries.append(_entry(project, name, file, tree, notes, doubts))
        for note in notes:
            concerned[note].append(name)
    _add_order(file.projects, entries)
    return entries, [
        f"{note} ({'every project' if len(names) == len(entries) > 1 else ', '.join(names)})"
        for note, names in concerned.items()
    ]


def _tidy(value: Any, key: str = "") -> Any:
    """Drops empty keys, and spells the one boolean that is read as msgspec does."""
    if isinstance(value, dict):
        return {name: _tidy(each, name) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_tidy(each) for each in value]
    return yaml.SafeLoader.bool_values.get(str(value).lower(), value) if key == "enabled" else value


def _unknown_keys(raw: dict[str, Any], known: type[Struct], prefix: str) -> Iterator[str]:
    for key in raw:
        if key not in known.__struct_fields__ and not (key == "automerge" and str(raw[key]).lower() == "false"):
            yield f"{prefix}{key}: {_INSTEAD.get(key, 'Planpost has no such setting')}"


def _names(projects: list[Project]) -> list[str]:
    stems = [_safe(project.name) if project.name else _directory(project) for project in projects]
    counts, seen, names = Counter(stems), Counter[str](), []
    for project, stem in zip(projects, stems, strict=True):
        name = stem if counts[stem] == 1 else _safe(f"{stem}:{project.workspace}")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return names


def _safe(name: str) -> str:
    return re.sub(r"^\W+", "", re.sub(r"[^\w./:+-]", "-", unicodedata.normalize("NFC", name))) or "root"


def _directory(project: Project) -> str:
    return posixpath.normpath(project.dir.strip().replace("\\", "/").lstrip("/"))


def _entry(
    project: Project, name: str, file: File, tree: Tree, notes: list[str], doubts: list[tuple[str, str]]
) -> dict[str, Any]:
    path = _directory(project)
    if project.workflow and project.workflow not in file.workflows:
        notes.append(f"workflow: {project.workflow} is defined on the server. Add its var_files and backend_config")
    if not project.autoplan.enabled:
        notes.append("autoplan.enabled: every affected component is planned. `enabled: false` switches one off wholly")
    notes += (
        f"apply_requirements: {each} has no counterpart"
        for each in project.apply_requirements
        if each not in _COVERED_REQUIREMENTS
    )

    variables = {"WORKSPACE": project.workspace, "PROJECT_NAME": project.name or "", "REPO_REL_DIR": path, "DIR": "."}
    settings = read_workflow(file.workflows.get(project.workflow or "", {}), variables)
    notes += (f"workflows.{project.workflow}.{note}" for note in settings.left_out)
    engine = settings.engine or project.terraform_distribution
    if not engine and not toolchain.named_engine(tree, path):
        notes.append("no engine is named. Set `engine` to what the Atlantis server runs, or nothing can be applied")
    implicit = f"env/{project.workspace}.tfvars"  # Atlantis passes it unasked, after all others
    if join(path, implicit) in tree.modes and implicit not in settings.var_files:
        settings.var_files.append(implicit)
    doubts += _overriding(path, settings, tree)
    if settings.state_unknown:
        causes = "; ".join(f"workflows.{project.workflow}.{each}" for each in settings.state_unknown)
        doubts.append(
            (name, f"Written with `enabled: false`, since its state is not known ({causes}). Give it {_STATE_HINT}.")
        )
    entry = {
        "path": path,
        "name": name if name != path and not is_glob(path) else None,
        "engine": engine,
        "version": project.terraform_version and project.terraform_version.removeprefix("v"),
        "workspaces": [settings.workspace],
        "var_files": settings.var_files,
        "backend_config": settings.backend_config,
        "inputs": _inputs(path, project.autoplan.when_modified, notes),
        "depends_on": [_safe(each) for each in project.depends_on],
        "env": settings.env,
    }
    return {key: value for key, value in entry.items() if value} | {"enabled": not settings.state_unknown}


def _overriding(path: str, settings: Settings, tree: Tree) -> Iterator[tuple[str, str]]:
    """The variable files whose values lost to `-var`, and win over the TF_VAR_ that it became."""
    automatic = filter(hcl.AUTOMATIC_VARIABLES.fullmatch, tree.directories.get(path, ()))
    for name in (*automatic, *settings.var_files) if settings.forced else ():
        file = tree.resolve(posixpath.normpath(join(path, name))).path
        try:
            values = tree.parsed(file, hcl.values_parser_for(name)) if file and tree.is_file(file) else {}
        except TooLarge:
            continue
        for variable, forced in settings.forced.items():
            if file and values.get(variable, forced) != forced:
                yield (
                    file,
                    (
                        f"Sets `{variable}`, which Atlantis overrode with -var. Here the file wins over "
                        f"TF_VAR_{variable}. Remove it from the file, or set it in one that comes last in `var_files`."
                    ),
                )


def _inputs(path: str, patterns: list[str], notes: list[str]) -> list[str]:
    inputs = []
    for pattern in map(str.strip, patterns):
        from_root = posixpath.normpath(f"{path}/{_glob(pattern)}")
        if pattern.startswith("!") or "\\" in pattern:
            notes.append(
                f"autoplan.when_modified: {pattern} is an exclusion or has an escape, and inputs can only be added"
            )
        elif from_root.split("/")[0] == "..":
            notes.append(f"autoplan.when_modified: {pattern} is outside the repository")
        elif not _INFERRED.fullmatch(pattern):
            inputs.append(from_root)
    return list(dict.fromkeys(inputs))


def _glob(pattern: str) -> str:
    """Classes and alternatives widen to `*`, and `**.tf` is `**/*.tf`."""
    return re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", re.sub(r"\[[^\]/]*\]|\{[^}/]*\}", "*", pattern))


def _add_order(projects: list[Project], entries: list[dict[str, Any]]) -> None:
    """Groups become dependencies, since `apply.stages` cannot be written without turning applying on."""
    earlier: list[str] = []
    for group in sorted({project.execution_order_group for project in projects}):
        members = [entry for each, entry in zip(projects, entries, strict=True) if each.execution_order_group == group]
        for entry in members if earlier else ():
            entry["depends_on"] = list(dict.fromkeys([*earlier, *entry.get("depends_on", ())]))
        earlier = [entry.get("name", entry["path"]) for entry in members]


def _discovers(file: File) -> bool:
    return file.autodiscover.mode == "enabled" or (file.autodiscover.mode != "disabled" and not file.projects)


def _unlisted_roots(file: File, tree: Tree, covered: list[str]) -> Iterator[str]:
    if not _discovers(file):
        globs = list(filter(is_glob, covered))
        roots = discover(Modules(tree), Units(tree)).roots.difference(covered)
        if unlisted := sorted(root for root in roots if not any(path_matches(each, root) for each in globs)):
            yield f"projects: Planpost also plans these unlisted roots, unless you `ignore` them: {', '.join(unlisted)}"


def _write(
    file: File,
    listed: list[Written],
    ignore: list[str],
    notes: Iterable[str],
    doubts: list[tuple[str, str]],
    tree: Tree,
) -> Draft:
    """Roots that Atlantis finds for itself get the same search for environments as with no atlantis.yaml."""
    settings = Config(ignore=tuple(ignore))
    with tree.batch():
        found, paths = survey_with(tree, settings, settings), {each.entry.path for each in listed}
        searched = layouts.entries(found, doubts, paths) if _discovers(file) or not listed else []
        shared = _shared(listed) if found.paths <= paths else {}
        cleared = {key: getattr(Entry(path=""), key) for key in shared}
        wanted = [*(each._replace(entry=replace(each.entry, **cleared)) for each in listed), *searched]
        entries = compact(wanted, found.layout, tree)
    left_out = _left_out(notes, grouped(doubts))
    comments = ["Imported from Atlantis. Planpost only plans until this file has an `apply:` key."]
    comments += ["Not carried over:", *(f"- {note}" for note in left_out)] if left_out else []
    return drafted(writing.text({**shared, "ignore": ignore}, entries, comments), wanted, doubts)


def _shared(listed: list[Written]) -> dict[str, Any]:
    """What every project has alike. Placeholders mean nothing outside an entry."""
    values = {key: [getattr(each.entry, key) for each in listed] for key in _SHAREABLE if len(listed) > 1}
    return {
        key: first
        for key, (first, *others) in values.items()
        if first and all(each == first for each in others) and not PLACEHOLDER.search(str(first))
    }


def _labelled(entry: Entry, projects_there: int) -> Entry:
    """A project is one environment of its root where its workspace or one of its files says so."""
    files = (each for each in (*entry.var_files[::-1], *entry.backend_config) if "=" not in each)
    labels = filter(
        None, (*(each for each in entry.workspaces if each != "default"), *map(layouts.environment_in, files))
    )
    label = next((each for each in labels if re.fullmatch(r"\w[\w.-]*", each)), "")
    labelled = replace(entry, environments=(label,))
    if entry.name in (f"{entry.path}:{label}", None) and (projects_there > 1) == bool(entry.name):
        labelled = replace(labelled, name=None) if entry.name else entry
    return labelled if label and uses_environment(labelled) and label in (labelled.name or label) else entry
