"""One story each, on the pure core. Every step is also checked against the rules."""

import pytest

from ghapp.lifecycle.states import Applying, Interrupted
from ghapp.render import markdown, notices
from tests.lifecycle.rules import Watched
from tests.lifecycle.simulation import Config, Resource

EDIT = {("dev", "x.a"): Resource(1)}
BOTH = EDIT | {("prod", "x.a"): Resource(1)}


class Story(Watched):
    def __init__(self, **config):
        super().__init__(Config(**config))

    def approved(self, patch, **options):
        number = self.open(patch, **options)
        self.settle()
        self.review(number, "cat")
        return number

    def answer(self, number, text, user="ann"):
        asked = self.say(number, user, text)
        self.settle()
        return " ".join(map(notices.markdown, self.pulls[number].replies[asked]))

    def merged(self, number):
        self.merge(number)
        self.settle()

    def comment(self, number):
        return markdown.render(self.pulls[number].screen.report)

    def until_applying(self, number, name):
        while not (number in self.jobs and isinstance(self.jobs[number].state.rows[name].state, Applying)):
            self.work(number)

    def values(self):
        return self.cloud["dev"]["x.a"], self.cloud["prod"]["x.a"]


def test_dismissal_and_requested_changes_stop_an_apply():
    story = Story()
    number = story.approved(EDIT)
    story.review(number, "dan", "CHANGES_REQUESTED")
    assert "requested changes" in story.answer(number, "/apply")
    for user in ("dan", "cat"):
        story.review(number, user, "DISMISSED")
    assert "lacks 1 approval" in story.answer(number, "/apply")
    assert story.values() == (0, 0)


def test_dismissal_stops_the_stage_that_has_not_begun():
    story = Story()
    number = story.approved(BOTH)
    story.say(number, "ann", "/apply")
    story.until_applying(number, "dev")
    story.review(number, "cat", "DISMISSED")
    story.settle()
    assert story.values() == (1, 0)


def test_approval_does_not_cover_later_component():
    story = Story()
    story.commit({("prod", "x.a"): Resource(1)})
    number = story.approved(EDIT)
    story.answer(number, "/plan prod")
    assert "**Not applied:** `prod`" in story.answer(number, "/apply")
    assert story.values() == (1, 0)
    story.answer(number, "/plan")
    assert list(story.states[number].rows) == ["dev"]


def test_push_racing_apply_is_not_applied():
    story = Story(approvals=0)
    number = story.approved(EDIT)
    asked = story.say(number, "ann", "/apply")
    story.push(number, {("dev", "x.a"): Resource(2)})
    story.settle()
    assert "not the plan that was shown" in notices.markdown(story.pulls[number].replies[asked][0])
    assert story.values() == (0, 0)
    story.merged(number)
    assert story.values() == (2, 0)


def test_limits_stop_a_large_change():
    story = Story(limit=1)
    number = story.approved({("dev", "x.b"): Resource(), ("dev", "x.c"): Resource()})
    story.merged(number)
    assert "x.b" not in story.cloud["dev"]
    story.answer(number, "/apply --allow-limits")
    assert story.cloud["dev"].keys() == {"x.a", "x.b", "x.c", "x.db"}


def test_replace_belongs_to_the_approved_plan_and_is_done_once():
    story = Story()
    number = story.approved({("dev", "x.b"): Resource()})
    story.answer(number, "/plan --replace x.a")
    assert "lacks 1 approval" in story.answer(number, "/apply")
    story.review(number, "cat")
    assert "Applied" in story.answer(number, "/apply")
    story.answer(number, "/plan dev --replace x.a")
    story.review(number, "cat")
    story.answer(number, "/apply")
    story.answer(number, "/plan dev --replace x.a")
    assert "lacks 1 approval" in story.answer(number, "/apply")
    assert [each.event for each in story.audit].count("applied") == 2


@pytest.mark.parametrize(
    ("reviewed", "put_back", "ends"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_only_a_reviewed_removal_ends_protection(reviewed, put_back, ends):
    story = Story()
    number = story.approved({("dev", "x.db"): Resource()})
    story.review(number, "cat", "APPROVED" if reviewed else "DISMISSED")
    story.merge(number)
    for resource in (Resource(protected=True), Resource()) if put_back else ():
        story.commit({("dev", "x.db"): resource})
    story.settle()
    story.merged(story.approved({("dev", "x.db"): None}))
    assert ("x.db" not in story.cloud["dev"]) == ends


def test_unlock_written_before_the_interruption_clears_nothing():
    story = Story()
    number = story.approved(BOTH)
    story.say(number, "ann", "/apply")
    story.until_applying(number, "dev")
    early = story.say(number, "ann", "/unlock")
    story.kill(number)
    story.settle()
    assert story.pulls[number].replies[early][0].code == "commands.interrupted_since"
    assert isinstance(story.states[number].rows["dev"].state, Interrupted)
    assert story.records["prod"].hold is None
    assert "Released `dev`" in story.answer(number, "/unlock")
    assert "lacks 1 approval" in story.answer(number, "/apply")


def test_worker_that_dies_before_the_engine_starts_costs_nothing():
    story = Story()
    number = story.approved(BOTH)
    story.merge(number)
    while not (number in story.jobs and story.jobs[number].running):
        story.work(number)
    story.kill(number)
    story.settle()
    assert story.values() == (1, 1)


def test_request_does_not_resume_with_code_that_was_pushed_since():
    story = Story()
    number = story.approved(EDIT)
    asked = story.say(number, "ann", "/apply")
    while not (number in story.jobs and story.jobs[number].running):
        story.work(number)
    story.kill(number)
    story.push(number, {("dev", "x.a"): Resource(2)})
    story.settle()
    assert story.pulls[number].replies[asked][0].facts["why"].code == "gates.outdated"
    assert (story.values(), story.records["dev"].hold) == ((0, 0), None)


def test_suggestion_leaves_out_what_another_pull_request_holds():
    story = Story()
    story.answer(story.approved({("prod", "x.b"): Resource()}), "/apply")
    number = story.approved(BOTH)
    story.settle()
    assert "comment `/apply dev`" in story.comment(number)
    assert "Merging applies" not in story.comment(number)
    assert "all of its holds or none" in story.answer(number, "/apply")
    assert "Applied `dev`" in story.answer(number, "/apply dev")
