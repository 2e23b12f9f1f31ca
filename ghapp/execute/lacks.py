"""Reads from the engine's errors what a plan did not find in other states."""

import re
from collections.abc import Sequence

from ghapp.engine.events import RawDiagnostic
from ghapp.lifecycle.states import Lack
from ghapp.plan.addresses import ANY_KEY, block_of

_TRAVERSAL = re.compile(
    rf"(?P<reader>data\.(?:terraform_remote_state|tfe_outputs)\.[\w-]+)(?:{ANY_KEY.pattern})?\.\w+"
    r'(?:(?:\.|\[")(?P<output>[\w-]+))?'
)
_NO_ATTRIBUTE = re.compile(r'attribute named "([^"]+)"')


def lacks(errors: Sequence[RawDiagnostic]) -> tuple[Lack, ...]:
    """One for each error, or none at all if any error is of another kind."""
    # OpenTofu adds this to whatever went wrong with the read.
    errors = [error for error in errors if not error["summary"].endswith(": Unable to read remote state")]
    found = [lack for error in errors if (lack := _lack(error))]
    return tuple(found) if len(found) == len(errors) else ()


def _lack(error: RawDiagnostic) -> Lack | None:
    address, summary = block_of(error.get("address") or ""), error["summary"]
    if summary == "Unable to find remote state":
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
