"""A state file, read just far enough to compare it with another."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from ghapp.model.errors import PlanpostError


class _File(msgspec.Struct):
    lineage: str
    serial: int
    outputs: dict[str, Any] | None = None
    resources: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Snapshot:
    content: bytes
    lineage: str
    serial: int
    objects: dict[str, Any]  # what it records, in a form that does not depend on the version that wrote it
    managed: int  # instances

    @classmethod
    def of(cls, content: bytes) -> Self:
        try:
            file = msgspec.json.decode(content, type=_File)
        except msgspec.DecodeError:
            raise PlanpostError("The state is not a state file that Planpost can read. It may be damaged.") from None
        objects = {f"output.{name}": output.get("value") for name, output in (file.outputs or {}).items()}
        managed = 0
        for resource in file.resources or ():
            block = [resource.get(part) for part in ("module", "mode", "type", "name")]
            for instance in resource.get("instances") or ():
                key = repr((*block, instance.get("index_key"), instance.get("deposed")))
                objects[key] = instance.get("attributes") or instance.get("attributes_flat")
                managed += resource.get("mode") == "managed"
        return cls(content, file.lineage, file.serial, objects, managed)

    def supersedes(self, other: "Snapshot") -> bool:
        """Whether this is a later version of the same state."""
        return self.lineage == other.lineage and self.serial > other.serial
