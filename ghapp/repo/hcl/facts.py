"""What a module's files declare, as far as it can be told without running the engine."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ghapp.model.settings import EngineName
from ghapp.plan.addresses import block_of
from ghapp.repo.hcl.blocks import Attribute, Block, parse_hcl, parse_json
from ghapp.repo.hcl.syntax import INDEX, OBJECT, OTHER, TEMPLATE, Expression, Form, Name, parse_template, walk

Arguments = dict[str, Expression]

AUTOMATIC_VARIABLES = re.compile(r"(terraform|[^/]*\.auto)\.tfvars(\.json)?")
WORD = re.compile(r"""[^\s"'`=,;:()<>|&]+""")  # of a command line
WILDCARD = re.compile(r"[*?\[{].*", re.DOTALL)

_FILE_FUNCTION = re.compile(r"templatefile|file(exists|set|base64|md5|sha1|(base64)?sha(256|512))?")
_CONFIGURATION = re.compile(r"[^.].*\.(tf|tofu)(\.json)?", re.DOTALL)
_OVERRIDE = re.compile(r"(.*_)?override\.(tf|tofu)(\.json)?", re.DOTALL)
_PATH_ARGUMENT = re.compile(r"(.*_)?(dir|directory|folder|paths?|chart|context|source|repository|file|filename)")
_WORTH_READING = re.compile(rb'file\w*\s*\(|\bpath\.|\.workspace|terraform\.env|<<|"[^"\n]*(?:/|\w\.\w)')
_NEVER_READ = frozenset({"description", "error_message", "output_path"})
_WORKSPACE = {Form(INDEX, (Name(owner), key)) for owner in ("terraform", "tofu") for key in ("workspace", "env")}
_RESOURCE_OR_PROTECTION = re.compile(r'\bresource[ \t"]+([^\s"{]+)[ \t"]+([^\s"{]+)|\bprevent_destroy\b')
_one_parse = threading.Lock()  # so that components which start together parse their shared module once


class Mention(NamedTuple):
    """A string that may name a file for a provider or a command to read."""

    expression: Expression
    consumed: bool  # it goes to a provider or a downloaded module, rather than into a local, variable or output
    is_path: bool  # the argument's name says that it is a path


class PreventDestroy(NamedTuple):
    value: Expression
    line: int
    file: str = ""  # its name in the module's directory


class Requirement(NamedTuple):
    source: str | None
    version: str | None


class BackendBlock(NamedTuple):
    type: str  # `cloud` for a cloud block
    arguments: Arguments  # a nested block is an object


@dataclass(slots=True)
class Facts:
    """Of one file, or of a whole module once its override files are merged."""

    resource_types: set[str] = field(default_factory=set)
    types: set[str] = field(default_factory=set)  # of resources, data sources, ephemeral resources and actions
    implied_providers: set[str] = field(default_factory=set)  # by the types of those with no `provider` argument
    required_providers: dict[str, Requirement] = field(default_factory=dict)  # by local name
    configured_providers: set[tuple[str, str | None]] = field(default_factory=set)  # local name and `version`
    required_versions: list[str] = field(default_factory=list)
    opentofu_versions: list[str] = field(default_factory=list)  # what binds OpenTofu from 1.12 in their place
    has_language_block: bool = False
    backend: BackendBlock | None = None
    calls: dict[str, Arguments] = field(default_factory=dict)  # module blocks by name
    variables: dict[str, Arguments] = field(default_factory=dict)  # with `default`, if there is one
    locals: Arguments = field(default_factory=dict)
    outputs: set[str] = field(default_factory=set)
    sensitive_outputs: set[str] = field(default_factory=set)
    state_readers: dict[tuple[str, str], Arguments] = field(default_factory=dict)  # by data source type and name
    prevent_destroy: dict[str, PreventDestroy] = field(default_factory=dict)  # by TYPE.NAME; the value may be false
    moves: list[tuple[str, str]] = field(default_factory=list)  # from and to, without instance keys
    file_calls: list[Form] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    uses_workspace: bool = False
    incomplete: bool = False  # not text, or too large or too deeply nested to read


def module_facts(directory: Path, engine: EngineName | None) -> Facts:
    """For a module on disk, such as one that `init` has downloaded."""
    names = configuration_files((path.name for path in directory.iterdir() if path.is_file()), engine)
    return declarations({name: (directory / name).read_bytes() for name in names}, engine)


def declarations(files: Mapping[str, bytes], engine: EngineName | None) -> Facts:
    """Of a module's `configuration_files`. Leaves out the search for uses of files and of the workspace's name."""
    with _one_parse:
        return merge({name: _declarations(data, name.endswith(".json")) for name, data in files.items()}, engine)


def configuration_files(names: Iterable[str], engine: EngineName | None) -> list[str]:
    """Those that the engine loads, in its order. With no engine named, those that either would."""
    found = {name for name in names if _CONFIGURATION.fullmatch(name)}
    tofu = {name for name in found if name.endswith((".tofu", ".tofu.json"))}
    if engine == "terraform":
        found -= tofu
    elif engine == "opentofu":
        found -= {".tf".join(name.rsplit(".tofu", 1)) for name in tofu}
    return sorted(found, key=lambda name: (bool(_OVERRIDE.fullmatch(name)), name))


def parser_for(name: str) -> Callable[[bytes], Facts]:
    return _json_facts if name.endswith(".json") else _hcl_facts


def values_parser_for(name: str) -> Callable[[bytes], Arguments]:
    """For variable files and backend configuration files."""
    return _json_values if name.endswith(".json") else _hcl_values


def template_file_calls(data: bytes) -> list[Form]:
    try:
        return list(_file_calls(parse_template(data.decode(errors="replace")))) if b"file" in data else []
    except RecursionError:
        return [Form("file", (Form(OTHER),))]


def merge(files: Mapping[str, Facts], engine: EngineName | None) -> Facts:
    """`files` are in the order of `configuration_files`, so overrides come last and win, argument by argument."""
    module = Facts(prevent_destroy=_prevent_destroy(files, engine))
    for name, file in files.items():
        module.resource_types |= file.resource_types
        module.types |= file.types
        module.implied_providers |= file.implied_providers
        module.required_providers |= file.required_providers
        module.configured_providers |= file.configured_providers
        if file.required_versions and _OVERRIDE.fullmatch(name):
            module.required_versions.clear()
        module.required_versions += file.required_versions
        module.opentofu_versions += file.opentofu_versions + (file.required_versions if ".tofu" in name else [])
        module.has_language_block |= file.has_language_block
        module.backend = file.backend or module.backend
        module.calls |= {key: module.calls.get(key, {}) | each for key, each in file.calls.items()}
        module.variables |= {key: module.variables.get(key, {}) | each for key, each in file.variables.items()}
        module.state_readers |= {k: module.state_readers.get(k, {}) | each for k, each in file.state_readers.items()}
        module.locals |= file.locals
        module.outputs |= file.outputs
        module.sensitive_outputs |= file.sensitive_outputs
        module.moves += file.moves
        module.file_calls += file.file_calls
        module.mentions += file.mentions
        module.uses_workspace |= file.uses_workspace
        module.incomplete |= file.incomplete
    return module


def _prevent_destroy(files: Mapping[str, Facts], engine: EngineName | None) -> dict[str, PreventDestroy]:
    """With no engine named, a file that only one of them reads cannot turn off what the other enforces."""
    if engine is None and any(".tofu" in name for name in files):
        engines: tuple[EngineName, ...] = ("terraform", "opentofu")
        one, other = (
            _prevent_destroy({name: files[name] for name in configuration_files(files, each)}, each) for each in engines
        )
        return one | other | {key: each for key, each in one.items() if each.value != "false"}
    return {key: each._replace(file=name) for name, file in files.items() for key, each in file.prevent_destroy.items()}


def _hcl_facts(data: bytes) -> Facts:
    return _facts(data, is_json=False, scan=True)


def _json_facts(data: bytes) -> Facts:
    return _facts(data, is_json=True, scan=True)


@lru_cache(maxsize=1024)
def _declarations(data: bytes, is_json: bool) -> Facts:
    return _facts(data, is_json=is_json, scan=False)


def _hcl_values(data: bytes) -> Arguments:
    try:
        return {} if b"\0" in data else arguments_of(parse_hcl(data))
    except RecursionError:
        return {}


def is_damaged(data: bytes) -> bool:
    try:
        return b"\0" in data or parse_hcl(data).damaged
    except RecursionError:
        return True


def _json_values(data: bytes) -> Arguments:
    try:
        return arguments_of(parse_json(data, blocks=False))
    except RecursionError:
        return {}


def _facts(data: bytes, *, is_json: bool, scan: bool) -> Facts:
    facts = Facts(incomplete=b"\0" in data)
    try:
        file = parse_json(data) if is_json else parse_hcl(data)
    except RecursionError:
        file, facts.incomplete = Block("", (), {}, []), True
    for block in file.blocks:
        try:
            _declare(facts, block)
            if scan and block.type != "terraform":
                _scan(facts, block, block)
        except RecursionError:
            facts.incomplete = True
    if file.damaged or facts.incomplete:
        _protect_if_unsure(facts, data.decode(errors="replace"))
    return facts


def _protect_if_unsure(facts: Facts, text: str) -> None:
    """A `prevent_destroy` that was not read as the setting of the resource above it could be that of any."""
    resources: list[str] = []
    unread: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        for found in () if line.lstrip().startswith(("#", "//")) else _RESOURCE_OR_PROTECTION.finditer(line):
            if found[1]:
                resources.append(f"{found[1]}.{found[2]}")
            elif not (resources and (read := facts.prevent_destroy.get(resources[-1])) and read.line == number):
                unread.append(number)
    for address in resources if unread else ():
        facts.prevent_destroy.setdefault(address, PreventDestroy(Form(OTHER), unread[0]))


def _declare(facts: Facts, block: Block) -> None:
    match block.type, block.labels:
        case "terraform", _:
            _declare_settings(facts, block)
        case "resource" | "data" | "ephemeral" | "action", (kind, name):
            _declare_resource(facts, block, kind, name)
        case "language", _:
            facts.has_language_block = True
            stated = (inner.attributes.get("opentofu") for inner in block.blocks if inner.type == "compatible_with")
            facts.opentofu_versions += filter(None, (literal(each.expression()) for each in stated if each))
        case "check", _:
            for inner in block.blocks:
                _declare(facts, inner)
        case _:
            _declare_names(facts, block)


def _declare_resource(facts: Facts, block: Block, kind: str, name: str) -> None:
    facts.types.add(kind)
    if "provider" not in block.attributes:
        facts.implied_providers.add(kind.partition("_")[0])
    if block.type == "resource":
        facts.resource_types.add(kind)
        for inner in block.blocks:
            if inner.type == "lifecycle" and (setting := inner.attributes.get("prevent_destroy")):
                facts.prevent_destroy[f"{kind}.{name}"] = PreventDestroy(setting.expression(), setting.line())
    elif block.type == "data" and kind in ("terraform_remote_state", "tfe_outputs"):
        facts.state_readers[kind, name] = arguments_of(block)


def _declare_names(facts: Facts, block: Block) -> None:
    match block.type, block.labels:
        case "provider", (name,):
            version = block.attributes.get("version")
            facts.configured_providers.add((name, literal(version.expression()) if version else None))
        case "module", (name,):
            facts.calls[name] = arguments_of(block)
        case "variable", (name,):
            default = block.attributes.get("default")
            facts.variables[name] = {"default": default.expression()} if default else {}
        case "output", (name,):
            facts.outputs.add(name)
            if (sensitive := block.attributes.get("sensitive")) and sensitive.expression() != "false":
                facts.sensitive_outputs.add(name)
        case "locals", _:
            facts.locals |= arguments_of(block)
        case "moved", _ if {"from", "to"} <= block.attributes.keys():
            old, new = (_address(block.attributes[end]) for end in ("from", "to"))
            facts.moves += [(old, new)] if old != new else []


def _address(attribute: Attribute) -> str:
    written = literal(attribute.expression()) or attribute.source.decode(errors="replace")
    return re.split(r"[^\w.-]", block_of(written).lstrip("( "), maxsplit=1)[0]


def _declare_settings(facts: Facts, block: Block) -> None:
    if (required := block.attributes.get("required_version")) and isinstance(version := required.expression(), str):
        facts.required_versions.append(version)
    for inner in block.blocks:
        if inner.type == "required_providers":
            facts.required_providers |= {name: _requirement(value) for name, value in arguments_of(inner).items()}
        elif inner.type in ("backend", "cloud"):
            facts.backend = BackendBlock(inner.labels[0] if inner.labels else inner.type, arguments_of(inner))


def _requirement(value: Expression) -> Requirement:
    if isinstance(value, Form) and value.kind == OBJECT:
        entries = dict(zip(value.parts[::2], value.parts[1::2], strict=True))
        return Requirement(literal(entries.get("source")), literal(entries.get("version")))
    return Requirement(None, literal(value))


def literal(expression: Expression | None) -> str | None:
    return expression if isinstance(expression, str) else None


def arguments_of(block: Block) -> Arguments:
    nested: Arguments = {
        inner.type: Form(OBJECT, tuple(part for pair in arguments_of(inner).items() for part in pair))
        for inner in block.blocks
    }
    return nested | {name: attribute.expression() for name, attribute in block.attributes.items()}


def _scan(facts: Facts, block: Block, top: Block) -> None:
    """Finds the uses of files and of the workspace's name, in any argument at any depth."""
    source = top.attributes.get("source") if top.type == "module" else None
    is_local_call = source is not None and source.source.startswith(b'".')
    consumes = top.type not in ("locals", "variable", "output") and not is_local_call
    for name, attribute in block.attributes.items():
        is_path = consumes and bool(_PATH_ARGUMENT.fullmatch(name))
        if attribute is source or not (is_path or _WORTH_READING.search(attribute.source)):
            continue
        expression = attribute.expression()
        if b"file" in attribute.source:
            facts.file_calls += _file_calls(expression)
        if b".workspace" in attribute.source or b".env" in attribute.source:
            facts.uses_workspace |= not _WORKSPACE.isdisjoint(walk(expression))
        if name not in _NEVER_READ and top.labels[:1] != ("terraform_remote_state",):
            strings = [expression] if is_path else []
            facts.mentions += (Mention(each, consumes, True) for each in strings)
            facts.mentions += (Mention(each, consumes, False) for each in path_like(expression) if each not in strings)
    for inner in block.blocks:
        _scan(facts, inner, top)


def is_file_call(form: Form) -> bool:
    return bool(form.parts and _FILE_FUNCTION.fullmatch(form.kind))


def _file_calls(expression: Expression) -> Iterator[Form]:
    return (each for each in walk(expression) if isinstance(each, Form) and is_file_call(each))


def path_like(expression: Expression) -> Iterator[Expression]:
    """The outermost strings that could hold a path, apart from the paths given to file functions."""
    if isinstance(expression, str):
        if "." in expression or "/" in expression:
            yield expression
    elif isinstance(expression, Form):
        if expression.kind in (TEMPLATE, "format", "join") and any(map(_could_separate, walk(expression))):
            yield expression
        if expression.kind != TEMPLATE:
            for part in expression.parts[is_file_call(expression) :]:
                yield from path_like(part)


def _could_separate(part: Expression) -> bool:
    """Leaves out names such as "${var.name}-logs", by far the commonest templates."""
    return isinstance(part, str) and any(char in part for char in "./ ")
