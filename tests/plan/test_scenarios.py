import json
import re

from tests.plan.plans import Root, summary

HELM = """
resource "terraform_data" "release" {
  input = <<-YAML
    image:
      tag: TAG
    args:
    - --verbose
    - --port=80
    hosts:
    - name: shop
    - name: admin
  YAML
}
"""


def test_yaml_list_is_not_shown_as_removed(engine, tmp_path):
    root = Root(engine, tmp_path / "head", HELM.replace("TAG", "v1"))
    base = Root(engine, tmp_path / "base", root.code)
    root.apply()
    for edit, marked in {
        "v2": ["! input.image.tag = v1 → v2"],
        "v1 # pinned": ["-       tag: v1", "+       tag: v1 # pinned"],
    }.items():
        root.write(HELM.replace("TAG", edit))
        comment = summary(root.plan_file(), "--base-config", base.directory, "--format", "markdown").stdout
        assert [line for line in comment.splitlines() if line.startswith(("-", "+", "!"))] == marked


HUGE = """
resource "terraform_data" "NAME" {
  for_each = toset([for i in range(SIZE) : "größe-日本語-🚀-${i}"])
}
"""


def test_huge_plan_fits_and_keeps_deletes(engine, tmp_path):
    root = Root(engine, tmp_path, HUGE.replace("NAME", "old").replace("SIZE", "3"))
    root.apply()
    # Runs of ten are too short to fold, so rows have to be left out.
    root.write("".join(HUGE.replace("NAME", f"new{block}").replace("SIZE", "10") for block in range(500)))
    file = root.plan_file()
    comment = summary(file, "--format", "markdown").stdout
    assert 40_000 < len(comment.encode()) <= 65_000
    assert comment.startswith("### Plan: 5,000 to create, 3 to delete\n")
    for index in range(3):
        assert f'**delete** | `terraform_data.old["größe-日本語-🚀-{index}"]`' in comment.partition("<details>")[0]
    left_out = int(re.search(r"Not listed: ([\d,]+) to create\.", comment)[1].replace(",", ""))
    assert left_out + comment.count("create | `") == 5000
    assert "`--format html` shows all of it" in comment
    assert summary(file, "--format", "html").stdout.count("<tr data-action=") == 5003
    assert len(json.loads(summary(file, "--format", "json").stdout)["components"][0]["resources"]) == 5003
