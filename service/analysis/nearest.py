"""The fixed activation that is nearest to what each of an arm's sites learned."""

import statistics
from collections import defaultdict

from search_spaces.design import Design
from search_spaces.evidence import Evidence
from service.analysis.adapt_lines import adapt_lines
from service.analysis.rows import Nearest

# On standard normal inputs, leaky ReLU is about 1% from ReLU. The next pair, SiLU and Mish, are 14% apart.
MATCH = 0.05


def nearest(evidence: Evidence) -> list[Nearest]:
    """By the mean distance over its confirm runs."""
    measured: defaultdict[int, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in evidence.completed.values():
        for site, distances in run.result.get("distances", {}).items():
            for name, distance in distances.items():
                measured[int(site)][name].append(distance)
    found = []
    for site, by_name in sorted(measured.items()):
        distance, name = min((statistics.fmean(values), name) for name, values in by_name.items())
        found.append(Nearest(site=site, activation=name, distance=distance, matches=distance <= MATCH))
    return found


def fixed_line(design: Design, evidence: Evidence, sites: list[Nearest]) -> str | None:
    matched = {site.site: site.activation for site in sites if site.matches}
    return adapt_lines(design, evidence, matched) if matched else None


def note(sites: list[Nearest]) -> list[str]:
    """A sentence, if any site matches."""
    numbers: defaultdict[str, list[str]] = defaultdict(list)
    for site in sites:
        if site.matches:
            numbers[site.activation].append(str(site.site))
    places = [f"{name} at site{'s' * (len(at) > 1)} {', '.join(at)}" for name, at in numbers.items()]
    return [f"Its shapes ended within {MATCH:.0%} of fixed ones: {'; '.join(places)}."] if places else []
