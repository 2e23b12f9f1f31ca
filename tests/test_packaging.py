"""What a user installs must work away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_demo_runs_from_a_wheel(tmp_path):
    source = tmp_path / "source"
    for name in ("ghapp", "templates"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    shipped = {
        path.relative_to(source).as_posix().replace("templates/", "ghapp/templates/", name == "templates")
        for name in ("ghapp", "templates")
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    [wheel] = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert shipped - set(archive.namelist()) == set()
        archive.extractall(tmp_path / "site")

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run("-c", "import ghapp.templates as t; print(t.__file__)").startswith(str(tmp_path / "site"))
    shown = run("-m", "ghapp", "demo")
    for text in ("create", "update", "replace", "delete", "approved by `reviewer`", "--allow terraform_data.orders"):
        assert text in shown


def test_requirements_pin_every_dependency_with_hashes_and_name_no_host():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    dependencies, groups = project["project"]["dependencies"], project["dependency-groups"]
    for name, wanted in {"app": dependencies, "dev": dependencies + groups["dev"], "action": groups["action"]}.items():
        text = (ROOT / "requirements" / f"{name}.txt").read_text()
        pinned = set(re.findall(r"^([\w.-]+)==.*\\\n +--hash=", text, re.MULTILINE))
        assert {re.match(r"[\w.-]+", each)[0] for each in wanted} <= pinned
        assert "://" not in text


def test_readme_has_the_workflow_that_is_tested_and_no_link_is_broken():
    assert "(examples/workflows/planpost.yml)" in (ROOT / "README.md").read_text()
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http|<)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
