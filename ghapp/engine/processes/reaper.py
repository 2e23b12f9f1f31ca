"""Kills this process's previews if it dies without doing so itself, even by `kill -9`."""

import os
import subprocess
import threading

# Each line lists the process groups now running. The pipe closes when this process ends, however it ends.
_SCRIPT = 'while read -r line; do last=$line; done; for group in $last; do kill -s KILL -- "-$group"; done'


class _Reaper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, group: int) -> None:
        with self._lock:
            self._groups.add(group)
            self._tell()

    def forget(self, group: int) -> None:
        with self._lock:
            self._groups.discard(group)
            self._tell()
            if self._shell and not self._groups:
                self._shell.communicate()

    def _tell(self) -> None:
        if self._shell is None or self._shell.poll() is not None:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                env={},
                start_new_session=True,
            )
        assert self._shell.stdin
        self._shell.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())

    def disown(self) -> None:
        """A forked child must not keep its parent's pipe open."""
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
        self._lock, self._groups, self._shell = threading.Lock(), set(), None


_reaper = _Reaper()
os.register_at_fork(after_in_child=_reaper.disown)
watch, forget = _reaper.watch, _reaper.forget
