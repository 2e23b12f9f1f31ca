"""Everything that grants or guards one component, resolved from the trusted planpost.yml."""

from msgspec import Struct

from ghapp.model.settings import Hooks, Limits, Values, Wait

APPLY_SECONDS, PREVIEW_SECONDS = 12 * 3600, 3600  # where no `timeout` is set


class Guards(Struct, frozen=True, kw_only=True):
    approvals: int = 1
    on_merge: bool = True
    by_comment: bool = True
    teams: tuple[tuple[str, ...], ...] = ()  # whoever applies must be in one team of each group
    stage: int = 0  # lower stages apply first
    protect: tuple[str, ...] = ()
    limits: Limits = Limits()
    destroy: bool = True
    heal: bool = False
    values: Values | None = None  # None leaves it to the repository's visibility
    volatile: tuple[str, ...] = ()
    env: dict[str, str] = {}
    hooks: Hooks = Hooks()
    wait: tuple[Wait, ...] = ()
    timeout: int = APPLY_SECONDS  # for each engine run
    preview_timeout: int = PREVIEW_SECONDS
    parallelism: int | None = None  # None leaves a plan's to Planpost, and an apply's to the engine
