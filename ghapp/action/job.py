"""One job of a workflow: its inputs, and the event that started it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ghapp.engine.processes.environment import inherited
from ghapp.github.api import Api, FixedToken
from ghapp.github.repository import Repository
from ghapp.github.teams import Teams
from ghapp.model.errors import PlanpostError

SHORTEST_SECRET = 32
# These run the default branch's workflow, so an environment that is restricted to that branch admits them.
_FROM_DEFAULT_BRANCH = ("issue_comment", "pull_request_target", "schedule", "workflow_dispatch")


@dataclass(frozen=True, kw_only=True)
class Job:
    environ: Mapping[str, str] = field(repr=False)
    token: str = field(repr=False)
    teams_token: str = field(repr=False)
    secret: str = field(repr=False)
    applies: bool
    event: str
    payload: dict[str, Any] = field(repr=False)

    def input(self, name: str) -> str:
        return self.environ.get(f"PLANPOST_INPUT_{name.upper()}", "").strip()

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.input(name).splitlines() if line.strip()]

    def github(self) -> Repository:
        return Repository(self.environ["GITHUB_API_URL"], FixedToken(self.token), self.repository, self._teams)

    @cached_property
    def _teams(self) -> Teams:
        api = Api(self.environ["GITHUB_API_URL"], FixedToken(self.teams_token or self.token))
        return Teams(api, self.repository.split("/")[0])

    @property
    def login(self) -> str:
        return self.input("login")

    @property
    def repository(self) -> str:
        return self.environ["GITHUB_REPOSITORY"]

    @property
    def repository_id(self) -> str:
        return self.environ["GITHUB_REPOSITORY_ID"]

    @property
    def directory(self) -> Path:
        """This step's own, which the runner empties after the job."""
        return Path(self.environ["PLANPOST_DIRECTORY"])

    @property
    def url(self) -> str:
        return f"{self.environ['GITHUB_SERVER_URL']}/{self.repository}/actions/runs/{self.environ['GITHUB_RUN_ID']}"

    @property
    def number(self) -> int | None:
        """The pull request that the event is about."""
        issue = self.payload.get("issue", {})
        subject = issue if "pull_request" in issue else self.payload.get("pull_request")
        return subject["number"] if subject else None

    @property
    def read_only(self) -> bool:
        """Whether GitHub withholds the secrets and a token that can write, as it does from forks and Dependabot."""
        if self.event not in ("pull_request", "pull_request_review"):
            return False
        pull = self.payload["pull_request"]
        fork = (pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"]
        return fork or self.environ.get("GITHUB_ACTOR") == "dependabot[bot]"

    @property
    def may_start_apply_job(self) -> bool:
        merged = self.event == "pull_request" and self.payload["pull_request"].get("merged", False)
        return not self.applies and not self.read_only and (merged or self.event in _FROM_DEFAULT_BRANCH)

    @property
    def rerun_by(self) -> str | None:
        again = not self.applies and self.environ.get("GITHUB_RUN_ATTEMPT", "1") != "1"
        return self.environ.get("GITHUB_TRIGGERING_ACTOR") if again else None

    @property
    def public(self) -> bool:
        """Some events, such as a schedule's, may not say."""
        private = self.payload.get("repository", {}).get("private")
        return self.github().is_public() if private is None else not private

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.token, self.teams_token, self.secret)))

    @property
    def engine_environment(self) -> dict[str, str]:
        kept = inherited(self.environ).items()
        return {name: value for name, value in kept if not any(secret in value for secret in self.secrets)}


def read_job(environ: Mapping[str, str], credentials: str) -> Job:
    """`credentials` is a line with the token and any token for teams, then the secret."""
    tokens, _, secret = credentials.partition("\n")
    token, _, teams_token = tokens.partition(" ")
    mode = environ.get("PLANPOST_INPUT_MODE", "").strip().lower()
    job = Job(
        environ=environ,
        token=token.strip(),
        teams_token=teams_token.strip(),
        secret=secret.strip(),
        applies=mode == "apply",
        event=environ["GITHUB_EVENT_NAME"],
        payload=json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes()),
    )
    if mode not in ("plan", "apply"):
        raise PlanpostError(f"The input `mode` is {mode!r}. It must be plan or apply.")
    if not job.token:
        raise PlanpostError("The input `token` is empty. Leave it out to use the workflow's own token.")
    if job.secret and len(job.secret) < SHORTEST_SECRET:
        raise PlanpostError(
            f"The input `secret` must have at least {SHORTEST_SECRET} characters. Make one with: openssl rand -hex 32"
        )
    if job.applies and job.input("plans"):
        raise PlanpostError("The input `plans` only summarises. It cannot be used with `mode: apply`.")
    if job.applies and not job.secret:
        raise PlanpostError("`mode: apply` needs the input `secret`, with the same value as in the plan job.")
    return job
