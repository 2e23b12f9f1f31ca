"""A checkout and the sessions on it."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from ghapp.engine.install import find_engine
from ghapp.engine.processes.environment import allow_listed
from ghapp.engine.session import Session
from ghapp.model.components import Component
from tests.support import tools

RESOURCE = 'resource "terraform_data" "a" { input = "one" }\n'


def requires(*names, version=None):
    constraint = f', version = "{version}"' if version else ""
    lines = "".join(f'{name} = {{ source = "{address(name)}"{constraint} }}\n' for name in names)
    return f"terraform {{\nrequired_providers {{\n{lines}}}\n}}\n"


def address(name):
    return f"registry.terraform.io/hashicorp/{name}"


def package(name):
    """The directory of a real provider's program."""
    return next(tools.prefix(f"terraform-provider-{name}").glob(f"plugins/{address(name)}/*/*"))


def offer(mirror, source, version, directory):
    """Puts a package into a mirror, under any address and version."""
    target = mirror / source / version / directory.name
    shutil.copytree(directory, target)
    return target


class Bench:
    def __init__(self, engine, directory, cli_config):
        self.engine = find_engine(engine, (), print)
        self.directory = directory
        self.checkout = directory / "checkout"
        self.root = self.checkout / "app"
        self.environment = allow_listed(os.environ) | {"TF_CLI_CONFIG_FILE": str(cli_config)}
        self.environment["CHECKOUT"] = str(self.checkout)  # for programs that signal to a test

    def write(self, files):
        """Takes the root's main.tf, or files by their path from the checkout."""
        write(self.checkout, {"app/main.tf": files} if isinstance(files, str) else files)

    def session(self, preview=True, component=None, timeout=300, **options):
        component = Component(**{"name": "app", "path": "app", **(component or {})})
        scratch = self.directory / "scratch"
        return Session(
            self.engine,
            component,
            self.checkout,
            scratch,
            self.environment,
            preview=preview,
            timeout=timeout,
            **options,
        )

    def plan(self, relay=False, **options):
        with self.session(**options) as session:
            return session.plan(relay=relay)

    def apply(self, **options):
        with self.session(preview=False, **options) as session:
            planned = session.plan()
            assert planned.ok, planned.diagnostics
            applied = session.apply(planned)
            assert applied.ok, applied.diagnostics
            return session.outputs()

    def by_hand(self, *arguments):
        """Runs the engine as a user would."""
        done = subprocess.run([self.engine.path, *arguments], cwd=self.root, env=self.environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def module_repository(self, text):
        """A Git repository that holds one module. Returns a `source` for it."""
        repository = self.directory / "upstream"
        write(repository, {"main.tf": text})
        identity = ("-c", "user.name=author", "-c", "user.email=author@example.com")
        for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Add the module")):
            subprocess.run(["git", *arguments], cwd=repository, check=True)
        return f"git::file://{repository}"


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def actions(run):
    assert run.json, run.diagnostics
    changes = json.loads(run.json).get("resource_changes", [])
    return {change["address"]: "+".join(change["change"]["actions"]) for change in changes}


def outputs(run):
    assert run.ok, run.diagnostics
    return {name: change["after"] for name, change in json.loads(run.json)["output_changes"].items()}


def errors(run):
    found = [diagnostic for diagnostic in run.diagnostics if diagnostic["severity"] == "error"]
    return "\n".join(f"{diagnostic['summary']}: {diagnostic.get('detail')}" for diagnostic in found)


def snapshot(directory):
    paths = (Path(folder, name) for folder, folders, files in os.walk(directory) for name in (*folders, *files))
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
