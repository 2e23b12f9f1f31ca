"""A unit whose state's place follows its path."""

from tests.repositories.test_terragrunt import BASE, value
from tests.repositories.units import unit


def test_moved_unit_is_stopped_until_its_state_follows(stack):
    repo = stack(BASE | {"live/c/terragrunt.hcl": unit()})
    repo.apply("--all")
    repo.write({"live/c/terragrunt.hcl": None, "live/d/terragrunt.hcl": unit()})
    stopped = repo.json("plan", "--base", "HEAD", code=1)
    assert stopped.statuses == {"live/d": "failed"} and "migrate-state" in stopped.said("live/d")
    repo.run("migrate-state", "live/d", "--base", "HEAD")
    assert value(repo, "d") == "one"
    assert repo.json("plan", "--base", "HEAD").statuses == {"live/d": "unchanged"}
