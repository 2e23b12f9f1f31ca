"""The real action.yml and the example workflow under act. act reaches out unless it is in a network namespace."""

import json
import os
import shutil
import socket
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import yaml

from tests.support import tools
from tests.support.action import EXAMPLE, ROOT, SECRET, WORKFLOW, ActionDoor

REQUIREMENTS = ROOT / "requirements" / "action.txt"

# GitHub's and the cloud's own actions cannot be downloaded here, nor would they have anything to talk to.
STAND_INS = {
    "actions/cache": "true",
    "aws-actions/configure-aws-credentials": 'echo "TF_VAR_role=${{ inputs.role-to-assume }}" >> "$GITHUB_ENV"',
    "actions/upload-artifact": 'cp -r "${{ inputs.path }}" "$ARTIFACTS/${{ inputs.name }}"',
}


def wheelhouse():
    """The Action's pinned wheels, downloaded on first use."""
    target = tools.HOME / f"wheels-{sha256(REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()[:12]}"
    if not target.exists():
        partial = target.with_suffix(f".{os.getpid()}")
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--require-hashes", "-r", REQUIREMENTS]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, "--dest", partial], check=True)
        shutil.move(partial, target)
    return target


def in_namespace(*command):
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.support.loopback", *map(str, command)],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


def published(directory):
    """What a runner downloads for `uses:`, as far as action.yml reads it."""
    for name in ("ghapp", "templates", "requirements", "enterprise-server"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "action.yml", directory)
    return directory


class ActDoor(ActionDoor):
    def __init__(self, hub, directory):
        assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
        super().__init__(hub, directory)
        self.artifacts = directory / "artifacts"
        self.artifacts.mkdir()
        self.logs = []
        self._actions = {"OWNER/planpost": published(directory / "planpost")}
        for name, script in STAND_INS.items():
            self._actions[name] = directory / "actions" / name
            self._actions[name].mkdir(parents=True)
            inputs = {key: {"description": key} for key in ("name", "path", "role-to-assume")}
            runs = {"using": "composite", "steps": [{"shell": "bash", "run": script}]}
            (self._actions[name] / "action.yml").write_text(
                yaml.safe_dump({"name": name, "inputs": inputs, "runs": runs})
            )
        self._workspace = directory / "workspace"
        self._workspace.mkdir()
        # act does not know `queue`, and runs one workflow at a time anyway.
        self.file = directory / "planpost.yml"
        self.file.write_text("".join(line for line in EXAMPLE.open() if line.strip() != "queue: max"))

    def workflow(self, event, payload):
        repository = self.hub.repositories[payload["repository"]["full_name"]]
        (self.directory / "event.json").write_text(json.dumps(payload))
        token = self.hub.actions_token(repository, permissions=WORKFLOW["permissions"])
        runner = {
            "GITHUB_API_URL": self.hub.api_url,
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_REPOSITORY": repository.full_name,
            "GITHUB_REPOSITORY_ID": repository.id,
            "ARTIFACTS": self.artifacts,
        }
        command = [
            *(tools.program("act"), event, "--eventpath", self.directory / "event.json", "--workflows", self.file),
            *("--platform", "ubuntu-latest=-self-hosted", "--platform", "self-hosted=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *("--container-daemon-socket", "-", "--github-instance", "127.0.0.1"),
            *("--secret", f"GITHUB_TOKEN={token}", "--secret", f"PLANPOST_SECRET={SECRET}"),
            *("--var", "PLAN_ROLE=planner", "--var", "APPLY_ROLE=applier"),
            *(f"--env={name}={value}" for name, value in runner.items()),
            *(f"--local-repository={used}={path}" for used, path in self._used()),
        ]
        done = subprocess.run(command, cwd=self._workspace, env=self._environment(), capture_output=True, text=True)
        self.logs.append(done.stdout + done.stderr)
        print(self.logs[-1])
        self.runs.append(done.returncode)

    def _used(self):
        for path in (self.file, ROOT / "action.yml", ROOT / "enterprise-server" / "action.yml"):
            for words in map(str.split, path.read_text().splitlines()):
                if "uses:" in words:
                    used = words[words.index("uses:") + 1].replace("/enterprise-server", "")
                    yield used, self._actions[used.partition("@")[0]]

    def _environment(self):
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        return kept | {
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{self.directory}/no-docker.sock",
            "HOME": str(self.directory / "home"),
            "XDG_CACHE_HOME": str(self.directory / "home" / ".cache"),
            "XDG_CONFIG_HOME": str(self.directory / "home" / ".config"),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), kept["PATH"]]),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(wheelhouse()),
        }
