"""A plan refines the approved one if it does the same or less, with every known value the same."""

from hypothesis import assume, given
from hypothesis import strategies as st

from tests.plan.plans import change, plan_of, refines

OPEN = object()
KNOWN = st.one_of(st.integers(0, 3), st.sampled_from(["a", "b"]), st.booleans())


def values(leaf):
    def containers(inner):
        return st.lists(inner, min_size=1, max_size=3) | st.dictionaries(st.sampled_from("klm"), inner, min_size=1)

    return st.recursive(leaf, containers, max_leaves=6)


OBJECTS = st.dictionaries(st.sampled_from("uvw"), values(KNOWN | st.just(OPEN)), min_size=1)
PLANS = st.lists(
    st.tuples(st.sampled_from(["create", "update", "delete,create", "delete"]), OBJECTS), min_size=1, max_size=3
)


def mapped(value, leaf):
    if isinstance(value, dict):
        return {key: mapped(each, leaf) for key, each in value.items()}
    return [mapped(each, leaf) for each in value] if isinstance(value, list) else leaf(value)


def leaves(value):
    found = []
    mapped(value, found.append)
    return found


def planned(resources):
    def one(number, actions, new):
        before = None if actions == "create" else {"id": "1", **dict.fromkeys(new, "old")}
        after = mapped(new, lambda each: None if each is OPEN else each) | ({"id": "1"} if actions == "update" else {})
        unknown = mapped(new, lambda each: each is OPEN)
        return change(f"x.r{number}", actions, before, *([] if actions == "delete" else [after]), unknown=unknown)

    return plan_of(*(one(number, *each) for number, each in enumerate(resources) if each))


def resolved(resources, data):
    return [
        (actions, mapped(new, lambda each: data.draw(values(KNOWN)) if each is OPEN else each))
        for actions, new in resources
    ]


@given(PLANS, st.data())
def test_every_honest_follow_up_is_accepted(approved, data):
    def lesser(actions, new):
        weaker = ["update", "create"] if actions == "delete,create" else []
        return data.draw(st.sampled_from([None, *((each, new) for each in (actions, *weaker))]))

    assert refines(planned(approved), planned([lesser(*each) for each in resolved(approved, data)]))


@given(PLANS, OBJECTS, st.sampled_from(["create", "update", "delete", "delete,create"]), st.data())
def test_extra_resource_is_refused(approved, extra, actions, data):
    assert not refines(planned(approved), planned([*resolved(approved, data), (actions, extra)]))


@given(PLANS, st.data())
def test_stronger_action_is_refused(approved, data):
    (actions, new), *rest = resolved(approved, data)
    stronger = data.draw(st.sampled_from([each for each in ("delete,create", "delete") if each != actions]))
    assert not refines(planned(approved), planned([(stronger, new), *rest]))


@given(PLANS, st.data())
def test_changed_known_value_is_refused(approved, data):
    actions, new = approved[0]
    known = [place for place, each in enumerate(leaves(new)) if each is not OPEN]
    assume(known and actions != "delete")
    chosen, places = data.draw(st.sampled_from(known)), iter(range(100))
    # What was unknown takes a value of its own, so that it cannot stand in for the changed one.
    altered = mapped(new, lambda each: "changed" if next(places) == chosen else "later" if each is OPEN else each)
    assert not refines(planned(approved), planned([(actions, altered), *resolved(approved[1:], data)]))


def test_set_may_be_sorted_and_merged_once_it_is_known():
    approved = planned([("create", {"u": ["b", OPEN, {"k": 1, "l": OPEN, "m": None}]})])
    for elements, covered in (
        (["a", "b", {"k": 1, "l": "x", "m": ""}], True),
        ([{"k": 1, "l": "x"}, "b"], True),
        (["a", "b", {"k": 2, "l": "x"}], False),
        (["a", "b", "c", {"k": 1, "l": "x"}], False),
    ):
        assert refines(approved, planned([("create", {"u": elements})])) == covered


def test_each_unknown_element_covers_one_and_known_ones_keep_their_order():
    web, ssh = {"port": 443, "from": OPEN}, {"port": 22, "from": OPEN}
    approved = planned([("create", {"u": [web, web, ssh], "v": ["a", "b", OPEN]})])
    for ports, order, covered in (
        ((22, 443, 443), "axb", True),
        ((22, 22, 443), "abx", False),
        ((22, 443), "bax", False),
    ):
        rules = [{"port": port, "from": index} for index, port in enumerate(ports)]
        assert refines(approved, planned([("create", {"u": rules, "v": list(order)})])) == covered


def test_drift_and_a_tainted_object_are_refused_unless_the_apply_itself_failed():
    update, drifted = (plan_of(change("x.y", "update", {"id": "1", "v": old}, {"id": "1", "v": 2})) for old in (1, 9))
    create = plan_of(change("x.y", "create", None, {"v": 2}))
    tainted = plan_of(change("x.y", "delete,create", {"id": "1"}, {"v": 2}, action_reason="replace_because_tainted"))
    for pair in ((update, drifted), (create, tainted)):
        assert (refines(*pair), refines(*pair, own_failure=True)) == (False, True)
    assert not refines(
        plan_of(change("x.y", "create", None, {"allow": [{}]})), plan_of(change("x.y", "create", None, {"block": [{}]}))
    )
