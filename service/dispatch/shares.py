"""How many trials each study may run at once: by priority, and then an equal share."""

import heapq
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from service.dispatch.cluster import Node


@dataclass(frozen=True)
class Demand:
    study: str
    priority: int
    cpus: float  # for each trial
    gpus: float
    wanted: int

    def fits(self, cpus: float, gpus: float) -> bool:
        return self.cpus <= cpus + 1e-9 and self.gpus <= gpus + 1e-9


def resources_for(requested: Mapping[str, Any], nodes: Sequence[Node]) -> dict[str, float]:
    """Fill in what a study left open: one core, and a whole GPU if the cluster has any."""
    gpus = requested.get("gpus")
    return {
        "cpus": requested.get("cpus") or 1,
        "gpus": float(any(n.gpus for n in nodes)) if gpus is None else gpus,
    }


def obstacle(demand: Demand, nodes: Sequence[Node]) -> str | None:
    """Why no node can hold one of the study's trials, if none can."""
    if any(demand.fits(node.cpus, node.gpus) for node in nodes):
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
    free = sorted(([node.cpus, node.gpus] for node in nodes), key=lambda room: room[1])  # spare the GPU nodes
    cpus, gpus = (sum(column) or 1 for column in zip(*free, strict=True))
    slots = {demand.study: 0 for demand in demands}
    for spare in (False, True):
        for _, tier in itertools.groupby(demands, key=lambda demand: demand.priority):
            turns = [(0.0, age, demand) for age, demand in enumerate(tier)]
            while turns:
                _, age, demand = heapq.heappop(turns)
                room = next((room for room in free if demand.fits(*room)), None)
                if room is not None and (spare or slots[demand.study] < demand.wanted):
                    room[:] = room[0] - demand.cpus, room[1] - demand.gpus
                    slots[demand.study] += 1
                    share = slots[demand.study] * max(demand.cpus / cpus, demand.gpus / gpus)
                    heapq.heappush(turns, (share, age, demand))
    return slots
