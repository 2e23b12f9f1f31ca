"""Installs the Action's own copy of Planpost into the cache, and prints the interpreter that has it.

It is run as a script by the runner's Python, before any dependency is there.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 11)
UNUSED_SECONDS = 7 * 86400

SOURCE = Path(__file__).resolve().parents[2]
REQUIREMENTS = SOURCE / "requirements" / "action.txt"
PACKAGES = {"ghapp": "ghapp", "templates": "ghapp/templates"}


def identity() -> str:
    """Changes with the interpreter, the pins and any of the code."""
    digest = hashlib.sha256(f"{sys.version} {Path(sys.executable).resolve()}".encode() + REQUIREMENTS.read_bytes())
    for path in sorted(path for name in PACKAGES for path in (SOURCE / name).rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(f"\0{path.relative_to(SOURCE)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:24]


def build(prefix: Path) -> None:
    venv.create(prefix, symlinks=True)
    library = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    # Compiling is left to the first import, since most of these modules are never imported.
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--no-deps", "--only-binary=:all:"]
    pip = [sys.executable, "-I", "-m", "pip", "install", *options, "--require-hashes"]
    subprocess.run([*pip, "--target", str(library), "-r", str(REQUIREMENTS)], stdout=sys.stderr, check=True)
    for name, package in PACKAGES.items():
        shutil.copytree(SOURCE / name, library / package, ignore=shutil.ignore_patterns("__pycache__"))


def install(home: Path) -> Path:
    prefix = home / identity()
    if not prefix.exists():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as staging:
            build(Path(staging, "new"))
            try:
                Path(staging, "new").rename(prefix)
            except OSError:
                if not prefix.exists():  # otherwise another job on this machine was quicker
                    raise
    os.utime(prefix)
    for other in home.iterdir():
        if other.stat().st_mtime < time.time() - UNUSED_SECONDS:
            shutil.rmtree(other, ignore_errors=True)
    return prefix / "bin" / "python"


def main() -> None:
    if sys.version_info < OLDEST_PYTHON or os.name != "posix":
        sys.exit(
            "::error::Planpost needs Linux or macOS, and Python 3.11 or newer as python3. Add actions/setup-python."
        )
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        sys.exit(
            "::error::`cryptography` has no build for Intel Macs. Use a Linux runner, or a Mac with Apple silicon."
        )
    try:
        print(install(Path(os.environ["PLANPOST_CACHE_DIR"]).resolve() / "action"))
    except subprocess.CalledProcessError:
        sys.exit("::error::pip could not install Planpost's dependencies. The step's log has its reason.")


if __name__ == "__main__":
    main()
