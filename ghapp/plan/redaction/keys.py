"""The instance keys of a plan, and where they come from."""

from collections.abc import Collection, Iterator

from ghapp.plan.addresses import STRING_KEY, block_of
from ghapp.plan.document import Plan
from ghapp.plan.upstream import READS_STATE


def keys_by_block(plan: Plan) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The escaped string keys that the code produces now, and those that only the state still has."""
    current: dict[str, set[str]] = {}
    departing: dict[str, set[str]] = {}
    for address, stays in _addresses(plan):
        found = current if stays else departing
        head, bracket, tail = address.partition('["')
        if "[" not in head and "[" not in tail and tail.endswith('"]'):
            found.setdefault(head, set()).add(tail[:-2])
        elif bracket:
            for key in STRING_KEY.finditer(address):
                found.setdefault(block_of(address[: key.start()]), set()).add(key[1])
    return current, {block: keys - current.get(block, set()) for block, keys in departing.items()}


def _addresses(plan: Plan) -> Iterator[tuple[str, bool]]:
    for resource in plan.resource_changes:
        if '"' in resource.address:
            yield resource.address, resource.change.actions not in (("delete",), ("forget",))
        if resource.previous_address:
            yield resource.previous_address, False
    for resource in plan.resource_drift:
        yield resource.address, False
    for stored in plan.state_resources():
        if stored.mode != "managed":
            yield stored.address, True


def names_source(block: str, references: Collection[str], variables: Collection[str]) -> bool:
    """Whether `for_each` itself refers to another state, or to one of these root variables."""
    in_root = block.count(".") == (2 if block.startswith("data.") else 1)
    return any(
        READS_STATE.search(reference) or (in_root and reference.removeprefix("var.") in variables)
        for reference in references
    )
