"""An upstream's outputs as its plan will leave them, and the blocks that read them. None of this is ever shown."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct

NOT_YET = "\0not yet known"  # stands in a planned output for each part that is unknown, or secret
WORKSPACE = ""  # in a selector, where the other keys are those of `config`


class PlannedOutput(Struct, frozen=True, array_like=True):
    value: str  # JSON
    type: str = "null"  # JSON. The engine gives it only for a value that is wholly known

    @property
    def is_known(self) -> bool:
        return "\\u0000" + NOT_YET[1:] not in self.value


Outputs = dict[str, dict[str, Any]]  # as `output -json` gives them
PlannedOutputs = dict[str, PlannedOutput | None]  # those that change. None for one that is deleted


def dependency_address(directory: str) -> str:
    return f"dependency.{directory}"


class Reading(Struct, frozen=True, kw_only=True):
    """A data source, some of its instances, or a unit's `dependency`, that reads another component's state."""

    address: str  # without instance keys
    directory: str  # of the module that has the data source, or of the unit that is depended on
    upstream: str
    outputs: tuple[str, ...] | None = None  # those that the module uses. None where it may use any
    # The settings that tell these instances from the block's others. None where nothing is known to.
    selector: dict[str, str] | None = None

    @property
    def is_dependency(self) -> bool:
        return self.address == dependency_address(self.directory)

    def uses(self, output: str) -> bool:
        return self.outputs is None or output in self.outputs


class Assumption(Struct, frozen=True, kw_only=True):
    """That an upstream has been applied as it is planned."""

    reading: Reading
    outputs: PlannedOutputs
    new: bool = False  # it has no state yet, so an empty one is read in its place
    workspace: str = "default"  # the upstream's
    indirect: bool = False  # the reading is another unit's, whose configuration Terragrunt works out on the way

    @property
    def empty_state(self) -> str:
        return f"{sha256(self.reading.upstream.encode()).hexdigest()[:12]}.tfstate"

    @property
    def has_unknowns(self) -> bool:
        return any(each and not each.is_known for each in self.outputs.values())

    @property
    def is_usable(self) -> bool:
        """Terragrunt has no way to pass on a value that is not known."""
        return self.reading.selector is not None and not (self.reading.is_dependency and self.has_unknowns)

    def covers(self, settings: Mapping[str, object]) -> bool:
        """Whether an instance with these settings reads that upstream."""
        if self.new:
            return str(settings.get("path")).endswith(f"/{self.empty_state}")
        return all(str(settings.get(name)) == value for name, value in (self.reading.selector or {}).items())
