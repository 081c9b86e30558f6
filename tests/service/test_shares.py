from hypothesis import given
from hypothesis import strategies as st

from service.dispatch import gpu_share
from service.dispatch.cluster import Node
from service.dispatch.shares import Demand, obstacle, resources_for, shares


def demand(name, priority=0, cpus=1, gpus=0, wanted=100):
    return Demand(name, priority, cpus, gpus, wanted)


def test_priority_first_and_then_equal_shares():
    assert shares([demand("a"), demand("b")], [Node(8, 0)]) == {"a": 4, "b": 4}
    assert shares([demand("a", cpus=2), demand("b")], [Node(8, 0)]) == {"a": 2, "b": 4}
    assert shares([demand("a"), demand("b", wanted=1)], [Node(8, 0)]) == {"a": 7, "b": 1}
    assert shares([demand("urgent", 1, wanted=6), demand("a"), demand("b")], [Node(8, 0)]) == {
        "urgent": 6,
        "a": 1,
        "b": 1,
    }


def test_gpus_are_used_where_there_are_any():
    nodes = [Node(16, 2), Node(4, 0)]
    assert resources_for({"cpus": None, "gpus": None}, nodes) == {"cpus": 1, "gpus": 0.125}
    assert resources_for({"cpus": None, "gpus": None}, nodes[1:]) == {"cpus": 1, "gpus": 0}
    assert resources_for({}, nodes[1:], expects_gpus=True) == {"cpus": 1, "gpus": 0.125}
    assert shares([demand("a", gpus=0.25)], nodes) == {"a": 8}


def test_a_second_study_gets_room_on_a_full_card_to_measure_itself():
    card = [Node(16, 1)]
    second = demand("second", **resources_for({}, card))
    assert shares([demand("first", gpus=0.25), second], card) == {"first": 2, "second": 4}


def test_a_small_study_uses_every_card_and_a_large_one_fills_them():
    assert [gpu_share.spread(8, trials, cards=4) for trials in (2, 6, 12, 100)] == [1, 1, 0.3333, 0.125]
    assert gpu_share.spread(2, 100, cards=4) == 0.5
    assert [gpu_share.larger(share) for share in (0.125, 0.1428, 0.3333, 0.5, 0.9)] == [0.25, 0.3333, 1, 1, 1]


def test_a_trial_cannot_span_nodes_or_gpus():
    assert "needs 6 CPUs" in obstacle(demand("a", cpus=6), [Node(4, 0), Node(4, 0)])
    assert shares([demand("a", cpus=3)], [Node(4, 0), Node(4, 0), Node(4, 0)]) == {"a": 3}
    assert shares([demand("a", gpus=0.6)], [Node(16, 2)]) == {"a": 2}


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 9)), min_size=1, max_size=5), st.integers(4, 30))
def test_the_cluster_is_filled_and_never_overfilled(needs, cpus):
    demands = [demand(str(n), cpus=size, wanted=wanted) for n, (size, wanted) in enumerate(needs)]
    slots = shares(demands, [Node(cpus, 0)])
    assert 0 <= cpus - sum(slots[d.study] * d.cpus for d in demands) < min(d.cpus for d in demands)
