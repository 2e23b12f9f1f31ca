"""Counts how many of the changed values in some plans a comment would hide.

python -m benchmarks.hidden [--values private] [--list] PLAN[=CODE]...

CODE is the directory of the root module that was planned. Without it, the plan stands alone.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ghapp.execute.plan_files.report import report_for
from ghapp.model.changes import HIDDEN, SENSITIVE, UNKNOWN, Changes
from ghapp.model.errors import PlanpostError

_NO_VALUES = (None, UNKNOWN, '"…"', "{…}", "[…]")


def changed_values(changes: Changes) -> Iterator[tuple[str, str]]:
    """Each old or new value that is known, and each changed line of a text, with where it stands."""
    rows = [(each.address, each.attributes) for each in changes.resources]
    for address, attributes in rows + [("output", each.attributes) for each in changes.outputs]:
        for each in attributes:
            values = [value for value in (each.before, each.after) if value not in _NO_VALUES]
            values += [line for line in each.lines if line[0] != " "]
            yield from ((f"{address} {each.path}", value) for value in values)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("plans", nargs="+")
    options.add_argument("--values", default="private")
    options.add_argument("--list", action="store_true", help="Name each value that is not shown.")
    chosen = options.parse_args()
    totals: Counter[str] = Counter()
    print("| Plan | Values | Hidden | Sensitive |\n|:--|--:|--:|--:|")
    for plan, _, code in (each.partition("=") for each in chosen.plans):
        try:
            report = report_for([plan], values=chosen.values, config=Path(code) if code else None, detailed=None)
        except PlanpostError as error:
            print(f"| {Path(plan).name} | {error} |")
            continue
        counts: Counter[str] = Counter()
        for where, value in (each for component in report.components for each in changed_values(component.changes)):
            kind = next((each for each in (HIDDEN, SENSITIVE) if each in value or each in where), "shown")
            counts[kind] += 1
            if chosen.list and kind != "shown":
                print(f"    {where} = {value}")
        print(_row(Path(plan).name, counts))
        totals += counts
    print(_row("All", totals))


def _row(name: str, counts: Counter[str]) -> str:
    shares = (f"{counts[kind]:,} ({counts[kind] / max(counts.total(), 1):.1%})" for kind in (HIDDEN, SENSITIVE))
    return f"| {name} | {counts.total():,} | {' | '.join(shares)} |"


if __name__ == "__main__":
    main()
