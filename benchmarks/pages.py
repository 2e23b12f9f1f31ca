"""Times the run page and the repository page, small and large, against an empty Flask route.

Requests go through Flask's test client, signed in, to a real SQLite store. `first` is the first view after the records
have changed, which has to open them; `again` is any later view.
"""

import logging
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

from sqlalchemy import update

from ghapp.demo.standin import StandIn
from ghapp.server.pages import routes
from ghapp.store.sql import tables
from tests.pages.site import Pages, as_commented, fill, large_plan

RUN = 1000


def milliseconds(client, path, rounds, prepare=lambda: None):
    taken = []
    for _ in range(rounds):
        prepare()
        began = time.perf_counter()
        answer = client.get(path)
        taken.append((time.perf_counter() - began) * 1000)
        assert answer.status_code == 200, path
    return median(taken)


def cases(pages):
    for changes, components, audit_rows in ((10, 3, 10), (30_000, 200, 10_000)):
        shelf = pages.repository()
        report = large_plan("dns", changes)
        shelf.pull(RUN, as_commented(report))
        shelf.journal(RUN, values=[report])
        for start in range(0, changes, 100):
            shelf.journal(RUN, lines=[("dns", each.address) for each in report.changes.resources[start : start + 100]])
        run = f"{shelf.path}/pull/{RUN}"
        yield f"run, {changes:,} changes", run
        yield "  filtered", f"{run}?action=replace&address=zone-0"
        yield "  log", f"{run}/log"

        shelf = pages.repository()
        fill(shelf, components, audit_rows)
        yield f"repository, {components} components", shelf.path
        yield "  dependencies", f"{shelf.path}/graph"
        yield f"  audit trail, {audit_rows:,} rows", f"{shelf.path}/audit"


def main():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with TemporaryDirectory() as directory, StandIn(Path(directory, "github")) as hub:
        pages = Pages(hub, Path(directory, "server"))
        pages.app.get("/empty")(lambda: "")
        client = pages.client("reviewer")

        def change_records():
            pages.store.write(update(tables.pulls).values(revision=uuid4().hex))
            routes.pictures.cache_clear()

        empty = milliseconds(client, "/empty", 500)
        print(f"Empty Flask route: {empty:.2f} ms\n")
        print("| Page | Size | First | Again | Again / empty route |\n|---|--:|--:|--:|--:|")
        for name, path in cases(pages):
            size = len(client.get(path).data) / 1000
            first, again = milliseconds(client, path, 5, change_records), milliseconds(client, path, 21)
            print(f"| {name} | {size:,.0f} kB | {first:.1f} ms | {again:.1f} ms | {again / empty:.0f}× |")


if __name__ == "__main__":
    main()
