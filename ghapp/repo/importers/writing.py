"""The text of a planpost.yml."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from ghapp.model.settings import Entry
from ghapp.repo.importers.compaction import Written

_HINT = "PLANPOST_HINT"  # a key that holds a comment's place while the rest is written
_MERGE = "PLANPOST_MERGE"  # stands for `<<`, which the dumper would quote
_MERGED = ("engine", "version", "workspaces", "var_files", "backend_config", "env")
_WORTH_MERGING = 3  # entries, and settings that they have alike


class _Dumper(yaml.SafeDumper):
    ANCHOR_TEMPLATE = "shared%d"

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def text(settings: Mapping[str, Any], entries: Sequence[Written], comments: Iterable[str]) -> str:
    shared: dict[tuple[str, ...], list[str]] = {}  # YAML writes a list once, under an anchor, if it is one object
    components: list[dict[str, Any]] = []
    for entry, _ in entries:
        own = _differences(entry)
        if len(entry.depends_on) > 5:  # which pays only for a long one
            own["depends_on"] = shared.setdefault(entry.depends_on, own["depends_on"])
        components.append(own | {_HINT: [len(components)]})
    _merge_repeats(components)
    kept = {key: value for key, value in {**settings, "components": components}.items() if value}
    body = yaml.dump(kept, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    body = body.replace(f"\n    {_MERGE}:", "\n    <<:")
    for index, (_, hint) in enumerate(entries):
        comment = f"    # To be planned, this needs something like {hint}\n" if hint else ""
        body = body.replace(f"    {_HINT}: [{index}]\n", comment, 1)
    return "".join(f"# {comment}\n" for comment in comments) + (body if kept else "")


def _merge_repeats(components: list[dict[str, Any]]) -> None:
    """Settings that many entries repeat, and that no glob could give them, are written once under an anchor."""
    alike = defaultdict(list)
    for each in components:
        alike[msgspec.json.encode([each.get(key) for key in _MERGED])].append(each)
    for group in alike.values():
        repeated = {key: group[0][key] for key in _MERGED if key in group[0]}
        for each in group if min(len(group), len(repeated)) >= _WORTH_MERGING else ():
            for key in repeated:
                del each[key]
            each[_MERGE] = repeated
            each[_HINT] = each.pop(_HINT)


def _differences(entry: Entry) -> dict[str, Any]:
    default = msgspec.json.decode(msgspec.json.encode(Entry(path="")))
    return {
        key: value for key, value in msgspec.json.decode(msgspec.json.encode(entry)).items() if value != default[key]
    }
