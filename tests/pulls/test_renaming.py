from tests.support.world import conclusion, data, summary


def settings(guarded):
    return (
        "engine: opentofu\napply: {}\ncomponents:\n"
        '  - {path: a, var_files: ["{environment}.tfvars"]}\n'
        f"  - {{path: a, environments: [{guarded}], apply: {{approvals: 2}}}}\n"
    )


def test_rename_that_sheds_a_guard_fails_the_check(world):
    world.start(world.root("a", data("x")), files={"a/prod.tfvars": ""}, config=settings("prod"))
    pull = world.open({"a/prod.tfvars": None, "a/production.tfvars": ""})
    assert ("would lose" in summary(pull), conclusion(pull, "plan")) == (True, "failure")
    world.push(pull, {"planpost.yml": settings("production")})
    assert ("would lose" in summary(pull), conclusion(pull, "plan")) == (False, "success")
