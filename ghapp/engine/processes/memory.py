"""How much memory there is, and how much children use.

Use is measured rather than capped with an rlimit: Go and Java reserve far more address space than they touch.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cachetools.func import ttl_cache

_PAGE = os.sysconf("SC_PAGE_SIZE")


def total() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * _PAGE
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    return memory


def available() -> int:
    """Zero where there is no /proc."""
    free = _figure("/proc/meminfo", "MemAvailable:") << 10
    in_container = _figure("/sys/fs/cgroup/memory.stat", "anon") + _figure(
        "/sys/fs/cgroup/memory/memory.stat", "total_rss"
    )
    return min(free, total() - in_container)


def _figure(file: str, name: str) -> int:
    with suppress(OSError, ValueError):
        words = Path(file).read_text().split()
        return int(words[words.index(name) + 1])
    return 0


def used_by(sessions: Iterable[int]) -> int:
    """Without mapped files, such as a provider's program, which the kernel can drop. Zero where there is no /proc."""
    members, pages = _members(), 0
    for pid in (pid for session in sessions for pid in members.get(session, ())):
        with suppress(OSError, ValueError):
            _, resident, mapped, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
            pages += resident - mapped
    return pages * _PAGE


@ttl_cache(maxsize=1, ttl=0.2)
def _members() -> dict[int, list[int]]:
    members = defaultdict(list)
    for pid in (int(process.name) for process in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            members[os.getsid(pid)].append(pid)
    return members


def make_expendable(pid: int) -> None:
    """If memory runs out all the same, the kernel kills this process or its children before a worker or an apply."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
