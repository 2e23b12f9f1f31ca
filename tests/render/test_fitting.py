from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ghapp.model.changes import AttributeChange, Changes, Counts, Diagnostic, ResourceChange
from ghapp.model.notice import notice
from ghapp.model.report import Progress, Report
from ghapp.render import markdown
from tests.plan.plans import report_of
from tests.render.reports import component, risky
from tests.render.test_escaping import on_github


def rows(action, count, address="x.{action}{index}"):
    return tuple(
        ResourceChange(
            address.format(action=action, index=index), action, attributes=(AttributeChange("größe", None, str(index)),)
        )
        for index in range(count)
    )


def test_detail_goes_first_then_harmless_rows_then_destructive_ones():
    report = report_of(Changes(resources=rows("create", 200) + rows("delete", 50)))
    seen = []
    for limit in (65_000, 10_000, 4000, 1000):
        comment = markdown.render(report, limit)
        assert comment.startswith("### Plan: 200 to create, 50 to delete")
        assert ("left out to fit" in comment) == (limit < 65_000)
        seen.append(
            (comment.count("+ größe") == 250, comment.count("create |") == 200, comment.count("**delete**") == 50)
        )
    assert seen == [(True, True, True), (False, True, True), (False, False, True), (False, False, False)]


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(0, 60), st.integers(0, 60), st.integers(0, 5000), st.integers(200, 20_000))
def test_it_always_fits_with_its_markup_closed(components, creates, deletes, error, limit):
    each = component("c", "failed", diagnostics=(Diagnostic(summary="Bad", detail="``` 日本 " * error),))
    many = [
        replace(
            each, name=f"c{index}", changes=Changes(resources=rows("create", creates + index) + rows("delete", deletes))
        )
        for index in range(components)
    ]
    comment = markdown.render(Report(components=tuple(many)), limit)
    assert len(comment.encode()) <= limit
    assert not deletes or f"{deletes * components:,} to delete" in comment.partition("\n")[0]
    assert comment.count("<details>") == comment.count("</details>")
    assert on_github(comment + "\nend").live.strip().endswith("end")


def test_one_delete_among_many_components_is_kept():
    many = [
        component(f"live/c{index}", changes=Changes(resources=rows("create", 3, f"x.c{index}_{{index}}")))
        for index in range(2000)
    ]
    last = component("live/last", changes=Changes(resources=rows("delete", 1)))
    comment = markdown.render(Report(components=(*many, last)))
    assert "| `live/last` | changes |" in comment
    assert "`x.delete0`" in comment
    assert " components." in comment.partition("Not listed: ")[2]


def test_like_instances_fold_and_can_still_be_read():
    resources = rows("create", 500, "x.n[{index}]") + rows("update", 20, 'module.m["k{index}"].x.y')
    comment = markdown.render(report_of(Changes(resources=resources)))
    assert "`x.n[0…499]` **×\xa0500**" in comment
    assert "`module.m[*].x.y` **×\xa020**" in comment
    assert 'update module.m["k19"].x.y' in comment


def test_destructive_rows_fold_only_when_they_cannot_be_listed():
    def comment(count):
        return markdown.render(report_of(Changes(resources=rows("delete", count, "x.n[{index}]") + rows("update", 1))))

    assert "`x.n[299]`" in comment(300)
    assert "`x.n[0…2999]`" in comment(3000)
    assert "`x.update0`" in comment(3000)


def test_totals_stay_true_when_rows_were_dropped():
    changes = Changes(counts=Counts(add=901, destroy=1), resources=rows("replace", 1), omitted=900)
    comment = markdown.render(report_of(changes))
    assert comment.startswith("### Plan: 900 to create, 1 to replace\n")
    assert "Not listed: 900 to create." in comment


def test_a_notice_on_many_components_is_said_once():
    many = tuple(component(f"c{index}", "waiting", notices=(notice("plan.incomplete"),)) for index in range(30))
    comment = markdown.render(Report(components=many))
    assert comment.count("does not cover everything") == 1
    assert "`c9` and 20 more: This plan" in comment


def test_an_apply_of_unknown_extent_claims_nothing():
    interrupted = replace(risky().components[0], status="failed", progress=Progress(total=0))
    assert "applied" not in markdown.render(Report(components=(interrupted,))).lower()
