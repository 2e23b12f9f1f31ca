"""Plans for tests: written by hand in the engines' format, or made by a real engine."""

import json
import subprocess
from pathlib import Path

import msgspec
from click.testing import CliRunner

from ghapp.cli import main
from ghapp.model.changes import Term
from ghapp.model.report import ComponentReport, Report
from ghapp.plan.changes import summarise
from ghapp.plan.comparison.digest import Digester
from ghapp.plan.comparison.refinement import Comparable
from ghapp.plan.document import load
from ghapp.plan.redaction.redactor import Redactor
from ghapp.render import details, html, markdown, text
from ghapp.render import json as json_format
from tests.support import tools

CORPUS = Path(__file__).parent.parent / "plans"
FORMATS = ("text", "markdown", "json", "html")


def change(
    address, actions, before=None, after=None, *, unknown=None, sensitive=None, importing=None, forces=None, **rest
):
    body = {"actions": actions.split(","), "before": before, "after": after, "after_unknown": unknown or {}}
    body |= {"before_sensitive": sensitive or {}, "after_sensitive": sensitive or {}}
    body |= {"importing": importing} if importing else {}
    body |= {"replace_paths": forces} if forces else {}
    kind = address.partition("[")[0].split(".")[-2] if "type" not in rest else rest["type"]
    return {"address": address, "type": kind, "change": body, **rest}


def document(*changes, upstream=None, variables=None, **rest):
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": list(changes), **rest}
    if variables:
        plan["variables"] = {name: {"value": value} for name, value in variables.items()}
    if upstream:
        reader = {"address": "data.terraform_remote_state.up", "mode": "data", "type": "terraform_remote_state"}
        plan["prior_state"] = {"values": {"root_module": {"resources": [reader | {"values": {"outputs": upstream}}]}}}
    return plan


def plan_of(*changes, **rest):
    return load(json.dumps(document(*changes, **rest)).encode(), "plan.json")


def changes_of(plan, committed=None, values="private", key=None, **options):
    return summarise(plan, Redactor(plan, committed, values), key and Digester(plan, key, "/checkout"), **options)


def diff_of(before, after, committed=None, **more):
    """The lines shown for one update. Every value is shown, unless `committed` is given."""
    plan = plan_of(change("terraform_data.x", "update", before, after, **more))
    changes = changes_of(plan, committed, "all" if committed is None else "committed")
    return details.lines(changes.resources[0].attributes)


def report_of(changes, **fields):
    return Report(components=(ComponentReport(name="app", path="app", status="changes", changes=changes, **fields),))


def every_format(report):
    return "\n".join(module.render(report) for module in (markdown, text, html, json_format))


def summary(*arguments, input=None):
    return CliRunner().invoke(main, ["summary", *map(str, arguments)], input=input, catch_exceptions=False)


class Root:
    """A root module on disk, run by a real engine."""

    def __init__(self, engine, directory, code):
        self.program = tools.program(engine, "tofu" if engine == "opentofu" else "terraform")
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self.write(code)

    def write(self, code):
        self.code = code
        (self.directory / "main.tf").write_text(code)

    def run(self, *arguments, check=True):
        done = subprocess.run([self.program, *arguments], cwd=self.directory, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()
        return done

    def apply(self, *arguments, check=True):
        return self.run("apply", "-auto-approve", *arguments, check=check)

    def plan_file(self, *arguments):
        self.run("plan", "-out=saved", *arguments)
        (self.directory / "plan.json").write_bytes(self.run("show", "-json", "saved").stdout)
        return self.directory / "plan.json"

    def plan(self, *arguments):
        return load(self.plan_file(*arguments).read_bytes(), "plan.json")


def refines(approved, fresh, volatile=(), **options):
    """The approved plan's terms go through storage, as they do between a preview and its apply."""
    before, after = (Comparable(Digester(plan, b"key", "/checkout", volatile)) for plan in (approved, fresh))
    return after.refines(msgspec.json.decode(msgspec.json.encode(before.terms()), type=dict[str, Term]), **options)
