"""Ordinary code, whose plans are never quite the same twice, can be approved and applied."""

import json
import time
from itertools import count

import pytest
from werkzeug import Response

from tests.execute.servers import serving
from tests.execute.stacks import runs, thing
from tests.plan.plans import Root, summary
from tests.support import tools
from tests.values.doors import Door, comment
from tests.values.planting import providers


@pytest.fixture
def door(tmp_path, engine, monkeypatch):
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(tools.cli_config(tmp_path, "external", "http", "local", "null")))
    return Door(tmp_path, engine)


CHECK = """
check "health" {
  data "http" "site" {
    url = "URL"
  }
  assert {
    condition     = jsondecode(data.http.site.response_body).healthy
    error_message = "The site says ${jsondecode(data.http.site.response_body).nonce}, and is not healthy."
  }
}
"""


def test_check_block_can_be_applied(door, engine, tmp_path):
    answers = (json.dumps({"healthy": False, "nonce": f"sesame{number}"}) for number in count(1000))
    with serving(lambda request: Response(next(answers), content_type="application/json")) as url:
        code = providers("http") + CHECK.replace("URL", url) + thing("x")
        door.push(code)
        preview = door.plan()
        assert door.apply(preview).status == "applied"
        afterwards = door.plan()
        root = Root(engine, tmp_path / "elsewhere", code)
        root.run("init")
        summarised = summary(root.plan_file(), "--format", "markdown").stdout
    assert afterwards.status == "unchanged"
    for shown in (comment(preview), comment(afterwards), summarised):
        assert "**1 check fails.**" in shown
        assert shown.count("`check.health`: The site says (hidden), and is not healthy.") == 1
        assert "Read during apply" not in shown


# Shaped like the public Lambda module: the zip's time if it is there, and otherwise the present one.
PREPARE = """
import json, os, time
built = "builds/package.zip"
print(json.dumps({"filename": built, "timestamp": str(os.stat(built).st_mtime_ns if os.path.exists(built) else time.time_ns())}))
"""  # noqa: E501
PACKAGED = """
data "external" "archive_prepare" {
  program = ["python3", "${path.module}/prepare.py"]
}
resource "null_resource" "archive" {
  triggers = {
    filename  = data.external.archive_prepare.result.filename
    timestamp = data.external.archive_prepare.result.timestamp
  }
  provisioner "local-exec" {
    command = "mkdir -p builds && touch ${self.triggers.filename}"
  }
}
resource "terraform_data" "every_time" {
  triggers_replace = plantimestamp()
}
"""


@pytest.mark.parametrize("engine", ["opentofu"])
def test_packaged_lambda_can_be_applied(door):
    door.push(providers("external", "null") + PACKAGED, **{"app/prepare.py": PREPARE})
    for action in ("create", "replace"):
        preview = door.plan()
        assert [each.action for each in preview.changes.resources] == [action, action]
        time.sleep(1)
        assert door.apply(preview).status == "applied"


@pytest.mark.parametrize("engine", ["terraform"])
def test_checkout_path_is_named_as_the_cause(door):
    extra = 'triggers_replace = { script = abspath("${path.module}/run.sh"), here = path.cwd }\n' + runs("true")
    door.push(thing("x", extra=extra))
    assert door.apply(door.plan()).status == "applied"
    preview = door.plan()
    shown = comment(preview)
    assert "the checkout's own path is in `triggers_replace.here` and `triggers_replace.script`" in shown
    assert "Use a path from `path.module` instead." in shown
    assert door.apply(preview).status == "applied"


def test_the_terminal_names_the_cause_before_it_asks_again(stack):
    program = json.dumps(["python3", "-c", "import json, time; print(json.dumps({'n': str(time.time())}))"])
    counter = f'data "external" "counter" {{\n  program = {program}\n}}\n'
    repo = stack({"app/main.tf": providers("external") + counter + thing("x", "data.external.counter.result.n")})
    refused = repo.run("apply", answers="yes\nno\n", code=1)
    for said in (refused.err, refused.out):
        assert "It differs on every plan" in said
        assert "terraform_data.x.input" in said
    assert repo.state("app") == []
