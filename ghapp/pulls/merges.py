"""What a merge waits for, and when it is over."""

import time

from msgspec.structs import replace

from ghapp.github.api import Unavailable
from ghapp.model.pulls import Pull
from ghapp.pulls.board import Board
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk
from ghapp.pulls.record import Applied
from ghapp.pulls.scope import Item

REPLICATION_SECONDS = 120  # Git can lag the API; a merge that is missing for longer was pushed away


def earlier_merges(desk: Desk, pull: Pull, code: Code, items: list[Item]) -> list[int]:
    """The merges before this one that may yet apply its components or their upstreams.

    Their events may still be on the way, so GitHub is asked about each pull request that we think is open.
    """
    states = {component.state for item in items for component in (item.component, *item.upstreams)}
    earlier = []
    for other in desk.keeper.neighbours(pull.number, states):
        if other.merge_pending and other.base == pull.base:
            merge = other.merge_commit or desk.hub.pull(other.number).merge_commit
            # One push can merge several pull requests at the same commit; the number then decides.
            same = merge == code.commit
            if merge and (other.number < pull.number if same else code.git.is_ancestor(merge, code.commit)):
                earlier.append(other.number)
    return sorted(earlier)


def overtaken(pull: Pull, code: Code, items: list[Item]) -> bool:
    """Whether applying this commit would undo a later one, or bring back what the branch has since dropped."""
    if not code.git.is_ancestor(code.commit, code.tip):
        if time.time() < (pull.merged_at or 0) + REPLICATION_SECONDS:
            raise Unavailable("The branch does not show the merge yet.")
        return True
    return any(item.applied and not code.git.is_ancestor(item.applied.merge, code.commit) for item in items)


def settle(code: Code, board: Board) -> None:
    """Closes the books on each component whose state now matches the merged code, and lets go of it."""
    record = board.record
    for name, slot in record.slots.items():
        item = board.outlook.items[name]
        above = (record.slots.get(upstream.name) for upstream in item.upstreams)
        matches = slot.finished and slot.key == item.key(slot) and all(other.finished for other in above if other)
        not_ours = code.only_planned and slot.state not in record.holds
        if not slot.final and not record.is_interrupted(slot.state) and (matches or not_ours):
            slot.final = True
            if not board.outlook.not_applied and item.holder is None:
                record.applied[slot.state] = _up_to_date(code, item, record.number)
    needed = {slot.state for slot in record.slots.values() if not slot.final}
    record.holds = {
        state: hold for state, hold in record.holds.items() if state in needed or record.is_interrupted(state)
    }


def _up_to_date(code: Code, item: Item, number: int) -> Applied:
    # Nothing was applied, so no protection lapses, and the code does not count as approved.
    last = item.applied or Applied(
        name=item.name, pull=number, applies=0, notes=0, at=time.time(), merge=code.commit, whole=True, fingerprint=None
    )
    return replace(
        last,
        notes=last.notes + 1,
        merge=code.commit if code.git.is_ancestor(last.merge, code.commit) else last.merge,
        whole=True,
        protections=last.protections if last.pull == number and last.applies else item.protections,
    )
