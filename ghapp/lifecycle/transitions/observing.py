"""Brings the state in line with new facts: which components it has, which plans still hold, and which jobs died."""

from msgspec.structs import replace

from ghapp.lifecycle import queries
from ghapp.lifecycle.facts import Facts, Source
from ghapp.lifecycle.pull import Intent, Row
from ghapp.lifecycle.states import Applying, AtRest, Interrupted, NotPlanned, Planning, Queued, lease_of
from ghapp.lifecycle.steps import Finish, Observed, Reviewed, Stalled, Stopped
from ghapp.lifecycle.transitions import applying, commands, planning, publishing
from ghapp.lifecycle.transitions.change import Change
from ghapp.model.notice import notice
from ghapp.model.report import ComponentReport, Progress

HEADS_KEPT = 100


def note_pull(change: Change, _: Observed | Stalled) -> None:
    facts, state = change.facts, change.state
    absorbed = state.absorbed if state.pull.head == facts.pull.head else {}
    change.set(pull=facts.pull, verdicts=facts.verdicts, absorbed=absorbed, unposted=True)
    publishing.check_summary(change, facts.summary)
    _recover(change)


def observe(change: Change, observed: Observed) -> None:
    facts, pull, earlier = change.facts, change.facts.pull, change.state.pull
    note_pull(change, observed)
    change.set(workspaces=facts.workspaces or change.state.workspaces)
    change.set(vertices=facts.vertices, wake_numbers=change.state.wake_numbers.union(facts.earlier_merges))
    usable = pull.phase != "closed" and not facts.obstacle
    if usable:
        older = [each for each in change.state.diffs.items() if each[0] != pull.head][-HEADS_KEPT:]
        change.set(diffs=dict([*older, (pull.head, facts.diff)]))
    _resume_request(change)
    if usable:
        _arrange(change, same_head=earlier.head == pull.head)
        planning.outdate(change, on_arrival=True)
    _follow_holds(change)
    if change.state.automerge != pull.head or pull.phase != "open" or facts.obstacle:
        change.set(automerge=None)
    if change.state.asked is not None:
        applying.admit(change, Reviewed(pull, facts.verdicts), everything=True)


def stop(change: Change, stopped: Stopped) -> None:
    """Whatever has changed nothing can simply be done again."""
    commands.abandon_force_unlock(change)
    state = change.rows[stopped.name].state
    if isinstance(state, Planning):
        change.move(stopped.name, NotPlanned(state.previous))
        planning.follow_upstreams(change)
    elif isinstance(state, Queued):
        change.move(stopped.name, Queued(state.previous))


def _recover(change: Change) -> None:
    """An apply that lost its worker is never run again."""
    if change.state.unlocking and change.state.unlocking.lease != change.facts.lease:
        commands.abandon_force_unlock(change)
    for name, row in list(change.rows.items()):
        state = row.state
        if lease_of(state) in (None, change.facts.lease):
            continue
        if isinstance(state, Applying):
            report = replace(state.report, status="failed", digest=None, progress=Progress(total=0))
            change.move(name, Interrupted(report), showings=())
            change.log("interrupted", name, change.state.request.by if change.state.request else "")
            _interrupt(change, row.state_id)
        elif isinstance(state, Planning | Queued):
            change.move(name, NotPlanned(state.previous) if isinstance(state, Planning) else Queued(state.previous))
    for state_id, (record, hold) in queries.own_holds(change.state, change.facts).items():
        if hold.stage == "running":
            _interrupt(change, state_id)
        elif hold.stage == "reserved" and change.state.asked is None:
            change.records[state_id] = replace(record, hold=None)


def _interrupt(change: Change, state_id: str) -> None:
    record = change.records.get(state_id)
    if record and record.hold and record.hold.pull == change.state.number:
        change.records[state_id] = replace(record, hold=replace(record.hold, stage="interrupted"))
        change.wake([state_id])


def _resume_request(change: Change) -> None:
    """A request that another job began goes on only with the very code that passed the gates."""
    state, facts = change.state, change.facts
    if state.request is None:
        return
    queued = {name: row.state for name, row in state.rows.items() if isinstance(row.state, Queued)}
    keys = {name: each.key for name, each in facts.components.items()}
    reasons = (
        state.pull.phase == "closed" and notice("commands.closed"),
        state.pull.phase == "merged" and not state.merge_taken and notice("commands.overtaken"),
        queries.obstacle(state, facts),
        facts.not_applied,
        any(each.previous.basis.code != keys.get(name) for name, each in queued.items()) and notice("gates.outdated"),
    )
    if why := next((each for each in reasons if each), None):
        applying.finish(change, Finish(why=why))


def _arrange(change: Change, same_head: bool) -> None:
    """One row for each component that the pull request answers for, and no others."""
    state, facts = change.state, change.facts
    known, rows = state.absorbed | change.rows, []
    for name, each in facts.components.items():
        component, row = each.source.component, known.get(name)
        if each.in_scope or (row and (row.intent.named or _reads_any(each.source, facts))):
            kept = known.pop(name) if row and row.state_id == component.state else None
            rows.append(
                _carried(kept, each.source) if kept else Row(name=name, path=component.path, state_id=component.state)
            )
    absorbed = known if same_head and state.pull.phase == "open" and state.kind == "pull" else {}
    change.set(absorbed={name: _without_plans(row) for name, row in absorbed.items() if row.showings})
    planning.put_in_order(change, rows)


def _reads_any(source: Source, facts: Facts) -> bool:
    return any(each.upstream in facts.components for each in source.component.readings)


def _carried(row: Row, source: Source) -> Row:
    if row.intent.of_deleted and not source.affected.deleted:
        row = replace(row, intent=Intent())
    return row if row.path == source.component.path else replace(row, path=source.component.path)


def _without_plans(row: Row) -> Row:
    return replace(row, state=NotPlanned())


def _follow_holds(change: Change) -> None:
    """The state's record says whether an apply is interrupted. A row may have been lost, or unlocked from elsewhere."""
    holds = queries.own_holds(change.state, change.facts)
    for name, row in list(change.rows.items()):
        blocked = row.state_id in holds and holds[row.state_id][1].stage == "interrupted"
        if blocked and isinstance(row.state, NotPlanned | AtRest):
            report = ComponentReport(name=name, path=row.path, status="failed", progress=Progress(total=0))
            change.move(name, Interrupted(report), showings=())
        elif isinstance(row.state, Interrupted) and not blocked:
            change.plan_again(name)
