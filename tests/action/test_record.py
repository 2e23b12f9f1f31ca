"""The record in the comment, and the ledger that other pull requests read."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from ghapp.demo.standin.records import ACTIONS_BOT
from ghapp.github.publisher import without_enclosure
from ghapp.store.comments import ledger
from tests.support.world import PROTECTED, conclusion, data, replies, summaries, summary


def holding(world):
    """A pull request that has applied `a`, and is still open."""
    world.start(files={"a/backend.tf": world.backend("a")})
    pull = world.approved({"a/first.tf": data("first")})
    world.say(pull, "/apply")
    assert world.values("a") == {"first": "v1"}
    return pull


def ledger_issue(world):
    [issue] = [each for each in world.repo.issues if each.title == ledger.TITLE]
    return issue


def test_action_refuses_edited_record(action_world):
    world = action_world
    world.start()
    pull, other = world.open(world.root("a", data("x"))), world.open(world.root("a", data("x")))
    [comment] = summaries(pull)

    def flipped():
        return comment.body[:-20] + ("B" if comment.body[-20] == "A" else "A") + comment.body[-19:]

    # Another workflow writes as the same account, so the seal alone must notice the first three.
    edits = [
        (flipped, ACTIONS_BOT, "altered"),
        (lambda: comment.body.replace("terraform_data.x", "terraform_data.harmless"), ACTIONS_BOT, "altered"),
        (lambda: summary(other), ACTIONS_BOT, "copied"),
        (lambda: without_enclosure(comment.body), "author", "edited by author"),
    ]
    for edited, user, why in edits:
        pull.approve()
        pull.edit_comment(comment, edited(), user=user)
        answer = world.say(pull, "/apply")
        assert answer.count("is not believed") == 1
        assert why in answer
        assert "Not applied" in answer
        assert not world.state("a")

    pull.approve()
    assert "Applied" in world.say(pull, "/apply")
    assert world.values("a") == {"x": "v1"}


def test_restored_record_does_not_borrow_a_later_approval(action_world):
    world = action_world
    world.start()
    pull = world.open(world.root("a", data("x", "unreviewed")))
    first, [comment], shown = pull.head, summaries(pull), summary(pull)
    world.push(pull, world.root("a", data("x", "reviewed")))
    pull.approve()
    pull.edit_comment(comment, shown, user="author")
    world.repo.push(pull.branch, first)
    assert "lacks 1 approval" in world.say(pull, "/apply")
    assert not world.state("a")


@pytest.mark.parametrize("loss", ["deleted", "older"])
def test_lost_record_keeps_its_hold(action_world, loss):
    world = action_world
    first = holding(world)
    [comment] = summaries(first)
    if loss == "deleted":
        first.delete_comment(comment)
    else:
        first.edit_comment(comment, comment.earlier[0], user=ACTIONS_BOT)
    second = world.approved({"a/second.tf": data("second")})
    assert f"Held by #{first.number}" in world.say(second, "/apply")
    assert "still holds `a`" in world.say(first, "/help")
    assert f"Held by #{first.number}" in world.say(second, "/apply")
    assert world.values("a") == {"first": "v1"}

    world.merge(first)
    world.say(second, "/plan")
    second.approve()
    world.merge(second)
    assert world.values("a").keys() == {"first", "second"}


def test_closed_pull_request_holds_until_unlocked(action_world):
    world = action_world
    first = holding(world)
    first.close()
    ledger_issue(world).labels.clear()
    second = world.approved({"a/second.tf": data("second")})
    assert "Applied" not in world.say(second, "/apply")
    assert world.values("a") == {"first": "v1"}
    world.say(first, "/unlock")
    assert ledger_issue(world).labels == [ledger.LABEL]
    world.say(second, "/plan")
    assert "Applied" in world.say(second, "/apply")
    assert world.values("a") == {"second": "v1"}


def test_edited_ledger_stops_applies_until_rebuilt(action_world):
    world = action_world
    first = holding(world)
    issue = ledger_issue(world)
    assert issue.state == "closed"
    issue.edit(f"Tidied up. {issue.body}", user="author")
    second = world.approved(world.root("b", data("y")))
    assert f"ledger in issue #{issue.number} was edited by author" in world.say(second, "/apply")
    assert not world.state("b")

    issue.edit("Rebuild\r\n", user="admin")
    world.say(second, "/plan")
    assert "Applied" in world.say(second, "/apply")
    third = world.open({"a/third.tf": data("third")})
    assert f"Held by #{first.number}" in summary(third)


def test_old_apply_is_found_among_thousands_of_pull_requests(action_world, monkeypatch):
    world = action_world
    monkeypatch.setattr(ledger, "RECORD_BYTES", 0)
    world.start()
    world.merge(world.approved(world.root("a", data("x"), data("db", "v1", PROTECTED))))
    assert ledger_issue(world).comments
    # Only the last apply still knows of the protection.
    world.repo.commit("main", world.root("a", data("x"), data("db")))
    monkeypatch.setattr(world.hub, "issue_list_lag", 0)  # these would take far longer to open than the list lags
    template, first = world.repo.pulls[0], len(world.repo.numbered) + 1
    for number in range(first, first + 3000):
        crowd = world.repo.numbered[number] = object.__new__(type(template))
        vars(crowd).update(vars(template), number=number, id=world.hub.next_id(), comments=[])

    before = len(world.hub.requests)
    pull = world.approved(world.root("a", data("x")))
    assert len(world.hub.requests) - before < 30
    world.merge(pull)
    assert len(world.hub.requests) - before < 190
    assert "db" in world.values("a")

    before = len(world.hub.requests)
    assert "Applied" in world.say(pull, "/apply --allow terraform_data.db")
    assert len(world.hub.requests) - before < 70


def test_apply_is_on_record_before_it_begins_and_never_repeated(action_world):
    world = action_world
    world.start()
    pull = world.approved(world.root("a", data("x", "v1", world.noting("ran"))))
    [comment], at_death = summaries(pull), []

    def look():
        if world.trace() and not at_death:
            at_death.extend([comment.body, ledger_issue(world).body])

    with world.hub.faults.before("PATCH .*/issues/", look, times=None):
        world.say(pull, "/apply")
    # GitHub as it would stand, had the runner died while the engine ran.
    comment.body, ledger_issue(world).body = at_death
    pull.comments.remove(pull.bot_comments[-1])
    world.say(pull, "/plan")
    assert "interrupted" in summary(pull)
    assert "interrupted" in world.say(pull, "/apply")
    assert world.trace() == ["ran"]


def test_nothing_is_applied_if_the_ledger_cannot_be_made(action_world):
    world = action_world
    world.start()
    pull = world.approved(world.root("a", data("x")))
    with world.hub.faults.refuse("POST .*/issues$", 410, times=None, message="Issues are disabled for this repo"):
        world.say(pull, "/apply")
    assert "Issues turned on" in "".join(replies(pull))
    assert world.door.runs[-1].code == 1
    assert not world.state("a")


def test_large_plan_travels_and_applies(action_world):
    world = action_world
    world.start(world.root("a", data("gone")))
    keys = ["".join(sha256(f"{row} {part}".encode()).hexdigest() for part in range(20)) for row in range(50)]
    many = f'resource "terraform_data" "many" {{\n  for_each = toset({json.dumps(keys)})\n}}\n'
    pull = world.approved(world.root("a", many))
    assert len(summary(pull).encode()) <= 65_536
    world.say(pull, "/help")
    assert "terraform_data.gone" in summary(pull)
    assert json.loads(Path(world.door.runs[-1].outputs["report"]).read_text())["components"][0]["omitted"]
    assert (world.door.runs[-1].outputs["add"], world.door.runs[-1].outputs["destroy"]) == ("50", "1")
    world.merge(pull)
    assert conclusion(pull, "apply") == "success"
    assert len(world.state("a")["resources"][0]["instances"]) == 50
