"""How many arms a study with default settings settles, for how many runs, and whether repeats agree.

python benchmarks/decisions.py "{dataset: digits}" "{dataset: {name: table, path: a.csv, target: y}}" [--repeats 2]

Runs are counted against `seeds.max` for every arm: the confirm runs alone, and with the tune trials on both sides.
"""

import argparse
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from in_process import Study
from timing import print_header, print_row

from search_spaces.document import parse_value

SETTLED = ("better", "worse", "equivalent")
SOURCES = ("runs", "test data", "tuning")


def widest_source(look):
    """Of the variance in an open arm's interval."""
    found = look.found
    sources = found.of_a_run / found.runs, found.of_test_data - found.seen_between_runs, found.of_tuning
    return SOURCES[sources.index(max(sources))]


def outcome(spec):
    plan = Study(spec).run()
    judge, stages = plan.judge(), Counter(trial.stage for trial in plan.trials.values())
    verdicts = {arm.name: judge.verdict(arm) for arm in judge.others}
    counts = Counter(verdicts.values()) + stages
    looks = [judge.against_baseline[arm].look for arm, verdict in verdicts.items() if verdict == "inconclusive"]
    counts.update(map(widest_source, looks))
    counts.update(arms=len(verdicts), most=plan.design.seeds * len(judge.arms), pairs=len(judge.placements))
    counts.update(placed=sum(comparison.verdict in SETTLED for _, comparison in judge.placements))
    return verdicts, counts, judge.recommended.name if judge.recommended else "none"


def print_counts(name, counts, *more):
    settled = sum(counts[verdict] for verdict in SETTLED)
    print_row(
        name,
        f"{settled} of {counts['arms']}",
        ", ".join(str(counts[verdict]) for verdict in SETTLED),
        ", ".join(str(counts[source]) for source in SOURCES),
        f"{counts['confirm'] / counts['most']:.0%}",
        f"{(counts['confirm'] + counts['tune']) / (counts['most'] + counts['tune']):.0%}",
        f"{counts['placed']} of {counts['pairs']}",
        *more,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="+", type=parse_value)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    why_open = f"open for {', '.join(SOURCES)}"
    columns = "settled", ", ".join(SETTLED), why_open, "confirm runs", "all trials", "late or early settled"
    print_header("data", *columns, "opposite verdicts", "recommended")
    total = Counter()
    with ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")) as pool:
        jobs = [[pool.submit(outcome, spec | {"seed": seed}) for seed in range(args.repeats)] for spec in args.studies]
        for spec, repeats in zip(args.studies, jobs, strict=True):
            verdicts, counts, recommended = zip(*(job.result() for job in repeats), strict=True)
            counts = sum(counts, Counter())
            counts["opposite"] = sum({"better", "worse"} <= {each[arm] for each in verdicts} for arm in verdicts[0])
            dataset = spec["dataset"] if isinstance(spec["dataset"], dict) else {"name": spec["dataset"]}
            name = Path(dataset.get("path", dataset["name"])).name
            print_counts(name, counts, counts["opposite"], ", ".join(recommended))
            total += counts
    print_counts("all", total, total["opposite"], "")


if __name__ == "__main__":
    main()
