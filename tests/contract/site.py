"""A repository, reached through HTTP alone, so that the same tests can run against the stand-in and GitHub."""

import os
import subprocess
import time
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import jwt
import requests

PATIENCE_SECONDS = 60


def eventually(ask):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := ask()):
        assert time.monotonic() < deadline, "GitHub never showed it"
        time.sleep(0.3)
    return found


@dataclass
class Site:
    api_url: str
    name: str
    app_id: str
    private_key: str
    user_token: str  # of a person who administers the repository
    directory: Path
    token: str = ""  # the App's
    pause: float = 0  # before each write

    def __post_init__(self):
        self.token = self.mint()
        self.repository = eventually(lambda: self.call("GET", "")).json()
        self.branch = self.repository["default_branch"]
        self.directory.mkdir(exist_ok=True)
        self.git("init", "--quiet")

    def call(self, method, path, body=None, token=None, **query):
        """A path that is empty or has no leading slash is inside the repository."""
        time.sleep(0 if method == "GET" else self.pause)
        url = self.api_url + (path if path.startswith("/") else f"/repos/{self.name}/{path}".rstrip("/"))
        headers = {"Authorization": f"Bearer {token or self.token}", "X-GitHub-Api-Version": "2022-11-28"}
        url = path if "://" in path else url
        return requests.request(
            method, url, params=query, json=body, headers=headers, allow_redirects=False, timeout=30
        )

    def json(self, *arguments, **keywords):
        answer = self.call(*arguments, **keywords)
        assert answer.status_code < 300, answer.text
        return answer.json()

    def graphql(self, query, token=None, **variables):
        url = self.api_url.removesuffix("/v3") + "/graphql"
        return self.json("POST", url, {"query": query, "variables": variables}, token)

    def of_pull(self, pull, fields):
        owner, name = self.name.split("/")
        selection = (
            f'repository(owner: "{owner}", name: "{name}") {{ pullRequest(number: {pull["number"]}) {{ {fields} }} }}'
        )
        return self.graphql(f"query {{ {selection} }}")["data"]["repository"]["pullRequest"]

    def jwt(self):
        now = int(time.time())
        return jwt.encode({"iat": now - 60, "exp": now + 540, "iss": self.app_id}, self.private_key, "RS256")

    def mint(self, **scope):
        installation = self.json("GET", "installation", token=self.jwt())["id"]
        return self.json("POST", f"/app/installations/{installation}/access_tokens", scope, self.jwt())["token"]

    def git(self, *arguments, check=True):
        basic = b64encode(f"x-access-token:{self.token}".encode()).decode()
        environment = {
            **os.environ,
            **{
                f"GIT_{role}_{key}": "contract@example.com"
                for role in ("AUTHOR", "COMMITTER")
                for key in ("NAME", "EMAIL")
            },
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraheader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
        }
        done = subprocess.run(["git", *arguments], cwd=self.directory, env=environment, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return (done.stderr if done.returncode else done.stdout).strip()

    def fetch(self, what, check=True):
        return self.git("fetch", "--quiet", self.repository["clone_url"], what, check=check)

    def push(self, branch, start):
        """One new commit, which adds a file."""
        self.fetch(start)
        self.git("checkout", "--quiet", "--detach", "FETCH_HEAD")
        (self.directory / uuid4().hex).write_text("Anything\n")
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", f"Add a file {uuid4()}")
        self.git("push", "--quiet", self.repository["clone_url"], f"HEAD:refs/heads/{branch}")
        return self.git("rev-parse", "HEAD")

    def open_pull(self, commits=1):
        branch = f"contract-{uuid4().hex[:8]}"
        for number in range(commits):
            self.push(branch, branch if number else self.branch)
        return self.json("POST", "pulls", {"title": branch, "head": branch, "base": self.branch})

    def merge(self, pull, **options):
        return self.call("PUT", f"pulls/{pull['number']}/merge", options)

    @contextmanager
    def ruleset(self, *rules):
        conditions = {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": []}}
        body = {"name": uuid4().hex, "enforcement": "active", "conditions": conditions, "rules": rules}
        made = self.json("POST", "rulesets", body, self.user_token)
        try:
            yield eventually(lambda: self.json("GET", f"rules/branches/{self.branch}"))
        finally:
            self.call("DELETE", f"rulesets/{made['id']}", token=self.user_token)
