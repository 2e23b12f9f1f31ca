"""The pages over a real store, filled directly, for sizes and states that would be slow to reach through the engine."""

import random
import threading
import time
from contextlib import contextmanager
from itertools import count
from urllib.parse import urlsplit

import requests
from flask import Flask
from msgspec.structs import replace
from sqlalchemy import insert
from werkzeug.serving import make_server

from ghapp.demo.deployment import Deployment
from ghapp.lifecycle import states
from ghapp.lifecycle.pull import BRANCH, Advice, PullState, Row, Vertex
from ghapp.lifecycle.records import AuditEntry, Hold, LastApply, StateRecord
from ghapp.model.changes import HIDDEN, AttributeChange, Changes, Counts, ResourceChange
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull
from ghapp.model.report import ComponentReport
from ghapp.server import pages
from ghapp.server.jobs.journal import StoreJournal
from ghapp.server.settings import load_settings
from ghapp.server.startup import open_database
from ghapp.store.sql import tables
from ghapp.store.sql.database import Site
from ghapp.store.sql.migrations import migrate
from ghapp.store.sql.records import SqlStore

HEAD = "4f2a9c1" + "0" * 33
_serial = count(1)


class Pages:
    def __init__(self, hub, directory, **settings):
        deployment = Deployment(hub, directory, "acme", settings)
        hub.webhook_url = None
        self.hub, self.url = hub, deployment.url
        self.settings = load_settings(deployment.environment)
        self.settings.data_dir.mkdir()
        self.store = open_database(self.settings)
        migrate(self.store)
        self.app = Flask(__name__, static_folder=None)
        pages.register(self.app, self.settings, self.store)

    @contextmanager
    def serving(self):
        server = make_server("127.0.0.1", urlsplit(self.url).port, self.app, threaded=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield self
        finally:
            server.shutdown()
            thread.join()
            server.server_close()

    def repository(self, name=None, **options):
        return Shelf(self, self.hub.create_repository(name or f"acme/pages-{next(_serial)}", {"a": "b"}, **options))

    def authorize(self, client, login, path="/"):
        """Follows a sign-in as far as the address to which GitHub sends the browser back."""
        with requests.Session() as http:
            http.trust_env = False
            answer = http.post(client.get(path).location, {"login": login}, allow_redirects=False)
        return answer.headers["Location"].removeprefix(self.settings.public_url)

    def client(self, login):
        client = self.app.test_client()
        assert client.get(self.authorize(client, login)).status_code == 302
        return client


class Shelf:
    """Writes one repository's rows as a worker does."""

    def __init__(self, pages, remote, id=None):
        self.pages, self.remote = pages, remote
        self.site = Site(id or remote.id, remote.full_name, remote.installation.id)
        self.path = f"/repos/{remote.full_name}"
        self.url = pages.url + self.path
        self.store = SqlStore(pages.store, self.site.id)
        pages.store.note_site(self.site)

    def pull(self, number, *reports, records=None, state=None, **fields):
        """`fields` are the pull request's, and `state` has those of its state."""
        rows = {
            each.name: Row(name=each.name, path=each.name, state_id=each.name, state=state_of(each)) for each in reports
        }
        defaults = {
            "base": "main",
            "default_branch": "main",
            "head": HEAD,
            "title": f"Change {number}",
            "author": "author",
        }
        self.store.load(number)
        saved = PullState(pull=Pull(number=number, **defaults | fields), rows=rows, **state or {})
        self.store.save(saved, self.store.records() | (records or {}))

    def journal(self, number, *, values=(), lines=()):
        journal = StoreJournal(self.pages.settings, self.pages.store, self.site, number)
        for report in values:
            journal.values(report)
        for component, line in lines:
            journal.log(component, line)
        journal.flush()

    def branch(self, depends_on, *reports, notes=None):
        vertices = tuple(Vertex(name, name, name, tuple(above)) for name, above in depends_on.items())
        self.pull(BRANCH, *reports, state={"kind": "branch", "vertices": vertices, "advice": Advice(notes=notes or {})})

    def audit(self, entries):
        store, repository = self.pages.store, self.site.id
        rows = [
            {
                "repository": repository,
                "number": e.pull,
                "at": e.at,
                "sealed": store.seal(tables.audit, repository, e.pull, e),
            }
            for e in entries
        ]
        with store.engine.begin() as connection:
            connection.execute(insert(tables.audit), rows)


def state_of(report):
    if report.status == "applying":
        return states.Applying("lease", report)
    kinds = {
        "changes": states.Planned,
        "unchanged": states.Unchanged,
        "applied": states.Applied,
        "failed": states.PlanFailed,
    }
    return kinds[report.status](report, states.Basis("code", 0, HEAD, time.time() - 1500))


def held(name, number, stage="applied", **fields):
    return StateRecord(name=name, path=name, hold=Hold(pull=number, head=HEAD, base=HEAD, stage=stage), **fields)


def change(address, action="update", value="large", mark=None, **fields):
    before = None if action == "create" else '"small"'
    attributes = () if action == "delete" else (AttributeChange("size", before, f'"{value}"'),)
    defaults = {"attributes": attributes, "layout": (f"  # {action}",)}
    return ResourceChange(address, action, mark=mark or f"{address} {value}", **defaults | fields)


def plan(name, *resources, **fields):
    actions = [each.action for each in resources]
    both = actions.count("replace")
    counts = Counts(actions.count("create") + both, actions.count("update"), actions.count("delete") + both)
    defaults = {"status": "changes", "digest": "d", "timings": {"init": 0.4, "plan": 1.25}}
    return ComponentReport(
        name=name, path=name, changes=Changes(counts=counts, resources=resources), **defaults | fields
    )


def as_commented(report):
    """The same plan with its new values hidden."""
    resources = tuple(
        replace(each, layout=(), attributes=tuple(replace(attribute, after=HIDDEN) for attribute in each.attributes))
        for each in report.changes.resources
    )
    return replace(report, changes=replace(report.changes, resources=resources))


def large_plan(name, changes):
    actions = ("create",) * 6 + ("update",) * 2 + ("replace", "delete")

    def resource(index):
        attributes = tuple(AttributeChange(f"tags.key_{n}", f'"old-{index}"', f'"new-{index}-{n}"') for n in range(4))
        address = f'module.zone["zone-{index // 100}"].aws_route53_record.host["host-{index}"]'
        action = actions[index % len(actions)]
        return change(address, action, mark=f"{index:016x}", attributes=() if action == "delete" else attributes)

    return plan(name, *map(resource, range(changes)))


def estate(size):
    """A graph as a company has it: shared roots, then a network, a cluster, data and services in each environment."""
    chance = random.Random(size)
    graph = {"global/accounts": [], "global/dns": ["global/accounts"]}
    for env in ("prod-eu", "prod-us", "staging", "dev"):
        stores = [f"{env}/data/{name}" for name in ("orders", "cache", "events")]
        graph |= {f"{env}/network": ["global/accounts"], f"{env}/cluster": [f"{env}/network"]}
        graph |= {name: [f"{env}/network"] for name in stores}
        graph[f"{env}/ingress"] = [f"{env}/cluster", "global/dns"]
        for index in range(size // 4 - 9):
            above = [f"{env}/cluster", *chance.sample([*stores, f"{env}/ingress"], chance.choice((0, 1, 1, 2)))]
            graph[f"{env}/services/service-{index:02}"] = above
    graph = dict(list(graph.items())[:size])
    return graph | {f"tools/tool-{index}": [] for index in range(size - len(graph))}


def fill(shelf, components, audit_rows):
    """A repository with drift, holds, applies, open pull requests and an audit trail."""
    graph, now = estate(components), time.time()
    names = list(graph)
    reports = {name: plan(name, status="unchanged") for name in names}
    reports |= {name: plan(name, change("aws_instance.web")) for name in names[1::37]}
    reports |= {name: plan(name, status="failed") for name in names[20::90]}
    cause = (notice("stack.drift", cause="outside", drifted=["aws_instance.web"]),)
    shelf.branch(graph, *reports.values(), notes=dict.fromkeys(names[1::37], cause))
    last = {name: LastApply(pull=1, at=now - 9000 * (n + 1), whole=True) for n, name in enumerate(names)}
    applied = {name: StateRecord(name=name, path=name, last_apply=last[name]) for name in names}
    shelf.pull(1, phase="merged", state={"merge_taken": True}, records=applied)
    for number, name in enumerate(names[2::10], 2):
        holds = {name: held(name, number, last_apply=last[name])} if number % 5 == 2 else {}
        shelf.pull(number, large_plan(name, 10 * number), records=holds)
    events = ("began", "applied", "began", "failed", "refused", "unlocked")
    shelf.audit(
        AuditEntry(
            event=events[index % 6],
            at=now - 600 * (audit_rows - index),
            pull=1 + index // 6,
            component=names[index // 2 % len(names)],
            by="author",
            commit=HEAD,
            approvers=("reviewer",) if index % 6 < 4 else (),
            counts={"add": 2, "change": 1} if index % 6 == 1 else {},
            detail=f"Entry {index}: the plan has changed since it was approved." if index % 6 == 4 else None,
        )
        for index in range(audit_rows)
    )
