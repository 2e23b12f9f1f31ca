"""The Action behind the stand-in: in this process, as the example workflow would run it."""

import io
import json
import logging
import os
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Event

import yaml

from ghapp.action.job import read_job
from ghapp.action.step import run

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "workflows" / "planpost.yml"
WORKFLOW = yaml.safe_load(EXAMPLE.read_text())
TRIGGERS = WORKFLOW[True]  # YAML reads `on` as a boolean
DEFAULTS = {name: spec["default"] for name, spec in yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].items()}
SECRET = "a secret of the workflow, 0123456789abcdef"

_serial = count(1)


def triggered(delivery):
    """The event under which the example workflow runs for this delivery, if it does."""
    names = ("pull_request", "pull_request_target") if delivery.event == "pull_request" else (delivery.event,)
    for name in names:
        if name in TRIGGERS and delivery.action in (TRIGGERS[name] or {}).get("types", [delivery.action]):
            return name
    return None


def plan_json(name, actions=("create",)):
    before, after = ({}, None) if "delete" in actions else (None, {})
    change = {"actions": actions, "before": before, "after": after}
    resource = {"address": f"terraform_data.{name}", "mode": "managed", "type": "terraform_data", "name": name}
    return json.dumps(
        {"format_version": "1.2", "planned_values": {}, "resource_changes": [resource | {"change": change}]}
    )


@dataclass
class Ran:
    mode: str
    code: int
    outputs: dict
    summary: str
    log: str
    directory: Path


class ActionDoor:
    """`settle()` runs the plan job, and the apply job if that asks for it, for each delivery in turn."""

    watches = False

    def __init__(self, hub, directory):
        self.hub, self.directory = hub, directory
        self.shared = directory / "shared"
        self.shared.mkdir(parents=True, exist_ok=True)
        self.arrived = []
        self.reset()
        # Deliveries are held, released and dropped as for the App, and those that get through start a run.
        hub.webhook_url = hub.url
        hub.deliveries.send = self.arrived.append

    def reset(self):
        self.secret, self.environ, self.runs = SECRET, {}, []
        self.arrived.clear()

    def settle(self):
        for event, payload in self.events():
            self.workflow(event, payload)

    def events(self):
        self.hub.deliveries.flush()
        while self.arrived:
            delivery = self.arrived.pop(0)
            if event := triggered(delivery):
                yield event, delivery.payload

    def workflow(self, event, payload):
        planned = self.job(event, payload)
        if planned.code == 0 and planned.outputs["apply-needed"] == "true":
            self.job(event, payload, mode="apply")

    def schedule(self, repository):
        self.workflow("schedule", {"repository": {"full_name": repository.full_name}})

    def job(self, event, payload, stop=None, permissions=WORKFLOW["permissions"], **inputs):
        repository = self.hub.repositories[payload["repository"]["full_name"]]
        directory = self.directory / "runs" / str(next(_serial))
        directory.mkdir(parents=True)
        (directory / "event.json").write_text(json.dumps(payload))
        files = {"GITHUB_OUTPUT": directory / "output", "GITHUB_STEP_SUMMARY": directory / "summary"}
        for path in files.values():
            path.touch()
        actor = payload.get("sender", {}).get("login", "admin")
        source = payload.get("pull_request", {}).get("head", {}).get("repo") or {"id": repository.id}
        restricted = event in ("pull_request", "pull_request_review") and (
            source["id"] != repository.id or actor == "dependabot[bot]"
        )
        token = self.hub.actions_token(repository, read_only=restricted, permissions=permissions)
        variables = {
            **os.environ,
            **{name: str(path) for name, path in files.items()},
            **{f"PLANPOST_INPUT_{name.upper()}": value for name, value in (DEFAULTS | inputs).items()},
            "GITHUB_API_URL": self.hub.api_url,
            "GITHUB_SERVER_URL": self.hub.url,
            "GITHUB_REPOSITORY": repository.full_name,
            "GITHUB_REPOSITORY_ID": str(repository.id),
            "GITHUB_RUN_ID": directory.name,
            "GITHUB_ACTOR": actor,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(directory / "event.json"),
            "GITHUB_TOKEN": token,
            "PLANPOST_DIRECTORY": str(directory),
            **self.environ,
        }
        job = read_job(
            variables, token if restricted else f"{token} {self.hub.members_token(repository)}\n{self.secret}"
        )
        code, log = _logged(lambda: run(job, stop or Event()))
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        mode = inputs.get("mode", "plan")
        self.runs.append(Ran(mode, code, outputs, files["GITHUB_STEP_SUMMARY"].read_text(), log, directory))
        assert "Traceback" not in log, log
        return self.runs[-1]


def _logged(action):
    log, logger = io.StringIO(), logging.getLogger("ghapp")
    handler, level = logging.StreamHandler(log), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(log):
            return action(), log.getvalue()
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
