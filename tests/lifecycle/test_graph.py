from hypothesis import given
from hypothesis import strategies as st

from ghapp.model.graph import Node, RunGraph


@st.composite
def stacks(draw):
    """Some of the components of an acyclic stack, in any order, with any stages, and some to be destroyed."""
    upstreams = {}
    for name in draw(st.permutations("abcdef")):
        direct = [each for each in upstreams if draw(st.booleans())]
        upstreams[name] = frozenset(direct).union(*(upstreams[each] for each in direct))
    names = draw(st.lists(st.sampled_from("abcdef"), unique=True))
    return [Node(name, upstreams[name], draw(st.integers(0, 2)), draw(st.booleans())) for name in names]


@given(stacks())
def test_order_honours_dependencies_and_cannot_deadlock(nodes):
    graph = RunGraph(nodes)
    order, before = graph.order, graph.before
    assert sorted(order) == sorted(node.name for node in nodes)
    assert order == RunGraph(nodes[::-1]).order
    assert all(order.index(earlier) < order.index(name) for name in order for earlier in before[name])
    for node in nodes:
        for other in nodes:
            if other.name in node.upstreams and other.destroy:
                assert node.name in before[other.name]
            elif (other.name in node.upstreams and not node.destroy) or (
                other.stage < node.stage and not (node.destroy or other.destroy or graph.later_upstreams(other.name))
            ):
                assert other.name in before[node.name]


def test_what_follows_an_unapplied_component_waits_too():
    graph = RunGraph(Node(name, frozenset(above)) for name, above in {"a": "", "b": "a", "c": "b", "d": ""}.items())
    assert graph.held_back("bcd", "abcd") == {"b": ["a"], "c": ["b"]}
    assert not graph.held_back("bcd", "bcd")


def test_cycle_between_the_base_and_the_head_still_has_an_order():
    graph = RunGraph([Node("a", frozenset("b"), destroy=True), Node("b", frozenset("a"), destroy=True)])
    assert sorted(map(len, graph.before.values())) == [0, 1]


def test_stages_keep_their_order_behind_a_shared_upstream():
    needs = {"prod": ({"net"}, 1), "dev": ({"vpn"}, 0), "net": ((), 2), "vpn": ({"net"}, 2)}
    graph = RunGraph(Node(name, frozenset(upstreams), stage) for name, (upstreams, stage) in needs.items())
    assert (graph.before["prod"], graph.before["dev"]) == ({"net", "dev"}, {"vpn"})
