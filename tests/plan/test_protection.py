import pytest

from ghapp.model.components import Protection
from ghapp.model.report import Excess
from ghapp.model.settings import Limits
from ghapp.plan.addresses import matches
from ghapp.policy.protection import excesses, protected, unprotected
from tests.plan.plans import change, changes_of, plan_of


def planned(*changes):
    return changes_of(plan_of(*changes))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("aws_db_instance.*", True),
        ("aws_db_instance.main", True),
        ("aws_db_instance.main[0]", True),
        ("aws_db_instance.main[*]", True),
        ("module.env", True),
        ("module.env.module.db.*", True),
        ('module.env["a.b]"].module.db.aws_db_instance.main', True),
        ("module.db.aws_db_instance.mai?", True),
        ("*_db_*", True),
        ("aws_db_instance.main[1]", False),
        ("aws_db_instance.mai", False),
        ("db_instance.*", False),
        ('module.env["other"].*', False),
        ("*a" * 40 + "z", False),
    ],
)
def test_patterns_match_inside_any_module(pattern, expected):
    assert matches(pattern, 'module.env["a.b]"].module.db.aws_db_instance.main[0]') == expected


@pytest.mark.parametrize(
    ("actions", "caught"),
    [
        ("delete", True),
        ("create,delete", True),
        ("forget", True),
        ("novel", True),
        ("update", False),
        ("create", False),
    ],
)
def test_destructive_actions_on_a_protected_block(actions, caught):
    changes = planned(change('module.m["a"].x.db[0]', actions, {}, {}, type="x"))
    assert bool(protected(changes, [Protection("module.m.x.db", "main.tf", 3)], (), str)) == caught


def test_protection_follows_a_move_but_the_engine_does_not():
    changes = planned(change("x.new", "delete", {}, previous_address="x.old"))
    (found,) = protected(changes, [Protection("x.old", "main.tf", 3)], (), str)
    assert (found.address, found.line, found.in_force) == ("x.new", 3, False)
    assert protected(changes, (), ["x.old"], str)[0].pattern == "x.old"


def test_removing_protection_alone_is_flagged():
    earlier = [Protection(f"x.{name}", "main.tf", 1, in_force=False) for name in ("stays", "goes", "moves", "renamed")]
    changes = planned(
        change("x.goes", "delete", {}),
        change("x.moved", "no-op", {}, {}, previous_address="x.moves"),
        change("x.bare", "no-op", {}, {}, previous_address="x.renamed"),
    )
    assert unprotected([*earlier, Protection("x.moved", "main.tf", 9)], changes) == ("x.stays", "x.renamed")


def test_replacements_and_unknown_actions_count_towards_limits():
    changes = planned(change("x.a", "delete,create", {}, {}), change("x.b", "novel", {}, {}))
    assert excesses(changes, Limits(create=0, update=0, delete=1)) == (Excess("create", 1, 0), Excess("delete", 2, 1))
    assert excesses(changes, Limits(create=1, delete=2)) == excesses(changes, Limits()) == ()
