"""Real Chromium, fetched on first use where the machine has none."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import tools

# Chromium must call nobody but the pages under test.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = executable(Path(playwright.chromium.executable_path))
        with playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
            yield browser


def executable(playwrights_own):
    def found():
        return shutil.which("chromium") or (playwrights_own if playwrights_own.exists() else None)

    tools.HOME.mkdir(parents=True, exist_ok=True)
    with (tools.HOME / "chromium.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path := found():
            return path
        said = ""
        for command in _install_commands():
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            said += f"$ {' '.join(command)}\n{(done.stdout + done.stderr)[-2000:]}\n"
        if path := found():
            return path
    raise RuntimeError(f"Chromium could not be installed. Put `chromium` on PATH.\n{said}")


def _install_commands():
    # Ubuntu has apt-get too, but its package only points to a snap.
    release = Path("/etc/os-release")
    if os.geteuid() == 0 and release.exists() and "ID=debian" in release.read_text().split():
        apt = ["apt-get", "-o", "DPkg::Lock::Timeout=300"]
        return [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", "chromium", "fonts-dejavu-core"]]
    return [[sys.executable, "-m", "playwright", "install", "chromium"]]


def sign_in(page, url, login):
    """Goes to `url`, by way of the stand-in's sign-in page. Gives the answer for the page that it ends on."""
    page.goto(url)
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name=login, exact=True).click()
    return navigation.value
