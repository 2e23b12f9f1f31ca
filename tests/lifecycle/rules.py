"""The safety rules, checked against what really happened in a simulation, and never against Planpost's own account."""

import re
from functools import cache
from typing import NamedTuple

from msgspec import json

from ghapp.lifecycle import steps
from ghapp.lifecycle.pull import BRANCH
from ghapp.lifecycle.transitions.reporting import MERGE
from ghapp.lifecycle.view.checks import APPLY_CHECK
from ghapp.model.notice import Notice
from ghapp.render import notices
from tests.lifecycle.simulation import COMPONENTS, ON_CALL, TEAM, WRITERS, Simulation, parsed

ACCEPTED = {"plan": "commands.planning", "destroy": "commands.planning", "unlock": "commands.unlocked"}


class Act(NamedTuple):
    """Something that a person did, with what they had on the screen."""

    user: str
    at: int
    diff: str | None
    digests: dict


class Last(NamedTuple):
    """The last apply to a component."""

    number: int
    began: int
    digest: str
    commit: str  # the newest of the branch that its code had
    code: frozenset
    ended: str = "running"  # or applied, failed, unknown
    shown: int | None = None


@cache
def _suggested(encoded):
    """The commands in a notice, but for those that it says to give on another pull request."""
    said = json.decode(encoded, type=Notice)
    text = "" if said.code == "gates.held" else notices.markdown(said)
    allow = "".join(f" --allow {each}" for each in re.findall(r"x\.\w+", text)) if "ADDRESS" in text else ""
    return tuple(command + allow for command in re.findall(r"omment `(/[^`]+)`", text))


class Watched(Simulation):
    def __init__(self, config):
        self.protected = set()
        super().__init__(config)
        self._note_protection()
        self.acts = {}  # by the time of a review, a command or a merge
        self.last, self.holder, self.covers = {}, {}, {}
        self.drifted = set()
        self.complete = frozenset()  # merges that were only to be planned, or were applied in full at the time
        self.proposers, self.begun = {}, set()

    def _note(self, number, user):
        screen = self.pulls[number].screen
        self.acts[self.now] = Act(user, self.now, screen.diff, screen.digests)

    def review(self, number, user, state="APPROVED", commit=None):
        super().review(number, user, state, commit)
        self._note(number, user)

    def say(self, number, user, text):
        super().say(number, user, text)
        self._note(number, user)
        return self.now

    def merge(self, number, user="ann"):
        super().merge(number, user)
        self._note(number, user)

    def commit(self, patch, **config):
        super().commit(patch, **config)
        self._note_protection()

    def drift(self, name, address, value):
        super().drift(name, address, value)
        self.drifted.add(name)

    def _note_protection(self):
        self.protected |= {key for key, each in self.main[-1].code if each.protected}

    def on_evolved(self, job, event, changed_records):
        number = job.state.number
        assert not (changed_records and isinstance(event, steps.Plan | steps.PlanEnded)), "rule 6: a plan wrote"
        if isinstance(event, steps.Obey) and job.state.replies:
            asked = next(each for each in job.facts.commands if each.id == event.comment_id)
            self._note_command(number, asked, job.state.replies[-1].notices[0], job)
        if isinstance(event, steps.ReportMerge) and (
            job.facts.only_planned or all(row.finished for row in job.state.rows.values())
        ):
            self.complete |= {number}
        if isinstance(event, steps.Release):
            self._note_release(job, event.names)

    def _note_command(self, number, asked, answer, job):
        command = asked.command
        if answer.code == "commands.unlocked":
            for name in answer.facts["names"]:
                last = self.last.get(name)
                if last and last.ended == "unknown" and self.holder.get(name) == last.number:
                    assert last.shown is not None and asked.at > last.shown, "rule 5: unlocked before it was shown"
                    self.last[name] = last._replace(ended="failed")
                elif last and name not in self.holder:
                    self.last[name] = last._replace(commit=job.history[-1].id)
                self.holder.pop(name, None)
        elif answer.code == "commands.planning":
            for name in answer.facts["names"]:
                adds = command.verb == "destroy" or command.replace
                self.proposers[number, name] = (
                    self.proposers.get((number, name), frozenset()) | {asked.by} if adds else frozenset()
                )

    def _note_release(self, job, names):
        """A merge that is over frees its components, and ends a protection whose removal was reviewed."""
        request = self.pulls[job.state.number]
        before, after = (dict(commit.code) for commit in request.merged[-2:])
        approvals = [each for each in self._approvals(job.state.number, signoffs=True) if each.diff == request.diff]
        for name in names:
            last = self.last.get(name)
            matches = self.cloud[name] == {key: each.value for key, each in job.code[name]} or not job.code[name]
            matches = matches or (job.state.rows[name].intent.destroy and not self.cloud[name])
            matches = matches or name in self.drifted  # since its last plan, which Planpost cannot know
            if matches and last and last.ended in ("applied", "failed") and self._may_take(job, name):
                self.holder.pop(name, None)
                self.last[name] = last._replace(ended="applied")
            if len(approvals) >= job.config.approvals:
                kept = {key for key, each in after.items() if key[0] == name and not each.protected}
                later = {key for each in self.main[len(request.merged) :] for key, it in each.code if it.protected}
                self.protected -= {key for key in kept if key in before and before[key].protected} - later

    def _approvals(self, number, signoffs):
        request = self.pulls[number]
        verdicts = {each.user: each for each in request.reviews if each.user in WRITERS - {request.pull.author}}
        found = {
            user: self.acts[each.at]
            for user, each in verdicts.items()
            if each.state == "APPROVED" and request.diffs[each.commit] == self.acts[each.at].diff
        }
        answered = self.states[number].answered
        for asked in request.commands if signoffs and request.merged else ():
            if asked.command.verb == "apply" and asked.by in WRITERS - {request.pull.author} and asked.id in answered:
                found[f"{asked.by} {asked.at}"] = self.acts[asked.at]
        return list(found.values())

    def _may_take(self, job, name):
        holder = self.holder.get(name, job.state.number)
        if holder == job.state.number:
            return True
        merged = holder != BRANCH and self.pulls[holder].merged
        return merged and merged[-1] in job.history and job.state.pull.phase == "merged"

    def on_begun(self, job, name, plan):
        number, request, config, last = job.state.number, job.state.request, job.config, self.last.get(name)
        assert config.applying and config.engine and config.durable, "applied where it must not be"
        assert (number, request.at, name) not in self.begun, "rule 5: one request applied it twice"
        assert last is None or last.ended not in ("running", "unknown"), "rule 5: an unknown end did not block"
        is_emergency = request.authority == "emergency"  # it passes a hold whose apply has ended, as this one's has
        assert is_emergency or self._may_take(job, name), "rule 6: another pull request holds it"
        assert self.records[name].hold.pull == number, "rule 6: applied without a hold"
        assert last is None or last.commit in {each.id for each in job.history}, "rule 5: it undoes a later merge"
        if last and last.ended == "failed":
            assert last.shown is not None and request.at > last.shown, "rule 5: asked before the failure was shown"
        rows = plan.changes.resources
        lost = {each.address for each in rows if each.action in ("delete", "replace")}
        guarded = {address for address in lost if (name, address) in self.protected}
        assert guarded <= set(request.command.allow), "rule 7: a protected resource was destroyed"
        assert not plan.excesses or request.command.allow_limits, "a limit was exceeded"
        if request.authority == "heal":
            assert config.heal and not lost, "a heal destroyed, or was not wanted"
            assert last and (last.ended, last.code) == ("applied", job.code[name]), "healed to unapproved code"
        else:
            self._check_authority(job, name, plan)
            self._check_approval(job, name, plan)
        self.begun.add((number, request.at, name))
        self.holder[name] = number
        self.protected -= {(name, address) for address in guarded} - {
            key for key, it in self.main[-1].code if it.protected
        }
        self.last[name] = Last(number, self.now, plan.digest, job.history[-1].id, job.code[name])

    def _check_authority(self, job, name, plan):
        request, config, pull = job.state.request, job.config, job.state.pull
        now, merged = self.pulls[pull.number].pull, pull.phase == "merged"
        assert now.phase != "closed" and not (now.draft and now.phase == "open"), "closed, or a draft"
        if request.authority == "emergency":
            assert request.by == ON_CALL, "not an emergency that they may call"
        else:
            assert request.by in (TEAM if config.teams else WRITERS), "they may not apply"
            assert merged or config.checks_green, "a required check is red"
        if request.authority == "merge":
            assert config.on_merge and not plan.destroy, "not to be applied on merge"
        else:
            assert config.by_comment or (merged and config.on_merge), "not to be applied by comment"
        assert not plan.destroy or (config.destroy and job.state.rows[name].intent.destroy), "not to be destroyed"
        earlier = job.state.rows.get(COMPONENTS[0])
        if (
            name == COMPONENTS[1]
            and request.authority != "emergency"
            and not plan.destroy
            and earlier
            and job.code[earlier.name]
            and not earlier.intent.destroy
        ):
            assert earlier.finished, "a stage went out of order"

    def _check_approval(self, job, name, plan):
        """Rules 3 and 4."""
        number, request = job.state.number, job.state.request
        covering = self.covers.get((number, name), {})

        def saw_it(act):
            digest = act.digests.get(name)
            # An apply uses up the approvals before it, except for what it left undone.
            for at, (applied, left) in covering.items():
                digest = digest if at < act.at else left if digest == applied else None
            return (act.diff, digest) == (job.facts.diff, plan.digest)

        if request.authority != "merge" or not job.config.approvals:
            assert saw_it(self.acts[request.at]), "rule 3: whoever asked did not see this plan"
        if request.authority != "emergency":
            users = {each.user for each in self._approvals(number, signoffs=True) if saw_it(each)}
            users -= self.proposers.get((number, name), frozenset())
            assert len(users) >= job.config.approvals, "rule 3: it lacks an approval"
            objecting = {each.user: each.at for each in self.verdicts(number) if each.state == "CHANGES_REQUESTED"}
            withdrawn = {each.by for each in self.pulls[number].commands if each.at > objecting.get(each.by, self.now)}
            assert objecting.keys() <= (withdrawn if job.state.pull.phase == "merged" else set()), "someone objects"

    def on_ended(self, job, name, succeeded, known, left=None):
        key, last = (job.state.number, name), self.last[name]
        self.last[name] = last._replace(ended="applied" if succeeded else "failed" if known else "unknown")
        self.covers[key] = self.covers.get(key, {}) | {self.tick(): (last.digest, left)}
        if job.state.number == BRANCH and known:
            del self.holder[name]

    def on_shown(self, job, shown):
        for name, last in self.last.items():
            row = job.state.rows.get(name)
            told = last.number == job.state.number or (row and row.refusal)
            if last.ended in ("failed", "unknown") and last.shown is None and told:
                self.last[name] = last._replace(shown=self.now)

    def check_nothing_is_silent(self):
        """Rule 10, once every event has been dealt with."""
        for number, request in self.pulls.items():
            state = self.states[number]
            assert not state.busy, "work is left that nothing will do"
            assert {each.id for each in request.commands} == request.replies.keys() - {MERGE}, (
                "a command went unanswered"
            )
            if request.merged and any(not row.finished for row in state.rows.values()):
                shown = request.screen.report
                said = (*shown.alerts, *shown.next_steps, *(one for each in shown.components for one in each.notices))
                assert said, "a merge is not applied, and nothing says what to do"
                assert MERGE in request.replies or number in self.complete, "rule 10: nobody was notified"
                assert request.checks.get(APPLY_CHECK) != "success" or not self.main[-1].config.applying

    def check_suggestions(self, number):
        """Rule 10. Each is tried on a copy, by someone who may, once the approvals that it asks for are given."""
        shown = self.pulls[number].screen.report
        said = [(None, each) for each in (*shown.alerts, *shown.next_steps) if each.facts.get("when") != "after_merge"]
        said += [(component.name, each) for component in shown.components for each in component.notices]
        for name, each in said if self.main[-1].config.checks_green else ():
            for text in _suggested(json.encode(each)):
                self.copy()._try(number, text, name)

    def _try(self, number, text, name):
        """`name` is the component whose last refusal suggested it. That may still meet the next gate."""
        request, verb = self.pulls[number], parsed(text).verb
        self.applies_fail, logged = False, len(self.audit)
        if verb == "apply":
            if request.pull.phase == "open":
                self.reopen(number)
            objecting = {each.user for each in self.verdicts(number) if each.state == "CHANGES_REQUESTED"}
            for user in sorted({"dan", "eve", *objecting} if not request.merged else {"dan", *objecting}):
                self.say(number, user, text) if request.merged else self.review(number, user)
        asked = self.say(number, "eve", text)
        self.settle()
        answer = request.replies[asked]
        if verb != "apply":
            assert answer[0].code == ACCEPTED[verb] and answer[0].facts["names"], f"{text} was refused: {answer}"
            return
        assert answer[0].code in ("commands.applied", "commands.refused"), f"{text} was refused: {answer}"
        refused = {one: each.facts["why"].code for each in answer if "why" in each.facts for one in each.facts["names"]}
        offered = [name] if name else parsed(text).names or [each.name for each in self._offered(number)]
        excused = {None, "gates.protected", "gates.limits", "gates.out_of_order"} if name else {None}
        moved = any(each.reason and each.reason.code == "gates.plan_changed" for each in self.audit[logged:])
        assert moved or {refused.get(each) for each in offered} <= excused, f"{text} was refused: {answer}"

    def _offered(self, number):
        return [each for each in self.pulls[number].screen.report.components if each.digest]
