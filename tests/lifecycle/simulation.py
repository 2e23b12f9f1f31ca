"""GitHub, Git, the cloud and the workers, reduced to what the pure lifecycle can tell of them.

Each job takes one step at a time, so that a test can put anything between any two.
"""

from copy import copy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ghapp.lifecycle import queries, steps
from ghapp.lifecycle.decide import decide
from ghapp.lifecycle.evolve import evolve
from ghapp.lifecycle.facts import Asked, ComponentFacts, Facts, Source
from ghapp.lifecycle.pull import BRANCH, PullState, Summary
from ghapp.lifecycle.records import protecting, record_of
from ghapp.lifecycle.states import Applying, Queued
from ghapp.lifecycle.view.checks import checks
from ghapp.lifecycle.view.report import report
from ghapp.model.changes import Changes, Counts, ResourceChange
from ghapp.model.components import Affected, Component, Protection
from ghapp.model.guards import Guards
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport, Progress
from ghapp.model.settings import Limits
from ghapp.policy.approval import standing
from ghapp.policy.commands import parse
from ghapp.policy.gates import Person
from ghapp.policy.protection import excesses, protected, unprotected
from ghapp.repo.discovery.affected import protections

COMPONENTS = ("dev", "prod")  # in two stages
WRITERS = frozenset({"ann", "bob", "cat", "dan", "eve"})
TEAM = WRITERS - {"bob"}
ON_CALL = "ann"

NOTHING = Summary(None)

parsed = lru_cache(parse)


class Resource(NamedTuple):
    value: int = 0
    protected: bool = False


class Config(NamedTuple):
    applying: bool = True
    approvals: int = 1
    on_merge: bool = True
    by_comment: bool = True
    teams: bool = False
    destroy: bool = True
    heal: bool = False
    limit: int | None = None  # of creates
    engine: bool = True
    durable: bool = True  # its state outlives the checkout
    checks_green: bool = True


class Commit(NamedTuple):
    id: str
    code: frozenset  # of ((component, resource), Resource)
    config: Config


def patched(code, patch):
    return frozenset((key, each) for key, each in (dict(code) | patch).items() if each)


def part(code, name):
    return frozenset((resource, each) for (component, resource), each in code if component == name)


@cache
def guards_of(config, name):
    return Guards(
        approvals=config.approvals,
        on_merge=config.on_merge,
        by_comment=config.by_comment,
        teams=(("platform",),) if config.teams else (),
        stage=COMPONENTS.index(name),
        limits=Limits(create=config.limit),
        destroy=config.destroy,
        heal=config.heal,
    )


@cache
def component_of(name, resources, engine=True):
    found = tuple(Protection(resource, "main.tf", 1) for resource, each in sorted(resources) if each.protected)
    engine, fingerprint = "opentofu" if engine else None, repr(sorted(resources))
    return Component(name=name, path=name, state=name, engine=engine, fingerprint=fingerprint, protections=found)


@dataclass
class Screen:
    """What a person sees in the comment."""

    summary: Summary = NOTHING
    diff: str | None = None  # of the commit that it names; None once someone else has edited it
    digests: dict = field(default_factory=dict)
    report: object = None


@dataclass
class PullRequest:
    pull: Pull
    patch: dict
    diffs: dict = field(default_factory=dict)
    reviews: tuple = ()
    commands: tuple = ()
    replies: dict = field(default_factory=dict)
    screen: Screen = field(default_factory=Screen)
    checks: dict = field(default_factory=dict)
    merged: tuple = ()  # the branch just after the merge

    @property
    def diff(self):
        return repr(sorted(self.patch.items()))


@dataclass
class Job:
    state: PullState
    facts: Facts
    code: dict  # each component's resources
    history: tuple  # the branch's commits that it contains
    config: Config
    running: dict = field(default_factory=dict)


class Simulation:
    """A subclass hears of what must be checked through the `on_` methods."""

    def __init__(self, config=Config()):  # noqa: B008
        resources = {"x.a": Resource(), "x.db": Resource(protected=True)}
        code = frozenset(((name, address), each) for name in COMPONENTS for address, each in resources.items())
        self.main = (Commit("c0", code, config),)
        self.cloud = {name: dict.fromkeys(resources, 0) for name in COMPONENTS}
        self.now = 0
        self.pulls, self.states, self.jobs, self.records = {}, {}, {}, {}
        self.scanned = frozenset()
        self.events = set()  # the numbers that a job should look at
        self.audit = ()
        self.applies_fail = False
        self._scan()

    def copy(self):
        twin = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | set):
                setattr(twin, name, copy(value))
        twin.pulls = {number: copy(each) for number, each in self.pulls.items()}
        return twin

    def tick(self):
        self.now += 1
        return self.now

    # What people do.

    def open(self, patch, author="ann", draft=False):
        number = len(self.pulls) + 1
        pull = Pull(number=number, author=author, head="", base="main", default_branch="main", draft=draft)
        self.pulls[number] = PullRequest(pull, {})
        self.push(number, patch)
        return number

    def _update(self, number, **fields):
        self.pulls[number].pull = replace(self.pulls[number].pull, **fields)
        self.events.add(number)

    def push(self, number, patch):
        """With no patch, a rebase."""
        request = self.pulls[number]
        request.patch = request.patch | patch
        self._update(number, head=f"h{self.tick()}")
        request.diffs = request.diffs | {request.pull.head: request.diff}

    def review(self, number, user, state="APPROVED", commit=None):
        request = self.pulls[number]
        request.reviews += (Review(user, state, self.tick(), commit or request.pull.head),)
        self.events.add(number)

    def say(self, number, user, text):
        at = self.tick()
        self.pulls[number].commands += (Asked(id=at, by=user, at=at, command=parsed(text)),)
        self.events.add(number)
        return at

    def edit_summary(self, number):
        if self.pulls[number].screen.report:
            self.pulls[number].screen = Screen(Summary(None, self.tick()), report=self.pulls[number].screen.report)
            self.events.add(number)

    def retarget(self, number, base):
        self._update(number, base=base)

    def close(self, number):
        self._update(number, phase="closed")

    def reopen(self, number):
        self._update(number, phase="open", draft=False)

    def merge(self, number, user="ann"):
        request = self.pulls[number]
        self.commit(request.patch)
        request.merged = self.main
        self._update(number, phase="merged", merge_commit=self.main[-1].id, merged_by=user, merged_at=self.now)

    def commit(self, patch, **config):
        tip = self.main[-1]
        self._move_branch(
            (*self.main, Commit(f"c{self.tick()}", patched(tip.code, patch), tip.config._replace(**config)))
        )

    def rewrite_branch(self):
        self._scan()  # the push that brought the commit was heard of
        self._move_branch(self.main[:-1] or self.main)

    def _move_branch(self, commits):
        self.main = commits
        self.events.update(number for number, state in self.states.items() if number and state.live_states)

    def drift(self, name, address, value):
        self._set(name, address, value)

    def _set(self, name, address, value):
        resources = self.cloud[name] | {address: value}
        self.cloud[name] = {key: each for key, each in resources.items() if each is not None}

    # What workers do.

    def settle(self):
        for _ in range(2000):
            if not (self.jobs or self.events):
                return
            self.work(min(self.jobs or self.events))
        raise AssertionError("the jobs never come to an end")

    def kill(self, number):
        if job := self.jobs.pop(number, None):
            self.events.add(number)
            for name in job.running:
                if isinstance(job.state.rows[name].state, Applying):
                    self.on_ended(job, name, succeeded=False, known=False)

    def work(self, number, pick=0):
        """Starts a job, or takes its next step, or brings in the result of the running step `pick`."""
        job = self.jobs.get(number)
        if job is None:
            self.events.discard(number)
            pull = self.pulls[number].pull if number else replace(_BRANCH, head=self.main[-1].id)
            state = self.states.get(number) or PullState(pull=pull, kind="pull" if number else "branch")
            self.jobs[number] = job = self._gather(state, pull, f"job {self.tick()}")
            self._commit(job, steps.Observed())
        elif decided := decide(job.state, job.facts):
            for step in decided:
                self._commit(job, step)
                self._execute(job, step)
        elif job.running:
            self._finish_step(job, list(job.running)[pick % len(job.running)])
        else:
            assert not queries.is_running(job.state)
            del self.jobs[number]

    def show_progress(self, number):
        if number and number in self.jobs and self.jobs[number].running:
            self._commit(self.jobs[number], step := steps.Publish())
            self._execute(self.jobs[number], step)

    def _commit(self, job, event):
        """As the store does: a record that another job has changed is read again, and the event evolved again."""
        before = job.state
        for facts in (job.facts, self._with_records(job.facts, job.history)):
            change = evolve(before, replace(facts, now=self.now), event)
            changed = {key: each for key, each in change.records.items() if each is not facts.records.get(key)}
            if all(self.records.get(key) is facts.records.get(key) for key in changed):
                break
        job.state, job.facts = change.state, change.facts
        self.states[job.state.number] = job.state
        self.records = self.records | changed
        self.audit += tuple(change.audit)
        self.on_evolved(job, event, changed)
        for name in list(job.running):
            was, now = before.rows[name].state, job.state.rows[name].state
            if isinstance(was, Queued) and isinstance(now, Applying):
                self.on_begun(job, name, now.report)
            elif isinstance(was, Queued) and was.report and not isinstance(now, Queued):
                del job.running[name]

    def _execute(self, job, step):
        number = job.state.number
        request = self.pulls.get(number)
        match step:
            case steps.Plan() | steps.Apply():
                job.running[step.name] = step
            case steps.Gather():
                self.jobs[number] = job = self._gather(job.state, job.state.pull, job.facts.lease, job.facts.commands)
                self._commit(job, steps.Observed())
            case steps.Admit():
                red = step.first and job.state.pull.phase == "open" and number and not job.config.checks_green
                pull, verdicts = (request.pull, self.verdicts(number)) if request else (job.state.pull, ())
                self._commit(job, steps.Reviewed(pull, verdicts, unmet_checks=("tests",) if red else ()))
            case steps.Publish():
                self._publish(job, request)
            case steps.Answer():
                request.replies = request.replies | {step.reply.comment_id: step.reply.notices}
            case steps.Wake():
                others = (each for each in self.states.values() if each.number not in (number, BRANCH))
                self.events |= step.numbers | {each.number for each in others if step.states & each.live_states.keys()}
        if isinstance(step, steps.Publish | steps.Answer | steps.Wake):
            self._commit(job, steps.Done(step))

    def _publish(self, job, request):
        shown, found = report(job.state), request.screen if request else Screen()
        if (found.summary.label == job.state.posting.label and found.report == shown) or (
            request and not (found.report or shown.components or shown.alerts)
        ):
            left = found.summary
        else:
            left = Summary(job.state.posting.label if request else None, self.tick())
            self.on_shown(job, shown)
        if request and left != found.summary:
            # While the same diff is planned again or applied, the last plan is still the one under review.
            same = found.digests if found.diff == job.facts.diff else {}
            digests = {
                each.name: same.get(each.name) if each.status in ("planning", "applying") else each.digest
                for each in shown.components
            }
            request.screen = Screen(left, job.facts.diff, digests, shown)
        self._commit(job, steps.Posted(found.summary, left))
        if request:
            request.checks = request.checks | {each.key: each.conclusion for each in checks(job.state, job.facts)}

    def _finish_step(self, job, name):
        step, state = job.running[name], job.state.rows[name].state
        if isinstance(state, Applying):
            del job.running[name]
            self._commit(job, self._apply(job, step, state.report))
            return
        plan = self._plan(job, step)
        if isinstance(step, steps.Apply) and plan.status == "changes":
            self._commit(job, steps.FreshPlan(plan))
            return
        del job.running[name]
        self._commit(job, steps.PlanEnded(plan) if isinstance(step, steps.Plan) else steps.ApplyEnded(plan))

    def _wanted(self, job, step):
        destroying = step.intent.destroy or step.source.affected.deleted
        return {} if destroying else {address: each.value for address, each in job.code[step.name]}

    def _plan(self, job, step):
        affected, wanted, real = step.source.affected, self._wanted(job, step), self.cloud[step.name]
        rows = tuple(
            ResourceChange(address, action, mark=f"{real.get(address)} {wanted.get(address)}")
            for address in sorted(wanted.keys() | real.keys())
            if (action := _action(real.get(address), wanted.get(address), address in step.intent.replace))
        )
        counts = Counts(add=sum(each.action in ("create", "replace") for each in rows))
        changes = Changes(counts=counts, resources=rows, no_changes=not rows)
        in_code = protections(affected.component, *filter(None, [affected.before]))
        return ComponentReport(
            name=step.name,
            path=step.name,
            status="changes" if rows else "unchanged",
            deleted=affected.deleted,
            destroy=step.intent.destroy or affected.deleted,
            changes=changes,
            digest=" ".join(f"{each.address}:{each.action}:{each.mark}" for each in rows) or "nothing",
            protected=protected(changes, (*step.remembered, *in_code), (), str),
            unprotected=unprotected(in_code, changes),
            excesses=excesses(changes, step.source.guards.limits),
            obstacle=None if job.config.durable or not rows else notice("stack.disposable_state", deleted=False),
        )

    def _apply(self, job, step, plan):
        """A failing one makes every change but its last."""
        rows, wanted, failed = plan.changes.resources, self._wanted(job, step), self.applies_fail
        for row in rows[: len(rows) - failed]:
            self._set(step.name, row.address, wanted.get(row.address))
        status = "failed" if failed else "destroyed" if plan.destroy else "applied"
        left = self._plan(job, step) if failed else None
        covered = failed and set(left.changes.resources) <= set(rows)
        self.on_ended(job, step.name, succeeded=not failed, known=True, left=left.digest if covered else None)
        return steps.ApplyEnded(
            replace(plan, status=status, progress=Progress(total=len(rows))), left=left, left_approved=covered
        )

    # What a job reads.

    def verdicts(self, number):
        return standing(self.pulls[number].reviews, self.pulls[number].pull.author, WRITERS)

    def _scan(self):
        for commit in (each for each in self.main if each.id not in self.scanned):
            for component in (component_of(name, part(commit.code, name)) for name in COMPONENTS):
                record = protecting(record_of(self.records, component), component.protections)
                if record != self.records.get(component.state):
                    self.records = self.records | {component.state: record}
            self.scanned |= {commit.id}

    def _with_records(self, facts, history):
        named = {each.merge for each in self.records.values() if each.merge}
        lost = named.difference(each.id for each in self.main)
        return replace(
            facts, records=self.records, contains=frozenset(each.id for each in history), lost=frozenset(lost)
        )

    def _gather(self, state, pull, lease, commands=None):
        self._scan()
        request, history, config = self.pulls.get(pull.number), self.main, self.main[-1].config
        patch = request.patch if request else {}
        base, code = history[-1].code, patched(history[-1].code, patch)
        at_merge = pull.phase == "merged" and state.merge_pending
        if pull.phase == "merged":
            base, code, ids = request.merged[-2].code, history[-1].code, {each.id for each in request.merged}
            current = all(each.merge in ids or not each.merge for each in self.records.values())
            if at_merge and current and request.merged[-1] in history:
                history, code = request.merged, request.merged[-1].code
        if commands is None:
            commands = tuple(each for each in request.commands if each.id not in request.replies) if request else ()
        facts = Facts(
            now=self.now,
            lease=lease,
            pull=pull,
            verdicts=self.verdicts(pull.number) if request else (),
            commands=commands,
            people=_PEOPLE,
            summary=request.screen.summary if request else Summary(None),
            rerun=request is None,
            teams={name: guards_of(config, name).teams for name in COMPONENTS},
            not_applied=None if config.applying and pull.base == "main" else notice("pulls.apply_off", branch="main"),
            only_planned=not (config.applying and pull.base == "main"),
        )
        if pull.phase != "closed":
            found = {name: self._component(state, pull, request, name, base, code, config) for name in COMPONENTS}
            facts = replace(
                facts,
                components={name: each for name, each in found.items() if each},
                paths={name: name for name, each in found.items() if each},
                living=frozenset(name for name in COMPONENTS if part(code, name)),
                diff=request.diff if request else "",
                commit=history[-1].id,
                branch_commit=history[-1].id,
                at_merge=at_merge,
                earlier_merges=self._earlier(state, request, facts, found) if at_merge else (),
            )
        code = {name: part(code, name) for name in COMPONENTS}
        return Job(state, self._with_records(facts, history), code, history, config)

    def _earlier(self, state, request, facts, found):
        mine = {name for name, each in found.items() if each and each.in_scope}
        return tuple(
            number
            for number, other in self.states.items()
            if not (state.merge_taken or facts.not_applied) and number not in (BRANCH, state.number)
            if other.merge_pending and mine & other.live_states.keys()
            if self.pulls[number].merged and self.pulls[number].merged[-1] in request.merged
        )

    def _component(self, state, pull, request, name, base, code, config):
        own = request.merged[-1].code if request and request.merged else code
        was, now = part(base, name), part(code, name)
        hold = self.records[name].hold
        in_scope = not request or was != part(own, name) or bool(hold and hold.pull == pull.number)
        if not now and not (was and request and in_scope):
            return None
        before = component_of(name, was, config.engine) if was else None
        component = component_of(name, now, config.engine) if now else before
        later = self.main[len(request.merged) - 1 :] if request and request.merged else ()
        return ComponentFacts(
            source=Source(
                affected=Affected(component=component, reasons=(), deleted=not now, before=before),
                guards=guards_of(config, name),
            ),
            key=f"{component.fingerprint} {before and before.protections} {bool(now)} {config}",
            in_scope=in_scope or (pull.phase == "merged" and name in state.rows and state.pull.head == pull.head),
            protected_since=frozenset(key for each in later for key, found in part(each.code, name) if found.protected),
        )

    def on_evolved(self, job, event, changed_records):
        pass

    def on_begun(self, job, name, plan):
        pass

    def on_ended(self, job, name, succeeded, known, left=None):
        pass

    def on_shown(self, job, shown):
        pass


def _action(real, wanted, replaced):
    if real is None or wanted is None:
        return "create" if real is None else "delete"
    return "replace" if replaced else "update" if real != wanted else None


_BRANCH = Pull(number=BRANCH, author="", head="", base="main", default_branch="main")
_PEOPLE = {
    login: Person(login in WRITERS, frozenset({"platform"} if login in TEAM else ()), login == ON_CALL)
    for login in (*WRITERS, "reader")
}
