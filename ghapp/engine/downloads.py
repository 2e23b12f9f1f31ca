"""The credentials with which code is fetched over Git. They reach no command that runs a repository's own code."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from ghapp.engine.files import replace_file
from ghapp.engine.processes import process
from ghapp.engine.processes.process import Launch
from ghapp.model.errors import Cancelled
from ghapp.repo.git.command import GitError, without_credentials

_SSH = ("ssh", "-F", "none", *(f"-o{each}=yes" for each in ("IdentitiesOnly", "StrictHostKeyChecking", "BatchMode")))


@dataclass(frozen=True, kw_only=True)
class GitAccess:
    environment: Mapping[str, str] = field(default_factory=dict)
    ssh_keys: tuple[str, ...] = field(default=(), repr=False)
    known_hosts: str = ""

    def __bool__(self) -> bool:
        return bool(self.environment or self.ssh_keys)

    @contextmanager
    def lent(self, spool: Path) -> Iterator[tuple[dict[str, str], list[Path]]]:
        """The variables and the readable paths for one command. `spool` is closed to the sandbox."""
        if not self.ssh_keys:
            yield dict(self.environment), []
            return
        with TemporaryDirectory(dir=spool) as name:
            hosts, words = Path(name, "known_hosts"), list(_SSH)
            hosts.write_text(self.known_hosts + "\n")
            for index, key in enumerate(self.ssh_keys):
                replace_file(file := Path(name, f"key{index}"), f"{key.strip()}\n".encode(), 0o600)
                words += ["-i", str(file)]
            command = shlex.join([*words, f'-oUserKnownHostsFile="{hosts}"', "-oIdentityAgent=none"])
            yield {**self.environment, "GIT_SSH_COMMAND": command}, [Path(name)]

    def run(self, launch: Launch, directory: Path, *arguments: str, ok: tuple[int, ...] = (0,)) -> str:
        """Runs Git where the repository's code cannot write. A pull request may have chosen the address."""
        with self.lent(launch.spool) as (granted, readable):
            environment = {**launch.environment, **granted, "GIT_TERMINAL_PROMPT": "0"}
            if launch.sandbox:
                environment |= {
                    "HOME": str(directory),
                    "XDG_CONFIG_HOME": str(directory),
                    "GIT_ALLOW_PROTOCOL": "https:http:ssh",
                }
            sandbox = launch.sandbox and launch.sandbox.plus(readable, [directory])
            command = process.Command(argv=["git", *arguments], cwd=directory, environment=environment, sandbox=sandbox)
            finished = process.run(command, spool=launch.spool, timeout=launch.timeout, cancel=launch.cancel)
        if finished.stopped == "cancel":
            raise Cancelled
        if finished.code not in ok:
            raise GitError(without_credentials(finished.stderr, environment) or "Git was stopped at a limit.")
        return finished.stdout.decode(errors="replace").strip()


def with_git_settings(environment: Mapping[str, str], settings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The variables that add these to the settings that the environment already gives Git."""
    added, count = dict[str, str](), int(environment.get("GIT_CONFIG_COUNT") or 0)
    for name, value in settings:
        added |= {f"GIT_CONFIG_KEY_{count}": name, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return added | {"GIT_CONFIG_COUNT": str(count)}
