"""Repositories of real root modules, driven through the real command."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import yaml
from click.testing import CliRunner

from ghapp.cli import main
from tests.support.repos import Repo

IGNORED = "*.tfstate\n*.tfstate.*\n.terraform*\n"


def thing(name, value='"x"', extra=""):
    return f'resource "terraform_data" "{name}" {{\n  input = {value}\n  {dedent(extra)}\n}}\n'


def output(name, value, sensitive=False):
    return f'output "{name}" {{\n  value     = {value}\n  sensitive = {str(sensitive).lower()}\n}}\n'


def reads(upstream):
    return (
        f'data "terraform_remote_state" "{upstream}" {{\n  backend = "local"\n'
        f'  config  = {{ path = "../{upstream}/terraform.tfstate" }}\n}}\n'
    )


def requires(provider):
    source = f"registry.terraform.io/hashicorp/{provider}"
    return f'terraform {{\n  required_providers {{\n    {provider} = {{ source = "{source}" }}\n  }}\n}}\n'


def runs(command, when="create"):
    return f'provisioner "local-exec" {{\n    when    = {when}\n    command = {json.dumps(command)}\n  }}'


PREVENT_DESTROY = "lifecycle {\n    prevent_destroy = true\n  }"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def components(self):
        return {each["name"]: each for each in json.loads(self.out)["components"]}

    @property
    def statuses(self):
        return {name: each["status"] for name, each in self.components.items()}

    def said(self, name):
        """A component's notices, on one line."""
        return " ".join(" ".join(each["text"] for each in self.components[name]["notices"]).split())


class Stack(Repo):
    def __init__(self, root, files, engine="opentofu", **config):
        self.engine = engine
        self.environment = {}
        super().__init__(root)
        self.configure(**config)
        self.commit({".gitignore": IGNORED, **files})

    def configure(self, **config):
        self.write({"planpost.yml": yaml.safe_dump({"engine": self.engine, **config})})

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "ghapp", *arguments]
        environment = os.environ | self.environment
        return subprocess.Popen(command, cwd=self.root, env=environment, text=True, **pipes, **options)

    def run(self, *arguments, answers=None, code=0):
        """With `answers`, even none, the command has a process of its own and a real standard input."""
        if answers is None:
            with chdir(self.root):
                done = CliRunner(env=self.environment).invoke(main, arguments, catch_exceptions=False)
            result = Result(done.exit_code, done.stdout, done.stderr)
        else:
            with self.start(*arguments) as process:
                out, err = process.communicate(answers)
            result = Result(process.returncode, out, err)
        assert result.code == code, result.out + result.err
        assert "Traceback" not in result.err, result.err
        return result

    def json(self, *arguments, **options):
        return self.run(*arguments, "--format", "json", **options)

    def apply(self, *arguments, **options):
        return self.json("apply", "--auto-approve", *arguments, **options)

    def state(self, name):
        """The addresses in a root's local state."""
        file = self.root / name / "terraform.tfstate"
        return addresses(file.read_bytes() if file.exists() else b"")

    def files(self):
        found = (path for path in Path(self.root).rglob("*") if path.is_file() and ".git" not in path.parts)
        return {path: path.read_bytes() for path in found}


def read_until(stream, ending):
    text = ""
    while not text.endswith(ending):
        character = stream.read(1)
        assert character, text
        text += character
    return text


def addresses(state):
    resources = json.loads(state or "{}").get("resources", ())
    return sorted(
        ".".join(filter(None, (each.get("module"), each["type"], each["name"])))
        for each in resources
        if each["mode"] == "managed" and each["instances"]
    )


def chain():
    """network, then db, then app, each reading the one before."""
    return {
        "network/main.tf": thing("vpc", '"vpc-one"') + output("id", "terraform_data.vpc.output"),
        "db/main.tf": reads("network")
        + thing("db", "data.terraform_remote_state.network.outputs.id")
        + output("id", "terraform_data.db.output"),
        "app/main.tf": reads("db") + thing("app", "data.terraform_remote_state.db.outputs.id"),
    }
