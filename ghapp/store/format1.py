"""Converts what format 1 stored, for the database's migration and for the Action's records alike.

Each function takes the decoded JSON. Every plan is made again afterwards, since nothing says what it rested on in
today's terms; its approval still counts if it comes out the same.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from ghapp.lifecycle import states
from ghapp.lifecycle.pull import BRANCH, Advice, Intent, PostedCheck, PullState, Receipt, Reply, Row, Vertex
from ghapp.lifecycle.records import Hold, LastApply, StateRecord, protecting
from ghapp.model.components import Protection
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing
from ghapp.policy.commands import Command
from ghapp.policy.gates import Authority, Request

Json = Mapping[str, Any]

_AT_REST: dict[str, type[states.AtRest]] = {
    "changes": states.Planned,
    "unchanged": states.Unchanged,
    "waiting": states.Waiting,
    "failed": states.PlanFailed,
    "applied": states.Applied,
    "destroyed": states.Applied,
}


def pull_state(old: Json, edited_at: int = 0) -> PullState:
    """`edited_at` is the comment's last edit, for a showing that was posted and not yet stamped."""
    heads, base, diff = old.get("heads", []), old.get("base", ""), _diff(old.get("diff", ""))
    pull = Pull(
        number=old["number"],
        author=old.get("author", ""),
        title=old.get("title", ""),
        head=heads[-1] if heads else "",
        base=base,
        default_branch=base,
        phase=old.get("phase", "open"),
        merge_commit=old.get("merge_commit"),
    )
    causes = {name: each["cause"] for name, each in old.get("standings", {}).items() if each.get("cause")}
    request = old.get("request")
    return PullState(
        pull=pull,
        kind="branch" if pull.number == BRANCH else "pull",
        rows={name: _row(name, slot, old, edited_at) for name, slot in old.get("slots", {}).items()},
        absorbed={name: _row(name, slot, old, edited_at) for name, slot in old.get("absorbed", {}).items()},
        diffs=dict.fromkeys(heads, diff),  # reviews were bound by their time alone
        trusted_head=old.get("trusted_head"),
        answered=tuple(old.get("answered", ())),
        merge_taken=old.get("merge_taken", False),
        request=request and _request(request),
        unposted=old.get("unposted", False),
        replies=tuple(Reply(int(key), _replies(said)) for key, said in old.get("replies", {}).items()),
        automerge=old.get("automerge"),
        checks=convert(old.get("checks", {}), dict[str, PostedCheck]),
        advice=Advice(
            alerts=convert(old.get("alerts", ()), tuple[Notice, ...]),
            notes={name: (convert(cause, Notice),) for name, cause in causes.items()},
        ),
        vertices=convert(old.get("components", ()), tuple[Vertex, ...]),
    )


def _diff(old: str) -> str:
    """It began with the name of the base branch."""
    return old.rpartition(" ")[2]


def _request(old: Json) -> Request:
    command = convert(old["command"], Command)
    authority: Authority = "merge" if old["comment_id"] is None else "emergency" if command.emergency else "comment"
    return Request(authority=authority, by=old["by"], at=old["at"], command=command, comment_id=old["comment_id"])


def _replies(old: list[Json]) -> tuple[Notice, ...]:
    """A refusal's reason was already in words."""
    said = convert(old, tuple[Notice, ...])
    return tuple(
        notice(each.code, **each.facts | {"why": notice("commands.worded", markdown=each.facts["why"])})
        if each.code == "commands.refused"
        else each
        for each in said
    )


def _row(name: str, slot: Json, old: Json, edited_at: int) -> Row:
    report, named = convert(slot["report"], ComponentReport), name in old.get("named", ())
    destroy = slot.get("destroy", False)
    showings = [each for each in slot.get("showings", ()) if each["since"] or edited_at]
    return Row(
        name=name,
        path=report.path,
        state_id=slot["state"],
        state=_state(slot, report, old.get("holds", {}).get(slot["state"], {}).get("stage")),
        intent=Intent(named, destroy, tuple(slot.get("replace", ())), of_deleted=destroy and report.deleted),
        showings=tuple(
            Showing(each["digest"], _diff(each["diff"]), each["since"] or edited_at, report.unprotected)
            if each is showings[-1]
            else Showing(each["digest"], _diff(each["diff"]), each["since"] or edited_at)
            for each in showings
        ),
        signoffs=convert(slot.get("signoffs", ()), tuple[Review, ...]),
        refusal=convert(slot.get("refusal"), Notice | None),
        receipt=convert(slot["receipt"]["facts"], Receipt) if slot.get("receipt") else None,
    )


def _state(slot: Json, report: ComponentReport, stage: str | None) -> states.State:
    basis = states.Basis("", 0, slot.get("head", ""), slot.get("planned_at", 0))
    if stage == "running":
        return states.Applying("", report)  # its job has ended, so the next one reports it as interrupted
    if stage == "interrupted":
        return states.Interrupted(report)
    if slot.get("final"):
        return states.Released(report)
    if slot.get("unsettled"):
        return states.Unready(report, basis)
    if report.status == "failed" and (report.progress or report.digest):
        return states.ApplyFailed(report, basis, replace(report, status="changes") if report.digest else None)
    return _AT_REST[report.status](report, basis) if report.status in _AT_REST else states.NotPlanned()


def with_last_apply(record: StateRecord | None, old: Json) -> StateRecord:
    """The path is not known until a job sees the component; until then it is taken to be the name."""
    whole = old["whole"]
    last = LastApply(
        pull=old["pull"], at=old["at"], whole=whole, fingerprint=old["fingerprint"], shown_at=int(old["at"])
    )
    record = replace(
        record or StateRecord(name=old["name"], path=old["name"]),
        last_apply=last if old["applies"] else None,
        merge=old["merge"],
        generation=old["applies"],
    )
    return protecting(record, convert(old.get("protections", ()), tuple[Protection, ...]))


def with_pull(records: dict[str, StateRecord], old: Json) -> None:
    """Moves into the records what this pull request kept for its states: holds, and a stopped merge's protections."""
    slots, merged = old.get("slots", {}), old.get("phase") == "merged"
    paths = {slot["state"]: slot["report"]["path"] for slot in slots.values()}
    for state, held in old.get("holds", {}).items():
        hold = Hold(
            pull=held["pull"], head=held["head"], base=held["base"], stage=held["stage"], merge=old.get("merge_commit")
        )
        record = records.get(state) or StateRecord(name=held["name"], path=held["name"])
        records[state] = replace(record, path=paths.get(state, record.path), hold=hold)
    for name, slot in slots.items():
        if merged and not slot.get("final") and slot.get("protections"):
            record = records.get(slot["state"]) or StateRecord(name=name, path=paths[slot["state"]])
            records[slot["state"]] = protecting(record, convert(slot["protections"], tuple[Protection, ...]))
