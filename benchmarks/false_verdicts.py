"""False verdicts, power and runs used with real training: Actune's rounds, AdaStop, and a fixed paired t-test.

pip install adastop
python benchmarks/false_verdicts.py [--studies 40]

Each small study has the baseline, the baseline again, and GELU, each tuned and trained on seeds of its own. Any
verdict of better or worse on the second baseline is false. Every arm is then trained to 40 runs, and the other two
methods judge those same runs, at 5% over both comparisons.
"""

import argparse
import multiprocessing
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from adastop import MultipleAgentsComparator
from in_process import Study
from scipy import stats
from timing import print_header, print_row

from search_spaces.plan import Plan

SPEC = {
    "dataset": "mnist1d",
    "model": {"name": "mlp", "depth": 2, "width": 32},
    "activations": ["relu", "gelu"],
    "placements": ["all"],
    "training": {"epochs": 4},
}
ARMS = ("baseline", "relu@all", "gelu@all")
STEP, MOST, ALPHA = 5, 40, 0.05


def by_actune(plan):
    judge = plan.judge()
    signs = [{"better": 1, "worse": -1}.get(judge.verdict(arm), 0) for arm in judge.others]
    return *signs, np.mean([len(arm.runs) for arm in judge.arms])


def by_t_test(scores, runs):
    tests = [stats.ttest_rel(arm[:runs], scores[0][:runs]) for arm in scores[1:]]
    return *(np.sign(test.statistic) * (test.pvalue < ALPHA / len(tests)) for test in tests), runs


def by_adastop(scores, seed):
    pairs = np.array([(1, 0), (2, 0)])
    test = MultipleAgentsComparator(n=STEP, K=MOST // STEP, B=2000, comparisons=pairs, alpha=ALPHA, seed=seed)
    used = np.zeros(len(ARMS), int)
    while not test.is_finished:
        used[np.unique(test.current_comparisons)] += STEP
        test.partial_compare({arm: runs[:count] for arm, runs, count in zip(ARMS, scores, used, strict=True)}, False)
    return *({"larger": 1, "smaller": -1}.get(test.decisions[str(pair)], 0) for pair in pairs), used.mean()


def judged(seed):
    """By method: the sign of its verdict on each arm, and its runs. Also GELU's mean gain."""
    study = Study(SPEC | {"seed": seed}, reseed=lambda trial: zlib.crc32(f"{trial.arm} {trial.seed}".encode()))
    found = {"Actune": by_actune(study.run())}
    study.plan = Plan("", study.plan.design.model_copy(update={"least_seeds": MOST}), study.plan.trials.values())
    arms = study.run().judge().arms
    # A run that diverged has no score, so it counts as a guess.
    scores = np.array([[run.result.get("test_accuracy", 0.1) for run in arm.runs.values()] for arm in arms])
    found["AdaStop"] = by_adastop(scores, seed)
    found |= {f"paired t-test, {runs} runs": by_t_test(scores, runs) for runs in (STEP, MOST)}
    return found, scores[2].mean() - scores[:2].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    with ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")) as pool:
        studies, gains = zip(*pool.map(judged, range(args.studies)), strict=True)
    print(f"Over all {args.studies} studies, GELU gains {np.mean(gains) * 100:+.2f} points.")
    print_header("method", "false verdicts", "GELU's difference found", "found the wrong way", "confirm runs an arm")
    for method in studies[0]:
        null, real, runs = np.array([study[method] for study in studies]).T
        right, wrong = (int(np.sum(real == side * np.sign(np.mean(gains)))) for side in (1, -1))
        print_row(method, np.count_nonzero(null), right, wrong, f"{runs.mean():.1f}")


if __name__ == "__main__":
    main()
