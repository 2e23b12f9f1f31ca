"""Reads from the engine's errors what a plan did not find, or could not use, in other states."""

import re
from collections.abc import Iterator, Sequence

from ghapp.engine.backends.state import is_missing
from ghapp.engine.events import LACKS_OUTPUT, RawDiagnostic
from ghapp.execute.target import Target
from ghapp.lifecycle.states import Lack
from ghapp.plan.addresses import ANY_KEY, block_of
from ghapp.repo.hcl.blocks import Block, parse_hcl, parse_json

_TRAVERSAL = re.compile(
    rf"(?P<reader>data\.(?:terraform_remote_state|tfe_outputs)\.[\w-]+)(?:{ANY_KEY.pattern})?\.\w+"
    r'(?:(?:\.|\[")(?P<output>[\w-]+))?'
)
_NO_ATTRIBUTE = re.compile(r'attribute named "([^"]+)"')
_ABOUT_UNKNOWNS = re.compile(
    r"until apply|(?:only )?after apply|unknown value|(?:is|are|be) (?:not (?:yet )?known|unknown)", re.IGNORECASE
)
_REFERENCE = re.compile(r"\b(?:local|module|data\.[\w-]+)\.[\w-]+")


def lacks(errors: Sequence[RawDiagnostic]) -> tuple[Lack, ...]:
    """One for each error, or none at all if any error is of another kind."""
    # OpenTofu adds this to whatever went wrong with the read.
    errors = [error for error in errors if not error["summary"].endswith(": Unable to read remote state")]
    found = [lack for error in errors if (lack := _lack(error))]
    return tuple(found) if len(found) == len(errors) else ()


def _lack(error: RawDiagnostic) -> Lack | None:
    address, summary = block_of(error.get("address") or ""), error["summary"]
    if summary == LACKS_OUTPUT:
        return Lack(*error.get("lack", [None]))
    if summary == "Unable to find remote state" or (".terraform_remote_state." in address and is_missing([error])):
        return Lack(address or None)
    if ".tfe_outputs." in address and "not found" in summary + error["detail"]:
        return Lack(address)
    if summary not in ("Unsupported attribute", "Invalid index"):
        return None
    values = (error.get("snippet") or {}).get("values") or ()
    use = next(filter(None, (_TRAVERSAL.match(value["traversal"]) for value in values)), None)
    reader = use["reader"] if use else None
    if use and use["output"]:
        return Lack(reader, use["output"], within=True)
    attribute = _NO_ATTRIBUTE.search(error["detail"])
    return Lack(reader, attribute[1]) if attribute else None


def unknowns_in_the_way(target: Target, errors: Sequence[RawDiagnostic]) -> list[str]:
    """The upstreams whose unknown outputs the engine could not plan with, if nothing else went wrong."""
    unknown = [each for each in target.assumptions if each.has_unknowns]

    def is_explained(error: RawDiagnostic) -> bool:
        # A provider that lacks its settings complains in its own words.
        of_provider = bool(error.get("address")) or "rovider" in error["summary"]
        said = _ABOUT_UNKNOWNS.search(error["detail"]) or error["summary"] == "Invalid for_each argument"
        return bool(said) or (of_provider and _feeds_a_provider(target, {each.reading.address for each in unknown}))

    return (
        sorted({each.reading.upstream for each in unknown})
        if unknown and errors and all(map(is_explained, errors))
        else []
    )


def _feeds_a_provider(target: Target, readers: set[str]) -> bool:
    needs: dict[str, set[str]] = {}
    for name, code in target.code_in(target.component.path).items():
        for block in (parse_json if name.endswith(".json") else parse_hcl)(code).blocks:
            if block.type == "locals":
                needs |= {f"local.{key}": _referred(each.source) for key, each in block.attributes.items()}
            else:
                key = "provider" if block.type == "provider" else ".".join((block.type, *block.labels))
                needs.setdefault(key, set()).update(*map(_referred, _sources(block)))
    reached = list(needs.get("provider", ()))
    for name in reached:
        reached += needs.pop(name, ())
    return any(f"{reader}.".startswith(f"{name}.") for reader in readers for name in reached)


def _referred(source: bytes) -> set[str]:
    return set(_REFERENCE.findall(source.decode(errors="replace")))


def _sources(block: Block) -> Iterator[bytes]:
    yield from (each.source for each in block.attributes.values())
    for inner in block.blocks:
        yield from _sources(inner)
