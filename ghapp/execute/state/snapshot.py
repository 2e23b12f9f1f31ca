"""A state file, read just far enough to compare it with another."""

import hashlib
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

    @property
    def version(self) -> str:
        """Names this version of this state."""
        return hashlib.sha256(f"{self.lineage} {self.serial}".encode()).hexdigest()[:12]

    def succeeding(self, other: "Snapshot") -> bytes:
        """The same records as the next version of a state, which the engine accepts there without force."""
        fields = msgspec.json.decode(self.content, type=dict[str, msgspec.Raw])
        return msgspec.json.encode({**fields, "lineage": other.lineage, "serial": other.serial + 1})
