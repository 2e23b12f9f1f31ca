"""What each slash command does to the state, or why it is refused."""

import re

from msgspec.structs import replace

from ghapp.lifecycle import queries, upstreams
from ghapp.lifecycle.facts import Asked, Facts
from ghapp.lifecycle.pull import BRANCH, Intent, PullState, Row, Unlocking
from ghapp.lifecycle.records import StateRecord
from ghapp.lifecycle.states import ApplyFailed, Interrupted, NotPlanned, Released, Unready
from ghapp.lifecycle.steps import ForceUnlock, Obey, Unlocked
from ghapp.lifecycle.transitions import planning
from ghapp.lifecycle.transitions.change import Change
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Review
from ghapp.policy import gates
from ghapp.policy.commands import Command, NearMiss, resolve
from ghapp.policy.destroying import cycle_refusal, destroy_refusal

ANSWERS_KEPT = 200  # beyond these, the reply itself shows that a command was answered


def step_for(state: PullState, facts: Facts, asked: Asked) -> Obey | ForceUnlock:
    command = _checked(state, facts, asked)
    if isinstance(command, Notice) or command.verb not in ("apply", "unlock"):
        return Obey(comment_id=asked.id)
    if command.lock_id and (source := facts.components[command.names[0]].applied):
        return ForceUnlock(source=source, comment_id=asked.id, by=asked.by, lock_id=command.lock_id, needs=("apply",))
    changes_records = command.verb == "apply" or _to_unlock(state, facts, command)
    return Obey(comment_id=asked.id, needs=("apply",) if changes_records else ())


def obey(change: Change, step: Obey) -> None:
    """An `/apply` that gets this far becomes the request, and is answered when that ends."""
    asked = next(each for each in change.facts.commands if each.id == step.comment_id)
    command = _checked(change.state, change.facts, asked)
    _mark_answered(change, asked.id)
    if isinstance(asked.command, NearMiss) and asked.command.of_atlantis and change.facts.only_planned:
        return  # Atlantis may still be the one that applies
    if isinstance(command, Notice):
        change.reply(asked.id, command)
        if isinstance(asked.command, Command) and asked.command.verb not in ("plan", "help"):
            change.log("refused", " ".join(asked.command.names)[:200], asked.by, reason=command)
    elif command.verb == "apply":
        _apply(change, asked, command)
    elif command.verb == "help":
        change.reply(asked.id, notice("commands.help"))
    else:
        action = {"plan": _plan, "destroy": _destroy, "unlock": _unlock}.get(command.verb, _edit_state)
        change.reply(asked.id, action(change, asked, command))
    change.set(unposted=True)


def _mark_answered(change: Change, comment_id: int) -> None:
    change.set(answered=(*change.state.answered[-max(ANSWERS_KEPT, len(change.facts.commands)) :], comment_id))


def _checked(state: PullState, facts: Facts, asked: Asked) -> Command | Notice:
    """The command with its components' real names, or the answer that refuses it."""
    command = asked.command
    if isinstance(command, NearMiss):
        return notice("commands.near_miss", command=command.command, of_atlantis=command.of_atlantis)
    if not facts.people[asked.by].writer:
        return notice("gates.not_a_writer", user=asked.by)
    if isinstance(command, Notice) or command.verb == "help":
        return command
    commit = _named_commit(facts, command)
    # An abbreviation counts only if no other head of this pull request has begun the same way.
    if commit and {head for head in (*state.diffs, state.pull.head) if head.startswith(commit.lower())} != {
        state.pull.head
    }:
        return notice("commands.not_the_head", head=state.pull.head)
    if command.verb != "unlock" or command.lock_id:
        trusting = replace(state, trusted_head=state.pull.head) if commit else state
        if why := notice("commands.closed") if state.pull.phase == "closed" else queries.obstacle(trusting, facts):
            return why
    held = {record.name: record.path for record, _ in queries.own_holds(state, facts).values()}
    paths = held | {name: row.path for name, row in state.rows.items()} | facts.paths
    brings_in = command.verb in ("plan", "destroy") and state.pull.phase == "open"
    names = resolve(
        [word for word in command.names if word != commit], paths, () if brings_in else {*held, *state.rows}
    )
    if isinstance(names, Notice):
        return names
    if len(names) > 1 and (command.lock_id or command.address):
        return notice("commands.name_needed", usage=f"/{command.verb} COMPONENT …")
    command = replace(command, names=names)
    check = {"apply": _apply_refusal, "unlock": _unlock_refusal}.get(command.verb, _proposal_refusal)
    return check(state, facts, asked, command) or command


def _named_commit(facts: Facts, command: Command) -> str | None:
    words = (word for word in command.names if command.verb == "plan" and word not in facts.paths)
    return next((word for word in words if re.fullmatch(r"[0-9a-fA-F]{7,64}", word)), None)


def _proposal_refusal(state: PullState, facts: Facts, asked: Asked, command: Command) -> Notice | None:
    names = command.names or tuple(state.rows)
    if (command.replace or command.targets) and len(names) != 1:
        return notice(
            "commands.name_needed", usage=f"/plan COMPONENT --{'replace' if command.replace else 'target'} ADDRESS"
        )
    merged = state.pull.phase == "merged"
    for name in names:
        source = facts.components[name].source
        destroys_code = command.verb == "destroy" and not source.affected.deleted
        # GitHub's own rules, code owners included, can no longer judge anything that is added after the merge.
        if merged and (name not in state.rows or command.replace or destroys_code):
            return notice("commands.merged", name=name)
        if name in state.rows and isinstance(state.rows[name].state, Interrupted) and command.names:
            return notice("gates.interrupted", name=name)
        if command.address and (source.affected.deleted or (name in state.rows and state.rows[name].intent.destroy)):
            return notice("commands.being_destroyed", name=name)
        if command.address and not source.guards.by_comment:
            return notice("gates.not_by_comment")
        if command.verb == "destroy":
            refusal = destroy_refusal(name, source.guards, queries.dependants(state, facts, name, names))
            if refusal := refusal or cycle_refusal(name, source.readers_in_cycle, names):
                return refusal
            if destroys_code and not source.guards.by_comment:
                return notice("commands.delete_to_destroy", name=name)
    return None


def _plan(change: Change, asked: Asked, command: Command) -> Notice:
    assert isinstance(asked.command, Command)
    if _named_commit(change.facts, asked.command):
        change.set(trusted_head=change.state.pull.head)
    if not (command.names or command.replace) and change.state.pull.phase == "open":
        holds = queries.own_holds(change.state, change.facts)
        for name, row in list(change.rows.items()):
            needed = change.facts.components[name].in_scope or upstreams.is_reached(change.state, change.facts, name)
            if not (needed or row.intent.destroy or row.intent.edits_state or row.state_id in holds):
                del change.rows[name]
    names = command.names or tuple(name for name, row in change.rows.items() if not isinstance(row.state, Interrupted))
    called_off: list[str] = []
    for name in names:
        # Naming a component and nothing more calls off all that commands have asked of it.
        was = change.rows[name].intent if name in change.rows else Intent()
        narrowed = command.replace or command.targets or not command.refresh
        kept = was if narrowed or not command.names else Intent()
        called_off += () if kept is was else (*dict(was.imports), *was.forgets)
        wanted = replace(kept, replace=command.replace, targets=command.targets, refresh=command.refresh)
        wanted = replace(wanted, destroy=wanted.destroy and not command.replace)
        _propose(change, asked.by, name, wanted, adds=bool(command.replace))
    planning.put_in_order(change, list(change.rows.values()))
    return notice("commands.planning", names=list(names), destroy=False, called_off=called_off)


def _destroy(change: Change, asked: Asked, command: Command) -> Notice:
    for name in command.names:
        _propose(change, asked.by, name, Intent(destroy=True), adds=True)
    planning.put_in_order(change, list(change.rows.values()))
    return notice("commands.planning", names=list(command.names), destroy=True)


def _edit_state(change: Change, asked: Asked, command: Command) -> Notice:
    [name], address = command.names, command.address or ""
    was = change.rows[name].intent if name in change.rows else Intent()
    imports = {
        key: id
        for key, id in (*was.imports, (address, command.import_id))
        if id and (key != address or command.import_id)
    }
    forgets = tuple(each for each in was.forgets if each != address) + (() if command.import_id else (address,))
    _propose(change, asked.by, name, replace(was, imports=tuple(imports.items()), forgets=forgets), adds=True)
    planning.put_in_order(change, list(change.rows.values()))
    return notice("commands.editing_state", name=name, address=address, importing=command.verb == "import")


def _propose(change: Change, user: str, name: str, wanted: Intent, adds: bool) -> None:
    source = change.facts.components[name].source
    brought_in = name not in change.rows or isinstance(change.rows[name].state, Released)
    row = change.rows.setdefault(name, Row(name=name, path=source.component.path, state_id=source.component.state))
    named = row.intent.named or brought_in
    by = tuple(dict.fromkeys([*row.intent.by, *([user] if adds or brought_in else [])]))
    by = by if named or wanted.destroy or wanted.replace or wanted.edits_state else ()
    change.edit(name, intent=replace(wanted, named=named, by=by, of_deleted=wanted.destroy and source.affected.deleted))
    change.plan_again(name)


def _apply_refusal(state: PullState, facts: Facts, asked: Asked, command: Command) -> Notice | None:
    unplanned = [name for name in command.names if name not in state.rows]
    if unplanned and state.pull.phase == "merged":
        return notice("commands.merged", name=unplanned[0])
    return facts.not_applied or (notice("commands.not_planned", names=unplanned) if unplanned else None)


def _apply(change: Change, asked: Asked, command: Command) -> None:
    pull = change.state.pull
    if pull.phase == "merged" and asked.by != pull.author:
        for name in command.names or tuple(change.rows):
            others = (each for each in change.rows[name].signoffs if each.user != asked.by)
            change.edit(name, signoffs=(*others, Review(asked.by, "APPROVED", asked.at)))
    authority: gates.Authority = "comment" if command.emergency is None else "emergency"
    request = gates.Request(authority=authority, by=asked.by, at=asked.at, command=command, comment_id=asked.id)
    change.set(request=request, asked=None)


def _to_unlock(state: PullState, facts: Facts, command: Command) -> list[str]:
    """Its own holds and, by name, an interrupted heal or a last applied commit that the branch has lost."""
    named = {facts.components[name].source.component.state for name in command.names if name in facts.components}
    found = []
    for state_id, record in facts.records.items():
        hold, is_named = record.hold, state_id in named or record.name in command.names
        own = hold is not None and hold.pull == state.number and (is_named or not command.names)
        healing = hold is not None and (hold.pull, hold.stage) == (BRANCH, "interrupted")
        if own or (is_named and not facts.not_applied and (healing or (not hold and record.merge in facts.lost))):
            found.append(state_id)
    return found


def _unlock_refusal(state: PullState, facts: Facts, asked: Asked, command: Command) -> Notice | None:
    states = _to_unlock(state, facts, command)
    if command.lock_id:
        name = command.names[0]
        if name not in state.rows:
            return notice("commands.not_planned", names=[name])
        holder = queries.holder(state, facts, state.rows[name].state_id)
        unknown = None if facts.components[name].applied else notice("commands.state_unknown", name=name)
        if why := facts.not_applied or (holder and holder.refusal) or unknown:
            return why
        states = [state.rows[name].state_id]
    if states and facts.rules_problem:
        return facts.rules_problem
    for state_id in states:
        if refusal := gates.team_refusal(asked.by, facts.people[asked.by], facts.teams.get(state_id, ())):
            return refusal
        record = facts.records.get(state_id)
        if record and record.hold and record.hold.stage == "interrupted":
            shown = _interruption_shown_at(state, state_id, record)
            if shown is None or asked.at <= shown:
                return notice("commands.interrupted_since", name=record.name)
    return None


def _interruption_shown_at(state: PullState, state_id: str, record: StateRecord) -> int | None:
    """The record has it, unless the job that showed it could not write there."""
    rows = (row for row in state.rows.values() if row.state_id == state_id and isinstance(row.state, Interrupted))
    times = [
        record.last_apply.shown_at if record.last_apply else 0,
        *(each.since for row in rows for each in row.showings),
    ]
    return min((at for at in times if at is not None), default=None)


def _unlock(change: Change, asked: Asked, command: Command) -> Notice:
    state, facts = change.state, change.facts
    states, names = _to_unlock(state, facts, command), []
    for state_id in states:
        record = facts.records[state_id]
        lost = record.hold is None
        change.log(
            "unlocked", record.name, asked.by, detail=f"no longer required to contain {record.merge}" if lost else None
        )
        # Whoever unlocks an interrupted apply may have changed the state by hand.
        generation = record.generation + (record.hold is not None and record.hold.stage == "interrupted")
        merge = facts.branch_commit if lost else record.merge
        last = record.last_apply and replace(
            record.last_apply, shown_at=_interruption_shown_at(state, state_id, record)
        )
        change.records[state_id] = replace(record, hold=None, generation=generation, merge=merge, last_apply=last)
        names.append(record.name)
    change.wake(states)
    for name, row in list(change.rows.items()):
        if row.state_id in states and isinstance(row.state, Interrupted | Unready | ApplyFailed):
            change.move(name, NotPlanned())
        elif name in command.names and (left := queries.can_be_left_standing(state, facts, row)):
            change.move(name, Released(left), refusal=None, intent=Intent())
            names.append(name)
    rows = (row for row in change.rows.values() if not command.names or row.name in command.names)
    holders = {found.number for row in rows if (found := queries.holder(state, facts, row.state_id))}
    return notice("commands.unlocked", names=sorted(set(names)), holders=sorted(holders))


def begin_force_unlock(change: Change, step: ForceUnlock) -> None:
    """Answered before it runs: were it repeated after a crash, it could clear a lock that has been taken since."""
    _mark_answered(change, step.comment_id)
    change.set(unlocking=Unlocking(step.comment_id, step.name, change.facts.lease))


def abandon_force_unlock(change: Change) -> None:
    if unlocking := change.state.unlocking:
        change.reply(unlocking.comment_id, notice("commands.unlock_interrupted", name=unlocking.name))
        change.set(unlocking=None)


def end_force_unlock(change: Change, result: Unlocked) -> None:
    step, name = result.step, result.step.name
    change.set(unlocking=None)
    if result.error is not None:
        change.reply(step.comment_id, notice("commands.state_not_unlocked", name=name, error=result.error))
        return
    change.log("state_unlocked", name, step.by, detail=step.lock_id)
    change.reply(step.comment_id, notice("commands.state_unlocked", name=name))
    if name in change.rows and not isinstance(change.rows[name].state, Interrupted):
        change.plan_again(name)
