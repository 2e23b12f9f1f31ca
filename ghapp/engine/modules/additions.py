"""Code that Planpost adds to a root for one plan. The user's own files never change."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ghapp.engine.files import replace_file
from ghapp.engine.install import Engine
from ghapp.model.outputs import NOT_YET, WORKSPACE, Assumption
from ghapp.plan.document import decode, encode
from ghapp.repo.hcl.blocks import parse_hcl, parse_json

# Equally long, so that errors keep their columns.
READER, STAND_IN = b"data.terraform_remote_state.", b"local.planpost_remote_state_"

_UNKNOWN = "jsondecode(timestamp())"  # during a plan, an unknown value of any type
_EMPTY_STATE = {"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "planpost", "resources": []}


def state_changes(engine: Engine, imports: Iterable[tuple[str, str]], forgets: Iterable[str]) -> str:
    """The addresses must already be known to be nothing but addresses."""
    # OpenTofu's `removed` always kept the resource, and at first had no way to say so.
    keep = "  lifecycle {\n    destroy = false\n  }\n" if engine.since(opentofu="1.10", terraform="0") else ""
    blocks = [f"import {{\n  to = {address}\n  id = {_string(id)}\n}}\n" for address, id in imports]
    return "".join(blocks + [f"removed {{\n  from = {address}\n{keep}}}\n" for address in forgets])


def assume(
    directory: Path, files: Mapping[str, bytes], assumptions: Sequence[Assumption], scratch: Path
) -> tuple[str, str]:
    """Points a module's references to these data sources at locals, in which the planned outputs replace the stored.

    A state cannot hold an unknown value, but an expression can. `directory` is the module in a view, and `files`
    its code. Gives the code of those locals, and that of an override file.
    """
    by_name: dict[str, list[Assumption]] = {}
    for each in sorted(assumptions, key=lambda each: not each.new):
        by_name.setdefault(each.reading.address.rpartition(".")[2], []).append(each)
    arguments = _redirect_references(directory, files, by_name)
    redirections = []
    for name, group in by_name.items():
        if new := [each for each in group if each.new]:
            for each in new:
                replace_file(scratch / each.empty_state, encode(_EMPTY_STATE | {"outputs": _known(each)}))
            redirections.append(_reading_empty_states(name, arguments[name], new, scratch))
    stand_ins = "".join(_stand_in(name, arguments[name], group, scratch) for name, group in by_name.items())
    return f"locals {{\n{stand_ins}}}\n", "".join(redirections)


def _known(assumption: Assumption) -> dict[str, Any]:
    """For the data source's own conditions, which see the state as it is read."""
    typed = ((name, each) for name, each in assumption.outputs.items() if each and decode(each.type))
    return {name: {"value": decode(each.value), "type": decode(each.type)} for name, each in typed if each.is_known}


def _redirect_references(
    directory: Path, files: Mapping[str, bytes], names: Iterable[str]
) -> dict[str, dict[str, str]]:
    """Gives each of those data sources' arguments, as code."""
    arguments: dict[str, dict[str, str]] = {name: {} for name in names}
    any_name = "|".join(map(re.escape, arguments)).encode()
    reference = re.compile(rb"(?<![\w.-])%s(?=(?:%s)(?![\w-]))" % (READER.replace(b".", rb"(\s*)\.(\s*)"), any_name))
    for file, original in files.items():
        if (code := reference.sub(lambda found: b"".join((*found.groups(), STAND_IN)), original)) != original:
            replace_file(directory / file, code)
        for block in (parse_json if file.endswith(".json") else parse_hcl)(code).blocks:
            if (block.type, *block.labels[:1]) == ("data", "terraform_remote_state") and block.labels[-1] in arguments:
                sources = {key: each.source.decode(errors="replace") for key, each in block.attributes.items()}
                arguments[block.labels[-1]] |= {key: f"(\n{source}\n)" for key, source in sources.items()}
    return arguments


def _reading_empty_states(name: str, given: Mapping[str, str], new: Sequence[Assumption], scratch: Path) -> str:
    """The engine fails on a state that does not exist."""
    backend, config, workspace = (given.get(key, "null") for key in ("backend", "config", "workspace"))
    choice = _first(_selects(each, config, workspace) for each in new)
    paths = ", ".join(f"{{ path = {_string(str(scratch / each.empty_state))} }}" for each in new)
    return f"""data "terraform_remote_state" "{name}" {{
  backend   = ({choice}) == 0 ? {backend} : "local"
  config    = [{config}, {paths}][{choice}]
  workspace = ({choice}) == 0 ? {workspace} : null
}}
"""


def _stand_in(name: str, given: Mapping[str, str], group: Sequence[Assumption], scratch: Path) -> str:
    def is_read(each: Assumption) -> str:
        redirected = f"try(it.config.path == {_string(str(scratch / each.empty_state))}, false)"
        return redirected if each.new else _selects(each, "it.config", "it.workspace")

    outputs = ", ".join(["it.outputs", *map(_outputs, group)])
    instance, source = f"merge(it, {{ outputs = [{outputs}][{_first(map(is_read, group))}] }})", READER.decode() + name
    if "for_each" in given:
        whole = f"{{ for key, it in {source} : key => {instance} }}"
    else:
        whole = f"[for it in {source} : {instance}]" if "count" in given else f"[for it in [{source}] : {instance}][0]"
    return f"  {STAND_IN.decode().partition('.')[2]}{name} = {whole}\n"


def _first(conditions: Iterable[str]) -> str:
    """The place of the first that holds, from 1, or else 0."""
    return "".join(f"{condition} ? {place} : " for place, condition in enumerate(conditions, 1)) + "0"


def _selects(assumption: Assumption, config: str, workspace: str) -> str:
    def setting(name: str) -> str:
        return f'coalesce({workspace}, "default")' if name == WORKSPACE else f"tostring({config}[{_string(name)}])"

    tests = [f"{setting(name)} == {_string(value)}" for name, value in (assumption.reading.selector or {}).items()]
    return f"try({' && '.join(tests)}, false)" if tests else "true"


def _outputs(assumption: Assumption) -> str:
    changing = ", ".join(map(_string, assumption.outputs))
    kept = f"{{ for name, value in it.outputs : name => value if !contains([{changing}], name) }}"
    planned = ", ".join(
        f"{_string(name)} = {_expression(decode(each.value), decode(each.type))}"
        for name, each in assumption.outputs.items()
        if each
    )
    return f"merge(it.defaults, {kept}, {{ {planned} }})"


def _expression(value: Any, kind: Any) -> str:
    """`kind` is the engine's type, if it gave one: a name, or a pair such as `["set", "string"]`."""
    form, inner = kind[:2] if isinstance(kind, list) else (kind, kind)
    if isinstance(value, list):
        kinds = inner if form == "tuple" else [inner] * len(value)
        text = f"[{', '.join(map(_expression, value, kinds))}]"
    elif isinstance(value, dict):
        pairs = ((key, _expression(each, inner[key] if form == "object" else inner)) for key, each in value.items())
        text = f"{{ {', '.join(f'{_string(key)} = {each}' for key, each in pairs)} }}"
    elif isinstance(value, str):
        return _UNKNOWN if value == NOT_YET else _string(value)
    else:
        return encode(value).decode()
    return f"to{form}({text})" if form in ("set", "list", "map") else text


def _string(text: str) -> str:
    """Every sign that HCL gives a meaning to is escaped, and so stays text."""
    return '"' + re.sub(r'[\x00-\x1f"\\$%]', lambda sign: f"\\u{ord(sign[0]):04x}", text) + '"'
