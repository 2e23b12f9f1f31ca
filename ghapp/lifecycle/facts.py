"""Everything that `decide` and `evolve` may know beyond the state: what was read from GitHub, Git and the store."""

from msgspec import Struct

from ghapp.lifecycle.pull import Summary, Vertex
from ghapp.lifecycle.records import Records
from ghapp.model.components import Affected, Component
from ghapp.model.guards import Guards
from ghapp.model.notice import Notice
from ghapp.model.outputs import Reading
from ghapp.model.pulls import Pull, Review
from ghapp.policy.commands import Command, NearMiss
from ghapp.policy.gates import Person


class Revision(Struct, frozen=True):
    """A commit, and what to fetch for it. Merging two `sources` always gives the same commit."""

    commit: str
    sources: tuple[str, ...] = ()


class Source(Struct, frozen=True, kw_only=True):
    """All that a worker needs to plan or apply one component."""

    affected: Affected
    guards: Guards
    variables: dict[str, str] = {}  # the engine's; hooks get `guards.env`
    upstreams: tuple[Component, ...] = ()  # however indirect
    readers: dict[str, tuple[Reading, ...]] = {}  # the components that read its outputs, and where
    earlier_readers: dict[str, tuple[Reading, ...]] = {}  # those that read them too, but do not run after it
    stores: dict[str, tuple[str, ...]] = {}  # what keeps the repository's states, and whose
    code: Revision = Revision("")  # these three are empty in the terminal, which has the user's own files
    base: Revision | None = None
    hooks: str = ""  # the commit that has the hooks' files

    @property
    def component(self) -> Component:
        return self.affected.component

    @property
    def readers_in_cycle(self) -> list[str]:
        """Those that use its outputs although it depends on them."""
        readers = ((each.name, self.earlier_readers.get(each.name, ())) for each in self.upstreams)
        return [name for name, readings in readers if any(each.outputs != () for each in readings)]


class ComponentFacts(Struct, frozen=True, kw_only=True):
    source: Source
    key: str = ""  # a hash of all in the repository that its plan rests on
    in_scope: bool = True  # False for one that only a command has named, or that only reads one in scope
    dependants: tuple[str, ...] = ()  # components that need it, for as long as they live
    downstream: frozenset[str] = frozenset()  # the states of all that depend on it
    unapplied: tuple[int, ...] = ()  # merged pull requests whose changes its plan includes
    coauthors: tuple[str, ...] = ()  # their authors, where no apply has had those changes
    later_code: str = ""  # names its code, once commits after the merge have changed that
    unmanaged: bool = False  # since the merge, the branch has ignored, disabled or removed it
    claimed: bool = False  # a merge is about to apply it, so the default branch leaves it alone
    guards_change: bool = False  # the merge changes a guard that can change its plan
    protected_since: frozenset[str] = frozenset()  # blocks that the default branch has protected since the merge
    applied: Source | None = None  # in code that may have an apply's credentials, for `/unlock --state`


class Asked(Struct, frozen=True, kw_only=True):
    """A comment that is a command, or a mistake in one."""

    id: int
    by: str
    at: int
    command: Command | Notice | NearMiss


class Facts(Struct, frozen=True, kw_only=True):
    now: float
    lease: str  # this job's. Any other that the state names has ended
    pull: Pull
    records: Records = {}
    verdicts: tuple[Review, ...] = ()
    commands: tuple[Asked, ...] = ()
    people: dict[str, Person] = {}  # whoever gave a command, or merged
    summary: Summary = Summary(None)
    url: str | None = None  # of the run's page or log
    refresh: bool = False  # this head has been shown, and nobody has asked for anything since
    rerun: bool = False  # a writer asked for every plan to be made again

    obstacle: Notice | None = None  # why nothing can be planned. The fields below are then empty
    components: dict[str, ComponentFacts] = {}
    paths: dict[str, str] = {}  # of every component, by name
    unread: tuple[Notice, ...] = ()  # the changed files that no component reads
    lost_guards: tuple[Notice, ...] = ()  # those that the change parts from their components
    excluded: tuple[Notice, ...] = ()  # the units that it leaves out
    workspaces: dict[str, tuple[str, ...]] = {}  # what backends have said of theirs, by `listing_key`
    looks_ahead: bool = True  # a dependant is planned with its upstreams' planned outputs, rather than the stored ones
    in_use: bool = True  # the repository has components, or a planpost.yml
    living: frozenset[str] = frozenset()  # their states
    diff: str = ""
    commit: str = ""  # what is planned
    branch_commit: str = ""  # the newest commit of the base branch that it contains
    contains: frozenset[str] = frozenset()  # of the commits that the records name, those that it contains
    lost: frozenset[str] = frozenset()  # and those that the branch no longer has
    at_merge: bool = False  # it is the merge commit; once the merge is dealt with, it is the branch's tip
    earlier_merges: tuple[int, ...] = ()  # that must be applied first

    not_applied: Notice | None = None  # why this pull request is only planned
    only_planned: bool = False  # by choice, rather than by a fault
    rules_problem: Notice | None = None  # why the default branch's planpost.yml cannot be read
    teams: dict[str, tuple[tuple[str, ...], ...]] = {}  # that guard each state which may be unlocked
    guards_differ: bool = False  # between the pull request and the default branch
    automerge: bool = False
    awaits_stack: bool = False  # it is not applied now, but will be when its stack lands
    required_checks: tuple[str, ...] = ()  # read for a merge group, and where no component is affected
    approved: dict[str, str | None] = {}  # the digest that each of a merge group's plans must have

    every: int | None = None  # seconds between two plans of the default branch
    vertices: tuple[Vertex, ...] = ()
