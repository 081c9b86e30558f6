"""How many trials each study may run at once: by priority, and then an equal share."""

import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from service.dispatch.cluster import Node
from workers.messages import MOST_PER_GPU


@dataclass(frozen=True)
class Demand:
    study: str
    priority: int
    cpus: float  # for each trial
    gpus: float
    wanted: int


class _Room:
    """What is left of one node. As in Ray, a fraction must fit on a single GPU."""

    def __init__(self, node: Node) -> None:
        self.cpus, self.gpus = node.cpus, [1.0] * int(node.gpus)

    def take(self, demand: Demand) -> bool:
        each, count = min(demand.gpus, 1), math.ceil(demand.gpus)
        chosen = [index for index, left in enumerate(self.gpus) if each <= left + 1e-9][:count]
        if demand.cpus > self.cpus + 1e-9 or len(chosen) < count:
            return False
        self.cpus -= demand.cpus
        for index in chosen:
            self.gpus[index] -= each
        return True


def resources_for(requested: Mapping[str, Any], nodes: Sequence[Node], expects_gpus: bool = False) -> dict[str, float]:
    """Fill in what a study left open: one core and, if the cluster has GPUs, enough of one to measure its needs."""
    gpus = requested.get("gpus")
    if gpus is None:
        gpus = 1 / MOST_PER_GPU if expects_gpus or any(node.gpus for node in nodes) else 0
    return {"cpus": requested.get("cpus") or 1, "gpus": gpus}


def obstacle(demand: Demand, nodes: Sequence[Node]) -> str | None:
    """Why no node can hold one of the study's trials, if none can."""
    if any(_Room(node).take(demand) for node in nodes):
        return None
    return (
        f"no node can hold a trial that needs {demand.cpus:g} CPUs and {demand.gpus:g} GPUs: "
        f"the most on one node is {max(n.cpus for n in nodes):g} CPUs and {max(n.gpus for n in nodes):g} GPUs"
    )


def shares(demands: Sequence[Demand], nodes: Sequence[Node]) -> dict[str, int]:
    """Slots by study. `demands` come by falling priority, then by age.

    Within a priority, the next slot goes to the study that holds the least of its scarcest resource. What
    nobody wants is then shared out in the same way, so that a study's next stage need not wait for it.
    """
    free = [_Room(node) for node in sorted(nodes, key=lambda node: node.gpus)]  # GPU nodes are used last
    cpus, gpus = sum(node.cpus for node in nodes) or 1, sum(node.gpus for node in nodes) or 1
    slots = {demand.study: 0 for demand in demands}
    for spare in (False, True):
        for _, tier in itertools.groupby(demands, key=lambda demand: demand.priority):
            turns = [(0.0, age, demand) for age, demand in enumerate(tier)]
            while turns:
                _, age, demand = heapq.heappop(turns)
                if (spare or slots[demand.study] < demand.wanted) and any(room.take(demand) for room in free):
                    slots[demand.study] += 1
                    share = slots[demand.study] * max(demand.cpus / cpus, demand.gpus / gpus)
                    heapq.heappush(turns, (share, age, demand))
    return slots
