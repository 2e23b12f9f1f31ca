"""A repository on the stand-in, with real states, and a door through which Planpost hears of it."""

import json
import subprocess
import time
from itertools import count

from ghapp.demo.deployment import Deployment
from ghapp.github.publisher import MARKER

APPLYING = "engine: opentofu\napply: {approvals: 1}\n"
_serial = count(1)


def data(name, value="v1", *extra):
    return f'resource "terraform_data" "{name}" {{\n  input = {json.dumps(value)}\n' + "\n".join([*extra, "}\n"])


def config(**keys):
    return json.dumps({"engine": "opentofu", "apply": {}} | keys)


def requiring(provider):
    source = f"registry.terraform.io/hashicorp/{provider}"
    return f'terraform {{\n  required_providers {{\n    {provider} = {{ source = "{source}" }}\n  }}\n}}\n'


def provisioner(command):
    return f'  provisioner "local-exec" {{\n    command = {json.dumps(command)}\n  }}'


PROTECTED = "  lifecycle {\n    prevent_destroy = true\n  }"


def app_door(hub, directory, **settings):
    """Plans may read what lies under `directory / "shared"`, and applies may write there."""
    shared = directory / "shared"
    shared.mkdir(parents=True, exist_ok=True)
    grants = [{"plan": {"read": [str(shared)]}, "apply": {"write": [str(shared)]}}, *settings.pop("grants", [])]
    door = Deployment(
        hub, directory / "server", "acme", {"GRANTS": json.dumps(grants), "LOCK_WAIT_SECONDS": "4", **settings}
    )
    door.shared, door.watches = shared, True
    return door


class World:
    """A door has `hub`, `shared` (a directory that its engines can reach) and `settle()`.

    One that `watches` hears of reviews and pushes to the base; another needs an event on the pull request itself.
    """

    def __init__(self, door):
        self.door, self.hub = door, door.hub
        self.name = f"infra-{next(_serial)}"
        self.states = door.shared / self.name
        self.states.mkdir()
        self.repo = None

    def backend(self, name):
        return f'terraform {{\n  backend "local" {{\n    path = "{self.states}/{name}.tfstate"\n  }}\n}}\n'

    def reads(self, name):
        config = f'{{ path = "{self.states}/{name}.tfstate" }}'
        return f'data "terraform_remote_state" "{name}" {{\n  backend = "local"\n  config = {config}\n}}\n'

    def root(self, name, *blocks):
        return {f"{name}/backend.tf": self.backend(name), f"{name}/main.tf": "".join(blocks)}

    def start(self, *roots, config=APPLYING, files=None, engine="tofu", owner="acme"):
        """Creates the repository, and applies these roots as a team would have before it installed Planpost."""
        tree = {path: text for root in roots for path, text in root.items()} | (files or {})
        if roots:
            self.apply_by_hand(*roots, files=tree, engine=engine)
        tree |= {"README.md": "Infrastructure\n"} | ({} if config is None else {"planpost.yml": config})
        self.repo = self.hub.create_repository(f"{owner}/{self.name}", tree)
        return self.repo

    def apply_by_hand(self, *roots, files=None, engine="tofu"):
        checkout = self.states / "start"
        for path, text in ({path: text for root in roots for path, text in root.items()} | (files or {})).items():
            (checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout / path).write_text(text)
        for root in roots:
            directory = (checkout / next(iter(root))).parent
            for arguments in (["init"], ["apply", "-auto-approve"]):
                done = subprocess.run([engine, *arguments, "-no-color"], cwd=directory, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr

    def settle(self):
        self.door.settle()

    def open(self, files, **options):
        pull = self.repo.open_pull(options.pop("branch", f"change-{next(_serial)}"), files, **options)
        self.settle()
        return pull

    def approved(self, files, **options):
        pull = self.open(files, **options)
        pull.approve()
        return pull

    def push(self, pull, files):
        pull.commit(files)
        self.settle()

    def merge(self, pull, *arguments, **options):
        pull.merge(*arguments, **options)
        self.settle()

    def say(self, pull, text, user="author"):
        """Comments, and gives what was answered."""
        before = len(replies(pull))
        pull.comment(user, text)
        self.settle()
        return "\n".join(replies(pull)[before:])

    def check_drift(self, **keys):
        """One round over every component. `keys` are those of the repository's planpost.yml."""
        if not self.door.watches:
            self.door.schedule(self.repo)
            return
        for every in ("1s", "1h"):
            time.sleep(1 if every == "1s" else 0)
            self.repo.commit("main", {"planpost.yml": config(**keys | {"drift": {"every": every}})})
            self.settle()

    def state(self, name):
        path = self.states / f"{name}.tfstate"
        return json.loads(path.read_text() or "{}") if path.exists() else {}

    def values(self, name):
        """Each terraform_data resource's input, by its name."""
        return {
            resource["name"]: (instance["attributes"]["input"] or {}).get("value")
            for resource in self.state(name).get("resources", [])
            if resource["type"] == "terraform_data"
            for instance in resource["instances"]
        }

    def real_file(self, name):
        """A resource that can drift: `states / name` is its real object."""
        body = f'  filename = "{self.states}/{name}"\n  content = "steady"\n'
        return requiring("local") + f'resource "local_file" "{name}" {{\n{body}}}\n'

    def noting(self, word):
        """A provisioner that leaves a trace each time that it runs."""
        return provisioner(f"echo {word} >> {self.states}/trace")

    def trace(self):
        path = self.states / "trace"
        return path.read_text().split() if path.exists() else []

    def pausing(self):
        """A provisioner that leaves the trace `began`, then waits for `resume()`."""
        wait = f"for i in $(seq 1200); do [ -e {self.states}/resume ] && break; sleep 0.1; done"
        return provisioner(f"echo began >> {self.states}/trace; {wait}")

    def resume(self):
        (self.states / "resume").touch()


def summaries(pull):
    return [comment for comment in pull.bot_comments if comment.body.startswith(MARKER)]


def summary(pull):
    [comment] = summaries(pull)
    return comment.body


def replies(pull):
    return [comment.body for comment in pull.bot_comments if not comment.body.startswith(MARKER)]


def conclusion(pull, name, commit=None):
    """Of the App's check run, or of the Action's commit status."""
    commit, name = commit or pull.head, f"planpost/{name}"
    if status := pull.repository.statuses.get(commit, {}).get(name):
        waiting = None if status.description in ("Planning", "Applying") else "action_required"
        return {"pending": waiting, "error": "cancelled"}.get(status.state, status.state)
    check = pull.repository.check(commit, name)
    return check and check.conclusion
