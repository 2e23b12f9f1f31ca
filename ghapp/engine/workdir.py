"""An initialised root module: its modules, providers, backend and workspace.

`init` always runs in a view, so that it cannot touch the user's lock file, `.terraform` or local state.
"""

import os
import secrets
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import msgspec

from ghapp.engine import state
from ghapp.engine.cache import remove
from ghapp.engine.events import EngineError, RawDiagnostic, error
from ghapp.engine.files import read_regular, replace_file
from ghapp.engine.modules import additions, manifest
from ghapp.engine.modules.configuration import Configuration
from ghapp.engine.modules.view import View, could_climb, highest_listable
from ghapp.engine.processes.runner import Result, Runner
from ghapp.engine.providers import lockfile
from ghapp.engine.providers.cliconfig import CliConfig
from ghapp.engine.providers.lockfile import Locked
from ghapp.engine.providers.store import Package, Store
from ghapp.engine.relay import reattach
from ghapp.engine.state import BackendSettings
from ghapp.model.components import Component
from ghapp.model.outputs import Assumption

_LOCAL_STATE = (*state.LOCAL_NAMES, "terraform.tfstate.backup")
# Backends that map workspaces themselves, and may have no default one to start from.
_HOSTED = ("cloud", "remote")


class Workdir:
    def __init__(
        self, runner: Runner, component: Component, checkout: Path, private: Path, backend: BackendSettings | None
    ) -> None:
        """`private` is an empty directory of its own. `backend` stands in for the configured one.

        It is ready after `fetch_modules`, `find_providers` and `initialise`, in that order.
        """
        self._component, self._checkout, self._private = component, checkout, private
        self.root = (checkout / component.path).resolve()
        self.workspace, self.plan_file = component.workspace, private / "plan"
        self._view = View(private / "view", checkout if runner.sandbox else highest_listable(checkout))
        self._viewed = self._view.of(self.root)
        self._data = self._viewed / ".terraform"
        (private / "plugins").mkdir()
        # A plugin cache of its own, since the user's is neither safe under concurrency nor open to the sandbox.
        self._runner = runner.plus({"TF_PLUGIN_CACHE_DIR": str(private / "plugins")}, write=[private])
        self._backend = state.local_backend(self.root, backend["local"]) if backend and "local" in backend else backend
        self._overridden = self._relocated = self._climbs = False
        self._added: dict[str, bytes] = {}  # files that the root has only in the view
        self.occupied = False
        self.packages: dict[str, Package] = {}
        self.locks: dict[str, Locked] = {}
        self.workspace_exists = True
        self.configuration = Configuration.of_local_modules(self.root, checkout, runner.engine.name)
        self._local_state = {self.root / name for name in _LOCAL_STATE}
        self._hidden = {self.root / name for name in (".terraform", *([".git"] if runner.sandbox else []))}

    @property
    def backend_type(self) -> str | None:
        return next(iter(self._backend)) if self._backend else self.configuration.backend

    def _could_climb(self, config: CliConfig) -> bool:
        """Whether `init` could need what stands beside the modules. Linking all that is slow among many roots."""
        given = (*self._component.var_files, *self._component.backend_config)
        files = (*(self.root / each for each in given), *self.root.glob("*.tfvars*"), *config.files)
        settings = map(os.fsencode, (*given, *self._runner.environment.values()))
        texts = chain(settings, (read_regular(file, follow=True) or b"" for file in files))
        return bool(self._backend) or could_climb(texts) or self.configuration.reaches_beyond_modules()

    def fetch_modules(
        self, config: CliConfig, credentials: Mapping[str, str], unprotect: bool, own_config: bool
    ) -> None:
        """`credentials` reach this one command, which runs none of the repository's code.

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
            self._download(config, credentials)
            found = {
                key: self._viewed / folder if manifest.is_download(folder) else (self._viewed / folder).resolve()
                for key, folder in manifest.directories(self._viewed).items()
            }
            self.configuration = Configuration(found, self._runner.engine.name)
        if unprotect:
            self._unprotect()

    def _download(self, config: CliConfig, credentials: Mapping[str, str]) -> None:
        runner = self._runner.plus(credentials)
        home = self._private / "home"
        if runner.sandbox:
            # Git must find no settings that the repository's code could have written: they can run commands.
            runner = runner.plus(config.furnish(home))
            (home / ".gitconfig").write_text("[safe]\n\tbareRepository = explicit\n")
            runner = runner.plus({"GIT_CEILING_DIRECTORIES": str(self._viewed.parent)})
        try:
            runner.run(self._viewed, "get", "-no-color", *self._early_var_files).checked()
        finally:
            remove(home)
            if credentials:  # a clone's own files can hold the address that it was fetched from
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
        self._runner = self._runner.plus(read=[package.directory for package in self.packages.values()])

    def initialise(self) -> None:
        """The engine takes the store's packages for attached, so it neither installs nor checksums them again."""
        wanted = lockfile.read(self._viewed)
        named = self.workspace != "default"
        if named and self.backend_type in _HOSTED:
            self._select()
        settings = () if self._backend else self._component.backend_config
        arguments = (*(f"-backend-config={setting}" for setting in settings), *self._early_var_files)
        self._detached.init(self._viewed, *arguments).checked()
        self._view.open([self.root], self._hidden, self._climbs)
        if named and self.backend_type not in _HOSTED:
            listed = self.command("workspace", "list").checked().decode(errors="replace").splitlines()
            self.workspace_exists = self.workspace in {line[2:] for line in listed}
            if self.workspace_exists:
                self._select()
        was_hidden = self.backend_type == "local" and any(map(Path.exists, self._local_state))
        if self.workspace_exists and (named or was_hidden):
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
        self._runner = self._runner.plus({"TF_WORKSPACE": self.workspace})

    def create_workspace(self) -> None:
        created = self.command("workspace", "new", last=[self.workspace], durable=True)
        if "already exists" not in created.finished.stderr:
            created.checked()
        self.workspace_exists = True
        self._select()

    @property
    def var_files(self) -> tuple[str, ...]:
        return tuple(f"-var-file={file}" for file in self._component.var_files)

    @property
    def _early_var_files(self) -> tuple[str, ...]:
        return self.var_files if self._runner.engine.since(opentofu="1.8", terraform="1.15") else ()

    @property
    def static_var_files(self) -> tuple[str, ...]:
        """OpenTofu needs variables in every command, since its backends and state encryption may use them."""
        return self._early_var_files if self._runner.engine.name == "opentofu" else ()

    @property
    def _detached(self) -> Runner:
        return self._runner.plus(reattach.nowhere(self.packages))

    def command(self, *verb: str, last: Collection[str] = (), durable: bool = False, stdin: bytes = b"") -> Result:
        """Runs a command that needs the backend but no provider."""
        directory = self.root if self.occupied else self._viewed
        runner = self._detached.plus({"TF_DATA_DIR": str(self._data)})
        return runner.run(directory, *verb, "-no-color", *self.static_var_files, *last, durable=durable, stdin=stdin)

    def pull_state(self) -> bytes | None:
        if not self.workspace_exists:
            return None
        pulled = self.command("state", "pull").document()
        return pulled if state.was_written(pulled) else None

    def local_state_file(self) -> Path | None:
        """None for a backend that is not the local one."""
        backend = state.recorded_backend(self._viewed) or {"local": {}}
        return state.local_file(self.root, self.workspace, backend["local"]) if "local" in backend else None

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
        if self.occupied:
            return runner, self.root
        path_shows = any(map(self.configuration.names_its_path, self._downloads()))
        if not self._overridden and not path_shows and lockfile.serves(self.root, self.locks, ignoring=attached):
            self._point_at_downloads()
            return runner, self.root
        self._view.open([self.root, *(self._checkout / file for file in self._component.inputs)], self._hidden)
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
        if not lockfile.serves(self.root, self.locks):
            lockfile.lend(self.root, self.locks, undo)
        if self._downloads():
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
