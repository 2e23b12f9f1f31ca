"""Roots that read each other's state in a cycle."""

from tests.execute.stacks import output, reads, thing

PLAIN = thing("x") + output("out", '"x"')
CYCLE = {
    f"{name}/main.tf": PLAIN + reads(other) + thing("y", f"data.terraform_remote_state.{other}.outputs.out")
    for name, other in ("ab", "bc", "ca")
}


def test_cycle_that_was_never_applied_is_named(stack):
    result = stack(CYCLE).json("plan", "--all", code=1)
    [failed] = (name for name, status in result.statuses.items() if status == "failed")
    assert "in a cycle" in result.said(failed)


def test_destroy_of_a_cycle_is_refused_whole(stack):
    repo = stack(dict.fromkeys(CYCLE, PLAIN))
    repo.apply("--all")
    repo.write(CYCLE)
    repo.apply("--all")
    result = repo.json("destroy", "--all", "--auto-approve", code=1)
    assert any("in a cycle" in result.said(name) for name in result.statuses)
    assert set(repo.json("plan", "--all").statuses.values()) == {"unchanged"}
