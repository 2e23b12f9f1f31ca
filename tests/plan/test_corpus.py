import html
import json
import shutil

import cmarkgfm
import msgspec
import pytest

from ghapp.execute.plan_files.report import report_for
from ghapp.model.report import Report
from tests.plan.plans import CORPUS, FORMATS, summary

CASES = sorted(path.parent.name for path in CORPUS.glob("*/expected.json"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Outside this repository, whose files would otherwise be listed for every case."""
    return shutil.copytree(CORPUS, tmp_path_factory.mktemp("corpus") / "plans")


def run(case, format, *options):
    base = ["--base-config", case / "before"] if (case / "before").exists() else []
    arguments = [case / "plan.json", "--config", case / "after", *base, "--format", format, "--detailed-exitcode"]
    return summary(*arguments, *options), json.loads((case / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_json_matches(corpus, name):
    result, expected = run(corpus / name, "json")
    (component,) = json.loads(result.stdout)["components"]
    component["resources"] = [{key: each[key] for key in ("address", "action")} for each in component["resources"]]
    fields = ("add", "change", "destroy", "import", "forget", "no_changes", "resources", "protected")
    assert {field: component[field] for field in fields} == {field: expected[field] for field in fields}
    assert result.exit_code == expected["exit_code"]
    assert component["status"] == {0: "unchanged", 1: "failed", 2: "changes"}[expected["exit_code"]]
    assert [each["address"] for each in component["protections"] if each.get("in_force")] == expected["blocked"]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
@pytest.mark.parametrize("name", CASES)
def test_every_resource_has_its_row(corpus, name, format):
    result, expected = run(corpus / name, format)
    if format == "text":
        rows = result.stdout.splitlines()
    else:
        page = cmarkgfm.github_flavored_markdown_to_html(result.stdout) if format == "markdown" else result.stdout
        rows = [html.unescape(row.partition("</tr>")[0]) for row in page.split("<tr")[1:]]
    for resource in expected["resources"]:
        address = resource["address"].removeprefix("module.main.")
        (row,) = [row for row in rows if address in row and resource["action"] in row and "would be" not in row]
        assert ("protected" in row) == (resource["address"] in expected["protected"])
    assert result.exit_code == expected["exit_code"]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("sensitive")])
@pytest.mark.parametrize("values", ["committed", "all"])
def test_secrets_are_in_no_format(corpus, name, values):
    for format in FORMATS:
        result, expected = run(corpus / name, format, "--values", values)
        bare = summary(corpus / name / "plan.json", "--format", format, "--values", values)
        assert expected["never_shown"]
        assert not [secret for secret in expected["never_shown"] if secret in result.output + bare.output]


def test_reports_survive_storage():
    report = report_for([str(CORPUS)])
    assert [component.name for component in report.components] == CASES
    assert msgspec.json.decode(msgspec.json.encode(report), type=Report) == report
