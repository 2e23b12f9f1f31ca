import json

from tests.plan.plans import Root, change, changes_of, plan_of, summary

FORCES = " # forces replacement"  # which the engines forget after a number of dynamic type
CODE = """
variable "n" { type = number }
variable "hush" { sensitive = true }
resource "terraform_data" "created" {
  count = var.n - 1
  input = { name = "web", ports = [80, 443], script = "one\\ntwo\\n", policy = jsonencode({ Action = ["a"] }) }
}
resource "terraform_data" "deleted" {
  count = 2 - var.n
  input = "old"
}
resource "terraform_data" "updated" {
  input = { same = 1, size = var.n, script = "one\\n${var.n}\\n", policy = jsonencode({ Same = 1, Size = var.n }) }
}
resource "terraform_data" "replaced" {
  triggers_replace = var.n
}
resource "terraform_data" "secret" {
  triggers_replace = "${var.hush}${var.n}"
}
"""


def test_layout_is_the_engines_own(engine, tmp_path):
    root = Root(engine, tmp_path, CODE)
    root.apply("-var=n=1", "-var=hush=marzipan")
    file = root.plan_file("-var=n=2", "-var=hush=marzipan")
    printed = root.run("show", "-no-color", "saved").stdout.decode()
    report = json.loads(summary(file, "--config", tmp_path, "--layout", "--format", "json").stdout)
    rows = report["components"][0]["resources"]
    assert len(rows) == 5
    for row in rows:
        assert "\n".join(row["layout"][1:]).replace(FORCES, "") in printed.replace(FORCES, "")
    assert "~ size   = 1 -> 2" in summary(file, "--layout").stdout
    assert "<mark>          ~ size   = 1 -&gt; 2</mark>" in summary(file, "--layout", "--format", "html").stdout
    assert "--format text" in summary(file, "--layout", "--format", "markdown").stderr


def test_blocks_and_maps():
    before = {"id": "1", "disk": [{"size": 1, "kind": "a"}], "rule": [{"port": 1}], "labels": {"a": "x", "b": "y"}}
    after = before | {"disk": [{"size": 2, "kind": "a"}], "labels": {"a": "x", "db_password": "z"}}
    plan = plan_of(change("x.y", "create,delete", before, after, forces=[["disk", 0, "size"]]))
    assert changes_of(plan, values="all", laid_out=None).resources[0].layout == (
        "  # x.y must be replaced",
        '+/- resource "x" "y" {',
        '        id     = "1"',
        "      ~ labels = {",
        '          - "b"           = "y" -> null',
        '          + "db_password" = (sensitive value)',
        "            # (1 unchanged element hidden)",
        "        }",
        "",
        "      ~ disk {",
        "          ~ size = 1 -> 2 # forces replacement",
        "            # (1 unchanged attribute hidden)",
        "        }",
        "",
        "        # (1 unchanged block hidden)",
        "    }",
    )


def test_the_form_of_a_redacted_plan_is_read(tmp_path):
    """Terraform's `test -verbose` gives a plan in the form that HCP Terraform serves."""
    code = (
        'resource "terraform_data" "x" {\n  input = { size = 3, note = "porcupine", hush = sensitive("marzipan") }\n}\n'
    )
    root = Root("terraform", tmp_path, code)
    (tmp_path / "a.tftest.hcl").write_text('run "a" {\n  command = plan\n}\n')
    events = map(json.loads, root.run("test", "-verbose", "-json").stdout.splitlines())
    (rendered,) = [each["test_plan"] for each in events if each["type"] == "test_plan"]
    assert "plan_format_version" in rendered
    shown = summary("-", input=json.dumps(rendered | {"resource_drift": None})).stdout
    assert [line.strip() for line in shown.splitlines() if "input" in line] == [
        "+ input.hush = (sensitive)",
        "+ input.note = (hidden)",
        "+ input.size = 3",
    ]
