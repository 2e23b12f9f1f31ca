import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ghapp.model.changes import Changes, Protected, ResourceChange
from ghapp.model.components import Component
from ghapp.model.guards import Guards
from ghapp.model.notice import notice
from ghapp.model.pulls import Pull, Review
from ghapp.model.report import ComponentReport, Excess
from ghapp.model.settings import Apply, ApplyOverride, Config, Entry, Limits
from ghapp.policy.approval import Showing, standing
from ghapp.policy.commands import Command
from ghapp.policy.gates import Candidate, Conditions, Holder, Person, Request, approvers, refusal
from ghapp.policy.guards import guards_for, tightened
from ghapp.render import notices

PULL = Pull(number=1, author="author", head="h", base="main", default_branch="main")
PLAN = ComponentReport(name="a", path="a", status="changes", digest="d")
APPLY = Request(authority="comment", by="author", at=30, comment_id=1)
MERGE = Request(authority="merge", by="author", at=30)
EMERGENCY = replace(APPLY, authority="emergency", command=Command(verb="apply", emergency="down"))
APPROVAL = Review("reviewer", "APPROVED", 20, "h")
FACTS = Conditions(
    request=APPLY,
    requester=Person(True),
    pull=PULL,
    diff="diff",
    diffs={"h": "diff", "old": "other"},
    verdicts=(APPROVAL,),
)
CANDIDATE = Candidate(plan=PLAN, guards=Guards(), showings=(Showing("d", "diff", 10),), under_review="diff")

# Each changes one thing about an apply that would pass. The last item says whether an emergency lifts it.
REFUSALS = [
    ("not_by_comment", {}, {"guards": Guards(by_comment=False)}, False),
    ("draft", {"pull": replace(PULL, draft=True)}, {}, False),
    ("closed", {"pull": replace(PULL, phase="closed")}, {}, False),
    ("engine_unnamed", {}, {"engine_named": False}, False),
    ("interrupted", {}, {"interrupted": True}, False),
    ("held", {}, {"holder": Holder(7)}, False),
    ("held", {}, {"holder": Holder(7, merged=True)}, False),
    ("held", {}, {"holder": Holder(0)}, False),
    ("shared_state", {}, {"sharers": ("b",)}, False),
    ("other_state", {}, {"plan": replace(PLAN, location="x"), "fresh": replace(PLAN, location="y")}, False),
    ("other_state", {}, {"plan": replace(PLAN, location="x", new=True), "last_location": "y"}, False),
    ("behind", {}, {"missing_merge": "c" * 40}, False),
    ("destroy_not_asked", {}, {"plan": replace(PLAN, deleted=True)}, False),
    ("indestructible", {}, {"destroy_asked": True, "guards": Guards(destroy=False)}, False),
    ("still_needed", {}, {"destroy_asked": True, "dependants": ("b",)}, False),
    ("no_plan", {}, {"plan": replace(PLAN, digest=None)}, False),
    ("disposable_state", {}, {"plan": replace(PLAN, obstacle=notice("stack.disposable_state", deleted=True))}, False),
    ("failed_since", {}, {"failed_in": 1}, False),
    ("failed_since", {}, {"failed_in": 1, "failure_shown_at": 30}, False),
    ("plan_changed", {}, {"fresh": replace(PLAN, digest="e")}, False),
    ("not_seen", {}, {"showings": (Showing("d", "diff", 10), Showing("other", "diff", 25))}, False),
    ("protected", {}, {"plan": replace(PLAN, protected=(Protected(address="a.b", action="delete"),))}, False),
    ("protected", {}, {"fresh": replace(PLAN, protected=(Protected(address="a.b", action="delete"),))}, False),
    ("limits", {}, {"plan": replace(PLAN, excesses=(Excess("delete", 2, 1),))}, False),
    ("not_in_team", {"requester": Person(True, frozenset("a"))}, {"guards": Guards(teams=(("a",), ("b",)))}, True),
    ("unapproved", {"verdicts": ()}, {}, True),
    ("unapproved", {"verdicts": (replace(APPROVAL, commit="old"),)}, {}, True),
    ("unapproved", {}, {"proposers": ("reviewer",)}, True),
    ("unapproved", {}, {"guards": Guards(approvals=2)}, True),
    ("unapproved", {}, {"showings": (Showing("d", "diff", 20),)}, True),
    ("own_changes", {"request": replace(FACTS.request, by="reviewer")}, {"coauthors": ("reviewer",)}, True),
    (
        "unapproved",
        {},
        {"showings": (Showing("d", "diff", 10), Showing("d", "later", 25)), "under_review": "later"},
        True,
    ),
    ("changes_requested", {"verdicts": (APPROVAL, Review("admin", "CHANGES_REQUESTED", 5))}, {}, True),
    ("review_required", {"unmet_rule": notice("gates.review_required")}, {}, True),
    ("checks", {"unmet_checks": ("tests",)}, {}, True),
]


@pytest.mark.parametrize(("code", "facts", "candidate", "lifted"), REFUSALS)
def test_each_gate_refuses_alone_and_says_why(code, facts, candidate, lifted):
    assert refusal(FACTS, CANDIDATE) is None
    facts, candidate = replace(FACTS, **facts), replace(CANDIDATE, **candidate)
    found = refusal(facts, candidate)
    assert found.code.endswith(f".{code}")
    assert notices.text(found).endswith(".")
    assert (
        refusal(replace(facts, request=EMERGENCY, requester=Person(True, emergency=True)), candidate) is None
    ) == lifted


def test_merge_approves_only_with_a_writer_behind_it_and_no_approvals_required():
    merged = replace(FACTS, request=MERGE, pull=replace(PULL, phase="merged"), verdicts=())
    free = replace(CANDIDATE, guards=Guards(approvals=0))
    assert refusal(merged, free) is None
    assert refusal(merged, CANDIDATE).code == "gates.unapproved"
    assert refusal(replace(merged, requester=Person()), free).code == "gates.not_a_writer"
    assert refusal(merged, replace(free, showings=(Showing("d", "diff", 30),))).code == "gates.not_seen"
    assert refusal(merged, replace(free, guards=Guards(on_merge=False))).code == "gates.not_on_merge"
    destroy = replace(free, plan=replace(PLAN, destroy=True), destroy_asked=True)
    assert refusal(merged, destroy).code == "gates.destroy_needs_command"


PEOPLE = st.sampled_from(["author", "reviewer", "admin", "reader"])
STATES = st.sampled_from(["APPROVED", "CHANGES_REQUESTED", "DISMISSED", "COMMENTED"])
SHOWN = st.tuples(st.sampled_from(["d", "e", None]), st.sampled_from(["diff", "edited"]))


@given(st.lists(st.one_of(st.tuples(PEOPLE, STATES), SHOWN), max_size=12))
def test_approval_counts_exactly_for_what_was_on_the_screen(events):
    screen, saw, reviews, showings = None, {}, [], []
    for at, (first, second) in enumerate(events):
        if second in ("diff", "edited"):
            screen = first, second
            showings.append(Showing(first, second, at))
        else:
            reviews.append(Review(first, second, at))
            if second != "COMMENTED":
                saw[first] = screen if second == "APPROVED" else None
    verdicts = standing(reviews, "author", {"author", "reviewer", "admin"})
    expected = {user for user in ("reviewer", "admin") if saw.get(user) == ("d", "diff")}
    assert set(approvers(replace(FACTS, verdicts=verdicts), replace(CANDIDATE, showings=showings))) == expected


def planned(**actions):
    return replace(PLAN, changes=Changes(resources=tuple(ResourceChange(*each) for each in actions.items())))


@pytest.mark.parametrize(
    ("plan", "heal", "applied", "why"),
    [
        (planned(a="update", b="create"), True, True, None),
        (planned(a="update"), False, True, "heal: true"),
        (planned(a="update"), True, False, "never been approved"),
        *((planned(a=action), True, True, "deletes") for action in ("delete", "replace", "forget", "unknown")),
        (replace(planned(a="create"), new=True), True, True, "state is missing"),
        (replace(planned(a="create"), digest=None), True, True, "no plan"),
        (replace(PLAN, changes=Changes(omitted=1)), True, True, "no whole plan"),
        (replace(planned(a="create"), excesses=(Excess("create", 1, 0),)), True, True, "limits"),
    ],
)
def test_only_harmless_changes_to_applied_code_are_healed(plan, heal, applied, why):
    healing = replace(FACTS, request=Request(authority="heal", by="", at=0), verdicts=())
    found = refusal(healing, Candidate(plan=plan, guards=Guards(heal=heal), code_was_applied=applied))
    assert why in notices.markdown(found) if why else found is None


def test_guards_follow_the_path_and_the_state_never_the_name():
    strict = Entry(path="prod/*", name="prod", apply=ApplyOverride(approvals=2), limits=Limits(delete=1))
    config = Config(apply=Apply(approvals=0), limits=Limits(delete=9), components=(strict,))
    prod, lax = Component(name="lax", path="prod/db"), Component(name="prod", path="dev/db")
    assert guards_for(config, lax).approvals == 0
    for guards in (
        guards_for(config, prod),
        guards_for(config, replace(prod, workspace="unlisted", var_files=("other.tfvars",))),
        guards_for(config, lax, [prod]),
        tightened(guards_for(config, lax), guards_for(config, prod)),
    ):
        assert (guards.approvals, guards.limits.delete) == (2, 1)
