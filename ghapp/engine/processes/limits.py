"""The memory and output that one command may use, and what to say when it has used more."""

from dataclasses import dataclass
from typing import Literal, Self

from ghapp.engine.processes import memory
from ghapp.engine.processes.environment import whole_number

Resource = Literal["memory", "output"]

_SETTINGS: dict[Resource, str] = {"memory": "PLANPOST_MEMORY_MB", "output": "PLANPOST_OUTPUT_MB"}


@dataclass(frozen=True)
class Limit:
    resource: Resource
    megabytes: int

    @classmethod
    def on(cls, resource: Resource) -> Self:
        default = (memory.total() >> 20) * 3 // 4 if resource == "memory" else 512
        return cls(resource, whole_number(_SETTINGS[resource], default, least=1))

    @property
    def setting(self) -> str:
        return _SETTINGS[self.resource]

    def is_passed_by(self, size: int) -> bool:
        return size > self.megabytes << 20
