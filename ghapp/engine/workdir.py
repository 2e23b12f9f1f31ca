"""An initialised root module: its modules, providers, backend and workspace.

`init` always runs in a view, so that it cannot touch the user's lock file, `.terraform` or local state.
"""

import os
import secrets
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec

from ghapp.engine.backends import state
from ghapp.engine.backends.reader import StateReader
from ghapp.engine.backends.settings import Configured, configured
from ghapp.engine.backends.state import BackendSettings
from ghapp.engine.cache import remove
from ghapp.engine.downloads import GitAccess
from ghapp.engine.drivers.driver import Invocation
from ghapp.engine.events import EngineError, RawDiagnostic, error
from ghapp.engine.files import beneath, read_regular, remove_within, replace_file
from ghapp.engine.modules import additions, manifest
from ghapp.engine.modules.configuration import Configuration
from ghapp.engine.modules.view import View, could_climb, highest_listable
from ghapp.engine.processes.runner import Result, Runner
from ghapp.engine.providers import lockfile
from ghapp.engine.providers.cliconfig import CliConfig
from ghapp.engine.providers.lockfile import Locked
from ghapp.engine.providers.store import Package, Store
from ghapp.engine.relay import reattach
from ghapp.model.outputs import Assumption

# Backends that map workspaces themselves, and may have no default one to start from.
_HOSTED = ("cloud", "remote")


class Workdir:
    def __init__(
        self,
        runner: Runner,
        given: Invocation,
        inputs: Sequence[str],
        checkout: Path,
        private: Path,
        backend: BackendSettings | None,
    ) -> None:
        """`given` is for `init`. `private` is an empty directory. `backend` stands in for the configured one.

        It is ready after `fetch_modules`, `find_providers` and `initialise`, in that order.
        """
        self.given, self._inputs, self._checkout, self._private = given, inputs, checkout, private
        self.root, self.workspace, self.plan_file = given.root, given.workspace, private / "plan"
        self._view = View(private / "view", checkout if runner.sandbox else highest_listable(checkout))
        self._viewed = self._view.of(self.root)
        self._data = self._viewed / ".terraform"
        (private / "plugins").mkdir()
        # A plugin cache of its own, since the user's is neither safe under concurrency nor open to the sandbox.
        self._base = runner.plus({"TF_PLUGIN_CACHE_DIR": str(private / "plugins")}, write=[private])
        self._backend = state.local_backend(self.root, backend["local"]) if backend and "local" in backend else backend
        self._overridden = self._relocated = self._climbs = False
        self._added: dict[str, bytes] = {}  # files that the root has only in the view
        self._own: dict[str, str] = {}
        self.occupied = False
        self.packages: dict[str, Package] = {}
        self.locks: dict[str, Locked] = {}
        self.workspace_exists = True
        self.configuration = Configuration.of_local_modules(self.root, checkout, runner.engine.name)
        self._local_state = {self.root / name for name in state.LOCAL_FILES}
        self._hidden = {self.root / name for name in (".terraform", *([".git"] if runner.sandbox else []))}

    @property
    def _runner(self) -> Runner:
        """What Planpost sets itself wins over what the repository's code does."""
        return replace(self._base, environment={**self._base.environment, **self.given.environment, **self._own})

    @property
    def backend_type(self) -> str | None:
        return next(iter(self._backend)) if self._backend else self.configuration.backend

    def _could_climb(self, config: CliConfig) -> bool:
        """Whether `init` could need what stands beside the modules. Linking all that is slow among many roots."""
        named = (each.removeprefix("-var-file=") for each in self.given.variables if each.startswith("-var-file="))
        given = (*named, *self.given.backend_config)
        files = (*(self.root / each for each in given), *self.root.glob("*.tfvars*"), *config.files)
        settings = map(os.fsencode, (*given, *self._runner.environment.values()))
        texts = chain(settings, (read_regular(file, follow=True) or b"" for file in files))
        return bool(self._backend) or could_climb(texts) or self.configuration.reaches_beyond_modules()

    def fetch_modules(self, config: CliConfig, access: GitAccess, unprotect: bool, own_config: bool) -> None:
        """`access` reaches this one command, which runs none of the repository's code.

        With `own_config`, the repository has put its own CLI configuration in the place of `config`.
        """
        self._climbs = own_config or self._could_climb(config)
        # A backend's first `init` would move local state into it, and empty the user's file.
        unseen = self._local_state if self.backend_type else set()
        local = self.configuration.modules.values()
        self._view.open([*local, *map(Path.resolve, local)], self._hidden | unseen, self._climbs)
        if self._backend:
            self._override(self._viewed, {"terraform": {"backend": self._backend}})
        if self.configuration.incomplete:
            self._download(config, access)
            found = {
                key: self._viewed / folder if manifest.is_download(folder) else (self._viewed / folder).resolve()
                for key, folder in manifest.directories(self._viewed).items()
            }
            self.configuration = Configuration(found, self._runner.engine.name)
        if unprotect:
            self._unprotect()

    def _download(self, config: CliConfig, access: GitAccess) -> None:
        # Other variables of the repository's could make Git hand over its credentials.
        inputs = {name: value for name, value in self.given.environment.items() if name.startswith("TF_VAR_")}
        runner = self._base.plus(inputs) if access else self._runner
        home = self._private / "home"
        if runner.sandbox:
            # Git must find no settings that the repository's code could have written: they can run commands.
            runner = runner.plus(config.furnish(home))
            (home / ".gitconfig").write_text("[safe]\n\tbareRepository = explicit\n")
            runner = runner.plus({"GIT_CEILING_DIRECTORIES": str(self._viewed.parent)})
        try:
            with access.lent(runner.spool) as granted:
                runner.plus(*granted).run(self._viewed, "get", "-no-color", *self._early_variables).checked()
        finally:
            remove(home)
            if access:  # a clone's own files can hold the address that it was fetched from
                for clone in list((self._data / "modules").glob("*/.git")):
                    if not clone.parent.is_symlink():  # a source on disk is linked, and its .git is the user's
                        remove(clone)

    def _unprotect(self) -> None:
        for directory, addresses in self.configuration.protected().items():
            resources: dict[str, dict[str, object]] = {}
            for kind, _, name in (address.partition(".") for address in addresses):
                resources.setdefault(kind, {})[name] = {"lifecycle": {"prevent_destroy": False}}
            viewed = (directory if directory.is_relative_to(self._private) else self._view.of(directory)).resolve()
            if viewed.is_relative_to(self._private):
                self._override(viewed, {"resource": resources})

    def add_code(self, code: str) -> None:
        self._add(self._viewed, "planpost.tf", code.encode())

    def assume(self, assumptions: Sequence[Assumption], files: Mapping[str, Mapping[str, bytes]]) -> None:
        """`files` has the code of each module that reads an upstream."""
        for directory, code in files.items():
            viewed = self._view.of((self._checkout / directory).resolve())
            own = [each for each in assumptions if each.reading.directory == directory]
            stand_ins, override = additions.assume(viewed, code, own, self._private)
            self._add(viewed, "outputs.tf", stand_ins.encode())
            self._add(viewed, "override.tf", override.encode())

    def _override(self, directory: Path, content: object) -> None:
        self._add(directory, "override.tf.json", msgspec.json.encode(content))

    def _add(self, directory: Path, ending: str, content: bytes) -> None:
        # Override files apply in the order of their names, and ours must come last.
        name = f"zzzz{secrets.token_hex(4)}_{ending}"
        replace_file(directory / name, content)
        self._added |= {name: content} if directory == self._viewed else {}
        self._overridden = True

    def find_providers(self, store: Store | None, pinned: Mapping[str, str]) -> None:
        """Takes from the store those that it can vouch for. `init` installs the rest, for this run alone."""
        given = lockfile.read(self.root)
        locks = lockfile.pin(given, pinned)
        if locks != given:
            lockfile.write(self._viewed, locks)
        if store is None or (self.root / "terraform.d/plugins").exists():
            return
        for address, constraints in sorted(self.configuration.providers().items()):
            # OpenTofu carries a version over from a lock file that Terraform wrote.
            inherited = address.replace("registry.opentofu.org/", "registry.terraform.io/") in locks
            if (address in locks or not inherited) and (
                package := store.provide(address, constraints, locks.get(address))
            ):
                self.packages[address] = package
        self._base = self._base.plus(read=[package.directory for package in self.packages.values()])

    def initialise(self, preview: bool) -> None:
        """The engine takes the store's packages for attached, so it neither installs nor checksums them again."""
        wanted = lockfile.read(self._viewed)
        named, would_write = self.workspace != "default", preview and self.backend_type in state.WRITE_WHEN_READ
        if would_write and not StateReader(self._base, self._checkout, self.given).has_state():
            self.workspace_exists = False
            return
        if is_selected := named and (would_write or self.backend_type in _HOSTED):
            self._select()
        settings = () if self._backend else self.given.backend_config
        arguments = (*(f"-backend-config={setting}" for setting in settings), *self._early_variables)
        initialising = self._detached.init(self._viewed, *arguments)
        if would_write and state.is_missing(initialising.diagnostics):
            self.workspace_exists = False
            return
        initialising.checked()
        self._view.open([self.root], self._hidden, self._climbs)
        if named and not is_selected:
            self.workspace_exists = self.workspace in state.workspaces_in(self.command("workspace", "list").checked())
            if self.workspace_exists:
                self._select()
        was_hidden = self.backend_type == "local" and any(map(Path.exists, self._local_state))
        if self.workspace_exists and ((named and not is_selected) or was_hidden):
            # Only now is its state in sight, which may need providers that the code no longer names.
            if wanted:
                lockfile.write(self._viewed, wanted | lockfile.read(self._viewed))
            self._detached.init(self._viewed, *arguments).checked()
        self.locks = lockfile.read(self._viewed)
        for address, package in self.packages.items():
            given = wanted[address].hashes if address in wanted else package.locked.hashes
            self.locks[address] = Locked(package.locked.version, given | package.locked.scheme("h1:"))
            package.link(self._data / "providers")
        if self.packages:
            lockfile.write(self._viewed, self.locks)

    def _select(self) -> None:
        self._own["TF_WORKSPACE"] = self.workspace

    def create_workspace(self) -> None:
        created = self.command("workspace", "new", last=[self.workspace], durable=True)
        if "already exists" not in created.finished.stderr:
            created.checked()
        self.workspace_exists = True
        self._select()

    def take_up(self, given: Invocation, with_lock_file: bool = True) -> None:
        """For the commands after `init`. In a copy, hooks run the engine too, and must find what `init` made.

        During `init` the lock file is left out, since Terragrunt would copy it over the user's.
        """
        if (given.root, given.workspace) != (self.root, self.workspace) or self._selected() not in (
            None,
            self.workspace,
        ):
            detail = "Set TF_WORKSPACE for every command in extra_arguments, or give `workspaces` in planpost.yml."
            raise EngineError([error("The unit's workspace or source changes after init", detail)])
        self.given = given
        if given.is_copy:
            with beneath(self._checkout, self.root) as root:
                if with_lock_file:
                    lockfile.write(Path(), self.locks, within=root)
                remove_within(root, ".terraform")
                os.symlink(self._data, ".terraform", dir_fd=root)

    def _selected(self) -> str | None:
        """As by a hook's `workspace select`."""
        return (read_regular(self._data / "environment") or b"").decode(errors="replace").strip() or None

    @property
    def _early_variables(self) -> tuple[str, ...]:
        return self.given.variables if self._base.engine.since(opentofu="1.8", terraform="1.15") else ()

    def variables_for(self, verb: str) -> tuple[str, ...]:
        """A backend, a source or encryption may use them, but Terraform's other commands refuse them."""
        return self._early_variables if self._base.engine.name == "opentofu" or verb in ("show", "state") else ()

    @property
    def _detached(self) -> Runner:
        return self._runner.plus(reattach.nowhere(self.packages))

    def command(self, *verb: str, last: Collection[str] = (), durable: bool = False, stdin: bytes = b"") -> Result:
        """Runs a command that needs the backend but no provider."""
        directory = self.root if self.occupied else self._viewed
        runner = self._detached.plus({"TF_DATA_DIR": str(self._data)})
        return runner.run(
            directory, *verb, "-no-color", *self.variables_for(verb[0]), *last, durable=durable, stdin=stdin
        )

    def pull_state(self) -> bytes | None:
        if not self.workspace_exists:
            return None
        pulled = self.command("state", "pull").document()
        return pulled if state.was_written(pulled) else None

    def local_state_file(self) -> Path | None:
        """None for a backend that is not the local one."""
        if self.backend_type not in (None, "local"):
            return None
        return state.local_file(
            self.root, self.workspace, (state.recorded_backend(self._viewed) or {}).get("local", {})
        )

    def configured_backend(self) -> Configured:
        return configured(self.configuration.root_facts, self.given)

    def refuse_unmigrated_state(self) -> None:
        """Hiding local state from `init` must not turn a forgotten migration into a plan that creates everything."""
        local = state.local_file(self.root, self.workspace)
        elsewhere = self.backend_type and not self._backend and self.local_state_file() != local
        if elsewhere and state.has_resources(read_regular(local)) and self.pull_state() is None:
            detail = (
                f"{local.relative_to(self.root)} holds resources, but the {self.backend_type} backend has no state. "
                "Run `planpost migrate-state` to move it there, or remove the file if it is obsolete."
            )
            raise EngineError([error("The state has not been migrated", detail)])

    def place(self, attached: Collection[str] = ()) -> tuple[Runner, Path]:
        """Where to plan: in the root itself if the engine can work there unchanged, else in the view.

        Only in the root does `abspath()` give what it gave when the state was written. Only in the view does a
        downloaded module's `path.module`.
        """
        runner = self._runner.plus({"TF_DATA_DIR": str(self._data)})
        if self.occupied or (self.given.is_copy and not self._overridden):
            return runner, self.root
        path_shows = any(map(self.configuration.names_its_path, self._downloads()))
        if not self._overridden and not path_shows and lockfile.serves(self.root, self.locks, ignoring=attached):
            self._point_at_downloads()
            return runner, self.root
        self._view.open([self.root, *(self._checkout / file for file in self._inputs)], self._hidden)
        return runner, self._viewed

    def _downloads(self) -> list[Path]:
        return [folder for folder in self.configuration.modules.values() if folder.is_relative_to(self._data)]

    def _point_at_downloads(self) -> None:
        # Only once: after a plan, the repository's code may have put links on the way to the manifest.
        if self._downloads() and not self._relocated:
            self._relocated = True
            manifest.relocate(
                self._viewed, lambda folder: str(self._viewed / folder) if manifest.is_download(folder) else folder
            )

    def occupy(self, undo: ExitStack) -> None:
        """Moves into the root, as an apply must: what it writes there, local state included, has to last."""
        for name, content in self._added.items():
            replace_file(self.root / name, content)
            undo.callback((self.root / name).unlink, missing_ok=True)
        if not (self.given.is_copy or lockfile.serves(self.root, self.locks)):
            lockfile.lend(self.root, self.locks, undo)
        if self._downloads() and not self.given.is_copy:
            if not (self.root / ".terraform").resolve().is_relative_to(self._checkout):
                raise EngineError([error(".terraform is a link that leaves the repository", "Remove it.")])
            remove(self.root / manifest.DOWNLOADS)
            shutil.copytree(self._viewed / manifest.DOWNLOADS, self.root / manifest.DOWNLOADS, symlinks=True)
        self.occupied = True

    def modules(self) -> dict[str, Path]:
        """Downloaded modules are in this directory's own space, and local ones in the checkout."""
        return {
            key: folder if folder.is_relative_to(self._data) else Path(self.unviewed(os.fsencode(folder)).decode())
            for key, folder in self.configuration.modules.items()
        }

    def reworded(self, diagnostics: list[RawDiagnostic]) -> list[RawDiagnostic]:
        for each in diagnostics:
            if Path((each.get("range") or {}).get("filename", "")).name in self._added:
                del each["range"]  # the user has no such file
                each.pop("snippet", None)
        text = msgspec.json.encode(diagnostics).replace(os.fsencode(self._data), b".terraform")
        return msgspec.json.decode(self.unviewed(text), type=list[RawDiagnostic])

    def unviewed(self, text: bytes) -> bytes:
        """Rewords paths and references as the engine would have given them in the root."""
        return text.replace(os.fsencode(self._view.prefix), b"").replace(additions.STAND_IN, additions.READER)
