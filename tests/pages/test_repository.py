import re
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from ghapp.lifecycle.records import LastApply, StateRecord
from ghapp.model.notice import notice
from ghapp.server.pages import graph
from tests.pages.site import change, estate, fill, held, plan
from tests.pages.test_run import link


def rows(answer, section):
    part = answer.text.partition(f'id="{section}"')[2].partition("</section>")[0]
    found = re.findall(r'<tr>\s*<td.*?</tr>|<a class="item".*?</a>', part, re.DOTALL)
    return [" ".join(re.sub("<.*?>", " ", row).split()) for row in found]


def test_components_with_state_drift_holds_and_last_apply(shelf, reviewer):
    reports = plan("net", status="unchanged"), plan("db", change("a.b")), plan("app", status="unchanged")
    cause = notice("stack.drift", cause="outside", drifted=["a.b"])
    shelf.branch({"net": [], "db": ["net"], "app": ["db"]}, *reports, notes={"db": (cause,)})
    holds = {
        "net": held("net", 3, "interrupted", last_apply=LastApply(pull=3, at=0, whole=False)),
        "new": held("new", 3),
    }
    shelf.pull(3, plan("net", change("a.b", "delete")), records=holds)
    shelf.pull(4, plan("app", change("a.b")), phase="closed")
    answer = reviewer.get(shelf.path)
    net, *others = rows(answer, "components")
    assert re.fullmatch(r"net idle last planned 25 \w+ ago interrupted #3 \d+ days ago in #3 incomplete #3", net)
    assert others == [
        "db apply needed 1 to update Changed outside the engine: a.b .",
        "new not on the default branch held #3 #3",
        "app idle last planned 25 min ago",
    ]
    assert rows(answer, "pulls") == ["Change 3 #3 by author Plan: 1 to delete"]
    shelf.pull(3, phase="closed", records={name: StateRecord(name=name, path=name) for name in holds})
    assert rows(reviewer.get(shelf.path), "pulls") == []


def test_audit_trail_pages_both_ways(pages, shelf, reviewer):
    fill(shelf, 3, 120)
    fill(pages.repository(), 3, 5)
    seen, query = [], "?"
    while query:
        answer = reviewer.get(f"{shelf.path}/audit{query}")
        seen.append(re.findall(r'nowrap">(\d{4}-.*?)<', answer.text))
        query = link(answer, "next")
    times = [at for each in seen for at in each]
    assert [len(each) for each in seen] == [50, 50, 20]
    assert times == sorted(set(times), reverse=True)
    newer = reviewer.get(f"{shelf.path}/audit{link(answer, 'prev')}")
    assert re.findall(r'nowrap">(\d{4}-.*?)<', newer.text) == seen[1]


def reachable(edges):
    found = set(edges)
    while more := {(a, d) for a, b in found for c, d in found if b == c} - found:
        found |= more
    return found


def edges_of(depends_on):
    return {(upstream, name) for name, above in depends_on.items() for upstream in above}


NAMES = st.sampled_from("abcdefghijkl")


@given(st.dictionaries(NAMES, st.lists(NAMES, max_size=3), min_size=1))
def test_picture_has_every_component_and_dependency_and_no_overlap(depends_on):
    whole = graph.ordered(depends_on)
    known = {(upstream, name) for upstream, name in edges_of(depends_on) if upstream in depends_on}
    assert all((name, upstream) in reachable(known) for upstream, name in known - edges_of(whole))
    drawn, names = set(), []
    for picture in map(graph.draw, graph.groups(graph.direct(whole))):
        boxes = {box.labels[0].name: box for box in picture.boxes}
        names += [label.name for box in picture.boxes for label in box.labels]
        for box in picture.boxes:
            assert 0 <= box.x <= picture.width - box.width
            assert 0 <= box.y <= picture.height - box.height
        for one, other in combinations(picture.boxes, 2):
            assert one.x != other.x or one.y + one.height < other.y or other.y + other.height < one.y
        for line in picture.lines:
            start, end = boxes[line.upstream], boxes[line.dependant]
            assert start.x + start.width < end.x
            drawn |= {(a.name, b.name) for a in start.labels for b in end.labels}
            for y, x in re.findall(r"(\d+)H(\d+)", line.path):
                passed = [box for box in picture.boxes if box.x + box.width == int(x)]
                assert passed
                assert not any(box.y <= int(y) <= box.y + box.height for box in passed)
    assert sorted(names) == sorted(depends_on)
    assert reachable(drawn) == reachable(edges_of(whole))


def test_focus_keeps_only_upstreams_and_dependants():
    whole = graph.ordered({"net": [], "dns": [], "db": ["net"], "queue": ["net"], "app": ["db", "dns"], "web": ["app"]})
    assert graph.around(whole, "db") == {"net": [], "db": ["net"], "app": ["db"], "web": ["app"]}


def test_large_graph_has_fewer_lines_than_components():
    depends_on = estate(200)
    pictures = [graph.draw(group) for group in graph.groups(graph.direct(graph.ordered(depends_on)))]
    assert sum(len(picture.lines) for picture in pictures) < len(depends_on) < len(edges_of(depends_on))
