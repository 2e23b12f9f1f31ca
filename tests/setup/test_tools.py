"""The Tools topic of `planpost doctor`, with scripts that stand in for the tools."""

from types import SimpleNamespace

import pytest

from ghapp.engine.processes import sandbox
from ghapp.server.grants import Allowance
from ghapp.server.setup.tools import tools

pytestmark = pytest.mark.skipif(not sandbox.available(), reason="needs Landlock")


@pytest.fixture
def examine(tmp_path, monkeypatch):
    programs = tmp_path / "tools" / "bin"
    programs.mkdir(parents=True)
    monkeypatch.setenv("PATH", str(programs))

    def run(scripts, read=(), sandboxed=True):
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        grant = SimpleNamespace(plan=Allowance(read=tuple(map(str, (programs, *read)))), apply=Allowance())
        return list(tools(SimpleNamespace(sandbox=sandboxed, grants=(grant,))))

    return run


def test_tool_that_the_sandbox_breaks_is_named_with_the_grant_that_mends_it(examine, tmp_path):
    library = tmp_path / "elsewhere" / "library"
    library.parent.mkdir()
    library.write_text("")
    scripts = {"helm": f"/bin/cat {library}", "jq": "true"}
    broken, working = examine(scripts)
    assert (broken.level, working.level, working.text) == ("warning", "ok", "jq runs in the sandbox.")
    assert broken.text.startswith("helm is on PATH, and fails in the sandbox")
    assert str(library.parent) in broken.remedy
    assert [each.text for each in examine(scripts, [library.parent])] == ["jq, helm run in the sandbox."]


def test_nothing_is_fine_where_every_tool_fails(examine):
    assert [each.level for each in examine({"jq": "exit 1"})] == ["warning"]


def test_tools_get_a_home_and_none_of_the_apps_secrets(examine, monkeypatch):
    monkeypatch.setenv("PLANPOST_SECRET_KEY", "secret")
    assert [each.level for each in examine({"jq": 'test -z "$PLANPOST_SECRET_KEY" && : > "$HOME/cache"'})] == ["ok"]


@pytest.mark.parametrize(("scripts", "sandboxed"), [({}, True), ({"jq": "exit 1"}, False)])
def test_nothing_to_try(examine, scripts, sandboxed):
    assert [each.text for each in examine(scripts, sandboxed=sandboxed)] == ["None needs the sandbox."]
