"""What `decide` can ask for, and what comes of it. All are plain data, which can be queued for another worker."""

from typing import Literal

from msgspec import Struct

from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.pull import Intent, PostedCheck, Reply, Summary
from ghapp.lifecycle.states import Lack
from ghapp.model.components import Protection
from ghapp.model.notice import Notice
from ghapp.model.outputs import Assumption
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport, Progress, Toolchain
from ghapp.policy.gates import Request

# `plan` and `apply` are the cloud's. Only a job that has `apply` may change what belongs to a Terraform state.
Credentials = Literal["plan", "apply", "comment"]


class _Message(Struct, frozen=True, kw_only=True, tag=True):
    pass


class _Step(_Message, frozen=True, kw_only=True):
    needs: tuple[Credentials, ...] = ()  # any one of these will do. They are made when the step starts


# Steps that run the engine.


class _EngineStep(_Step, frozen=True, kw_only=True):
    source: Source
    intent: Intent = Intent()
    remembered: tuple[Protection, ...] = ()
    earlier: ComponentReport | None = None  # the plan that the new one is compared with

    @property
    def name(self) -> str:
        return self.source.component.name


class Plan(_EngineStep, frozen=True, kw_only=True):
    assumptions: tuple[Assumption, ...] = ()


class Apply(_EngineStep, frozen=True, kw_only=True):
    """Makes a fresh plan, sends it as `FreshPlan`, and applies it only if told to."""

    pinned: Toolchain | None = None
    holds_own_state: bool = False


class ForceUnlock(_EngineStep, frozen=True, kw_only=True):
    comment_id: int
    by: str
    lock_id: str


# Steps that read or write GitHub, or ask whoever is at the terminal.


class Gather(_Step, frozen=True):
    """Reads the facts again."""


class Admit(_Step, frozen=True, kw_only=True):
    """Reads the reviews again, for the gates. The `first` time in a request, the required checks too."""

    first: bool


class Confirm(_Step, frozen=True, kw_only=True):
    shown: ComponentReport
    fresh: ComponentReport


class Publish(_Step, frozen=True, kw_only=True):
    """Brings the comment and the checks up to date."""

    progress: bool = False  # steps are still running, so it can be left out
    only_checks: bool = False  # a quick run gets one comment: its result


class Answer(_Step, frozen=True, kw_only=True):
    reply: Reply


class Merge(_Step, frozen=True, kw_only=True):
    head: str


class Wake(_Step, frozen=True, kw_only=True):
    """Has these pull requests looked at again, and those that have one of these states."""

    states: frozenset[str]
    numbers: frozenset[int]


# Steps that only change the state.


class Obey(_Step, frozen=True, kw_only=True):
    comment_id: int


class TakeMerge(_Step, frozen=True):
    pass


class ReportMerge(_Step, frozen=True):
    """The merge has gone as far as it can."""


class Accept(_Step, frozen=True, kw_only=True):
    request: Request


class Finish(_Step, frozen=True, kw_only=True):
    """Ends the request. With `why`, whatever has not begun is skipped."""

    why: Notice | None = None


class Release(_Step, frozen=True, kw_only=True):
    names: tuple[str, ...]


EngineStep = Plan | Apply | ForceUnlock
OutsideStep = Gather | Admit | Confirm | Publish | Answer | Merge | Wake
Step = EngineStep | OutsideStep | Obey | TakeMerge | ReportMerge | Accept | Finish | Release


# Results.


class Observed(_Message, frozen=True):
    """The facts are new."""


class Stalled(_Message, frozen=True):
    """The code cannot be read just now. That may be said, but nothing follows from it."""


class PlanEnded(_Message, frozen=True):
    report: ComponentReport
    lacks: tuple[Lack, ...] = ()  # what a failed plan missed in other states, when that is all that went wrong


class FreshPlan(_Message, frozen=True):
    report: ComponentReport


class Progressed(_Message, frozen=True):
    name: str
    progress: Progress


class ApplyEnded(_Message, frozen=True):
    report: ComponentReport  # applied, destroyed, unchanged or failed
    lacks: tuple[Lack, ...] = ()
    refusal: Notice | None = None  # why the engine was not started
    end_known: bool = True
    rescue: Notice | None = None  # where to find the state that the backend refused
    unready: bool = False  # nothing is left to change, but its waits and after_apply hooks have yet to pass
    halt: str | None = None  # the output of the hook that halted the run
    left: ComponentReport | None = None  # after a failed apply: a fresh plan, made at once
    left_approved: bool = False  # it is only what was left of the plan that was admitted


class Stopped(_Message, frozen=True):
    """A step ended before it had changed anything, and may be run again."""

    name: str


class Unlocked(_Message, frozen=True):
    step: ForceUnlock
    error: str | None = None


class Reviewed(_Message, frozen=True):
    pull: Pull
    verdicts: tuple[Review, ...]
    unmet_rule: Notice | None = None
    unmet_checks: tuple[str, ...] = ()


class Confirmed(_Message, frozen=True):
    name: str
    yes: bool


class Posted(_Message, frozen=True):
    """`found` is the comment just before the edit."""

    found: Summary
    left: Summary


class CheckPosted(_Message, frozen=True):
    name: str
    check: PostedCheck


class Done(_Message, frozen=True):
    step: Publish | Answer | Merge | Wake


EngineResult = PlanEnded | FreshPlan | Progressed | ApplyEnded | Stopped | Unlocked
Result = Observed | Stalled | EngineResult | Reviewed | Confirmed | Posted | CheckPosted | Done
Event = Step | Result  # a step is an event too: it has begun
