"""Components: root modules with their workspace and variable files."""

from hashlib import sha256

from msgspec import Struct

from ghapp.model.entries import ANY_ENVIRONMENT
from ghapp.model.notice import Notice
from ghapp.model.outputs import Reading
from ghapp.model.settings import EngineName

Move = tuple[str, str]  # of a resource block or a module call, from and to, without instance keys

# For each backend: a setting, and the type and attribute of the resource that it names.
STATE_STORES = {
    "s3": {"bucket": ("aws_s3_bucket", "bucket"), "dynamodb_table": ("aws_dynamodb_table", "name")},
    "gcs": {"bucket": ("google_storage_bucket", "name")},
    "azurerm": {"storage_account_name": ("azurerm_storage_account", "name")},
}


WHOLE_UNIT = "terragrunt.hcl"  # the address of a unit's own `prevent_destroy`, which guards against its destroy


class Protection(Struct, frozen=True):
    """A resource block with `prevent_destroy`."""

    address: str  # without instance keys: module.main.aws_db_instance.main
    file: str  # from the repository root
    line: int  # of the setting itself
    in_force: bool = True  # False when only an earlier commit has it, so the engine will not refuse


class Backend(Struct, frozen=True):
    type: str = "local"
    # The local backend's state file for this workspace: absolute, or from the root module.
    local_path: str | None = None
    stores: tuple[str, ...] = ()  # the resources that keep its state and its lock, each as `TYPE NAME`


class Use(Struct, frozen=True, array_like=True):
    """A place where a unit's code takes an output of a `dependency` block. None stands for any."""

    block: str | None
    output: str | None
    is_conditional: bool = False


class Unit(Struct, frozen=True, kw_only=True):
    """What is particular to a component that Terragrunt runs."""

    versions: tuple[str, ...] = ()  # constraints on Terragrunt's
    module: str | None = None  # the directory of its root module, if that is in the repository
    source: str = ""  # the address of its root module, if that is downloaded
    has_apply_hooks: bool = False  # or may have
    uses: tuple[Use, ...] = ()
    needs: tuple[str, ...] = ()  # the directories of the units that it is known to depend on
    stacks: tuple[str, ...] = ()  # the directories whose terragrunt.stack.hcl generate it and its upstreams


class Component(Struct, frozen=True, kw_only=True):
    name: str
    path: str  # from the repository root, which is "."
    environment: str = ""
    workspace: str = "default"
    var_files: tuple[str, ...] = ()  # from `path`
    backend_config: tuple[str, ...] = ()  # files from `path`, or KEY=VALUE
    engine: EngineName | None = None  # None when the repository names none
    versions: tuple[str, ...] = ()  # constraints on the engine's version, all of which must hold
    unit: Unit | None = None
    backend: Backend = Backend()
    state: str = ""  # opaque; equal for components that share a backend and workspace
    located: bool = True  # False when the code does not say where the state is, so `state` rests on the path
    modules: tuple[str, ...] = ()  # each call of a downloaded module, with its source and version
    inputs: tuple[str, ...] = ()  # every repository file that it reads
    unwatched: tuple[str, ...] = ()  # those whose changes its entry says to pass over
    fingerprint: str = ""  # changes when an input or the configuration entry does
    depends_on: tuple[str, ...] = ()  # names
    readings: tuple[Reading, ...] = ()  # of an upstream that is not in `depends_on`, only the stored outputs are read
    outputs: tuple[str, ...] = ()  # the names of its outputs
    protections: tuple[Protection, ...] = ()
    moves: tuple[Move, ...] = ()  # by its `moved` blocks
    problem: Notice | None = None  # why it must not be planned

    @property
    def label(self) -> str:
        """What tells it from the others of its root."""
        return self.environment or self.workspace

    @property
    def is_undivided(self) -> bool:
        """Whether it stands for all of its root's environments, which are not known."""
        return self.environment == ANY_ENVIRONMENT

    @property
    def awaits_listing(self) -> bool:
        return self.is_undivided and not self.problem


def listing_key(path: str, backend_config: tuple[str, ...]) -> str:
    """Names the backend that is asked for a root's workspaces."""
    return sha256(repr((path, backend_config)).encode()).hexdigest()[:16]


class Affected(Struct, frozen=True, kw_only=True):
    """A component that a change concerns. A deleted one is described as the base has it."""

    component: Component
    reasons: tuple[str, ...]  # plain text
    deleted: bool = False
    before: Component | None = None  # the same component at the base, wherever it stood
