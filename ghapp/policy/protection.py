"""Which of a plan's changes need somebody's explicit word."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from msgspec.structs import replace

from ghapp.model.changes import DESTRUCTIVE, Changes, Protected
from ghapp.model.components import WHOLE_UNIT, Move, Protection
from ghapp.model.report import ComponentReport, Excess
from ghapp.model.settings import Limits
from ghapp.plan.addresses import block_of, matches


def protected(
    changes: Changes,
    protections: Iterable[Protection],
    patterns: Iterable[str],
    whole: Callable[[str], str],
    destroying: bool = False,
) -> tuple[Protected, ...]:
    """`whole` restores the hidden keys of an address, so that hiding a key cannot defeat a pattern."""
    blocks = {each.address: each for each in sorted(protections, key=lambda each: each.in_force)}
    unit = blocks.get(WHOLE_UNIT) if destroying else None
    patterns = tuple(patterns)
    if not blocks and not patterns:
        return ()
    found: dict[str, Protected] = {}
    for resource in changes.resources:
        if resource.action not in DESTRUCTIVE or (resource.deposed and resource.address in found):
            continue
        names = [whole(name) for name in (resource.address, resource.previous_address) if name]
        block = next((blocks[block_of(name)] for name in names if block_of(name) in blocks), unit)
        pattern = next((pattern for pattern in patterns if any(matches(pattern, name) for name in names)), None)
        if block or pattern:
            # The engine checks only the block at the new address, and lets deposed objects go.
            checked = (
                not resource.deposed and resource.action != "forget" and block in (unit, blocks.get(block_of(names[0])))
            )
            found[resource.address] = Protected(
                address=resource.address,
                action=resource.action,
                file=block.file if block else None,
                line=block.line if block else None,
                pattern=None if block else pattern,
                in_force=bool(block and block.in_force and checked),
                fingerprint="" if names[0] == resource.address else _fingerprint(names[0]),
            )
    return tuple(found.values())


def unprotected(
    protections: Iterable[Protection], changes: Changes | None, destroying: bool = False
) -> tuple[str, ...]:
    """Blocks that lose `prevent_destroy` while their resources stay: the first half of a destroy in two steps."""
    protections = tuple(protections)
    kept = {each.address for each in protections if each.in_force}
    lost = dict.fromkeys(each.address for each in protections if each.address not in kept)
    if destroying:
        lost.pop(WHOLE_UNIT, None)
    for resource in changes.resources if changes and lost else ():
        if resource.action in DESTRUCTIVE and not resource.deposed:
            lost.pop(block_of(resource.address), None)
        if resource.previous_address and (resource.action in DESTRUCTIVE or block_of(resource.address) in kept):
            lost.pop(block_of(resource.previous_address), None)
    return tuple(lost)


def excesses(changes: Changes, limits: Limits) -> tuple[Excess, ...]:
    """A replacement is a create and a delete. An action that we do not know counts as a delete."""
    counts = changes.counts
    unknown = sum(each.action == "unknown" and "delete" not in each.steps for each in changes.resources)
    found = (
        limits.create is not None and Excess("create", counts.add, limits.create),
        limits.update is not None and Excess("update", counts.change, limits.update),
        limits.delete is not None and Excess("delete", counts.destroy + unknown, limits.delete),
    )
    return tuple(each for each in found if isinstance(each, Excess) and each.count > each.limit)


def not_allowed(protected: Iterable[Protected], allow: Iterable[str]) -> tuple[Protected, ...]:
    """Each must be named exactly, as shown or with its real keys."""
    allowed = set(allow)
    fingerprints = set(map(_fingerprint, allowed))
    return tuple(each for each in protected if each.address not in allowed and each.fingerprint not in fingerprints)


def _fingerprint(address: str) -> str:
    return sha256(address.encode(errors="replace")).hexdigest()


def moves_in(plan: ComponentReport) -> list[Move]:
    moved = (each for each in (plan.changes.resources if plan.changes else ()) if each.previous_address)
    return sorted({(block_of(each.previous_address or ""), block_of(each.address)) for each in moved})


def moved_to(address: str, moves: Sequence[Move]) -> set[str]:
    """Every address that a chain of moves, of the block or of a module around it, gives it."""
    found, latest = set[str](), {address}
    for _ in moves:  # no chain is longer, and a cycle must end
        latest = {
            new + each.removeprefix(old) for each in latest for old, new in moves if f"{each}.".startswith(f"{old}.")
        }
        if not (latest := latest - found - {address}):
            break
        found |= latest
    return found


def after_moves(protections: Iterable[Protection], moves: Sequence[Move]) -> list[Protection]:
    """Protection follows its resource."""
    return [replace(each, address=new) for each in protections for new in sorted(moved_to(each.address, moves))]
