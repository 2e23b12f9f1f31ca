"""The user's CLI configuration: where the engine will look for providers."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ghapp.engine.cache import key
from ghapp.engine.files import uncommented
from ghapp.model.settings import EngineName

_HOMES = {"HOME": ".", "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share"}
# The variables that decide which configuration is read.
LOCATORS = frozenset({"TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG", *_HOMES})

# In HCL or JSON.
_MIRROR = re.compile(r'(?:\bpath"?\s*[=:]\s*)"((?:\\.|[^"\\])*)"')
_OVERRIDES = re.compile(r'\bdev_overrides"?\s*[=:]?\s*\{([^}]*)\}')


@dataclass(frozen=True)
class CliConfig:
    homes: Mapping[str, Path]  # by variable
    files: tuple[Path, ...]
    mirrors: tuple[Path, ...]  # directories of packages
    identity: str  # equal for configurations that get the same package for an address and version
    shareable: bool  # False when that depends on the working directory, or on a developer's own builds

    def furnish(self, home: Path) -> dict[str, str]:
        """Makes a private home directory that leads to the same configuration. Returns the variables for it."""
        home.mkdir()
        private = {name: home / _HOMES[name] for name in self.homes}
        for name, real in self.homes.items():
            for path in (*self.files, *self.mirrors):
                if path != real and path.is_relative_to(real) and path.exists():
                    link = private[name] / path.relative_to(real)
                    if link.resolve().is_relative_to(home):  # not when an earlier link already leads to it
                        link.parent.mkdir(parents=True, exist_ok=True)
                        link.symlink_to(path)
        return {name: str(path) for name, path in private.items()}

    def offered(self, address: str, version: str = "") -> list[tuple[object, ...]]:
        """Differs whenever the mirrors on disk have other files for this provider."""
        found: list[tuple[object, ...]] = []
        for mirror in self.mirrors:
            for folder, _, names in os.walk(mirror / address, followlinks=True):
                for file in (Path(folder, name) for name in names):
                    if version in str(file.relative_to(mirror)) and file.exists():
                        status = file.stat()
                        found.append((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return sorted(found)


def read(engine: EngineName, environment: Mapping[str, str]) -> CliConfig:
    home = Path(environment.get("HOME") or Path("~").expanduser())
    files = tuple(path for path in _candidates(engine, environment, home) if path.is_file())
    text = "\n".join(map(uncommented, files))
    builds = [Path(path) for block in _OVERRIDES.findall(text) for path in re.findall(r'[=:]\s*"([^"]*)"', block)]
    explicit = "provider_installation" in text
    mirrors = tuple(map(Path, _MIRROR.findall(text))) if explicit else tuple(_implied(environment, home))
    # A package fetched with a token is not handed to a run that has none for its registry.
    tokens = sorted(name for name in environment if name.startswith("TF_TOKEN_"))
    return CliConfig(
        homes={name: Path(environment[name]) for name in _HOMES if environment.get(name)} | {"HOME": home},
        files=tuple(filter(Path.is_absolute, files)),
        mirrors=tuple(filter(Path.is_absolute, (*mirrors, *builds))),
        identity=key(text if explicit else "", tokens),
        shareable=not builds and all(path.is_absolute() for path in (*mirrors, *_named(environment))),
    )


def _named(environment: Mapping[str, str]) -> list[Path]:
    return [Path(environment[name]) for name in ("TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG") if environment.get(name)][:1]


def _candidates(engine: EngineName, environment: Mapping[str, str], home: Path) -> list[Path]:
    if named := _named(environment):
        return named
    main, folders = [home / ".terraformrc"], [home / ".terraform.d"]
    if engine == "opentofu":
        xdg = [Path(environment["XDG_CONFIG_HOME"], "opentofu")] if environment.get("XDG_CONFIG_HOME") else []
        main, folders = [home / ".tofurc", *main, *(folder / "tofurc" for folder in xdg)], [*folders, *xdg]
    extra = [path for folder in folders for glob in ("*.tfrc", "*.tfrc.json") for path in sorted(folder.glob(glob))]
    # What `login` saved stays out of the sandbox.
    return [*filter(Path.is_file, main)][:1] + [path for path in extra if path.name != "credentials.tfrc.json"]


def _implied(environment: Mapping[str, str], home: Path) -> Iterator[Path]:
    yield home / ".terraform.d/plugins"
    for data in (environment.get("XDG_DATA_HOME") or home / ".local/share", "/usr/local/share", "/usr/share"):
        yield from (Path(data, name, "plugins") for name in ("terraform", "opentofu"))
    yield from (root / "Library/Application Support/io.terraform/plugins" for root in (home, Path("/")))
