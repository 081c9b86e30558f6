import numpy as np
import pytest
from scipy import stats

from search_spaces.metrics import METRICS
from search_spaces.statistics import difference, holm, seeds_to_settle, verdict


def simulate(random, seeds, arms, examples, shift=0.0):
    """Correctness of (arms, seeds, examples). Arms err on different examples, and each run has its own luck.

    The true accuracy is Phi(1 + shift) for every arm but the first, whose shift is 0.
    """
    parts = {(1, 1, examples): 0.75, (arms, 1, examples): 0.4, (arms, seeds, 1): 0.04}
    score = sum(spread * random.standard_normal(shape, np.float32) for shape, spread in parts.items())
    noise = (1 - sum(spread**2 for spread in parts.values())) ** 0.5
    score = score + noise * random.standard_normal((arms, seeds, examples), np.float32)
    score[1:] += shift
    return score > -1


def verdicts(correct):
    found = [difference(arm, correct[0]) for arm in correct[1:]]
    return [verdict(d, p, METRICS["accuracy"]) for d, p in zip(found, holm([d.p for d in found]), strict=True)]


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("arms", [2, 7, 20])
def test_with_no_true_difference_few_studies_have_any_verdict(seeds, arms):
    random = np.random.default_rng(seeds * arms)
    false = [set(verdicts(simulate(random, seeds, arms, 360))) != {"inconclusive"} for _ in range(400)]
    assert np.mean(false) <= 0.05


def test_a_test_over_seeds_alone_would_mislead_on_the_same_data():
    random = np.random.default_rng(0)
    runs = [simulate(random, 10, 2, 360).mean(2) for _ in range(300)]
    assert np.mean([stats.ttest_rel(*accuracies).pvalue < 0.05 for accuracies in runs]) > 0.2


def test_a_planted_difference_is_found():
    random = np.random.default_rng(1)
    found = [verdicts(simulate(random, 6, 4, 5000, shift=0.2)) for _ in range(30)]  # 4.4 points
    assert np.mean(np.array(found) == "better") > 0.9


@pytest.mark.parametrize(("seeds", "examples"), [(3, 360), (10, 360), (5, 3000)])
def test_intervals_cover_the_true_difference(seeds, examples):
    random, truth = np.random.default_rng(2), stats.norm.cdf(1.1) - stats.norm.cdf(1)
    found = [difference(*simulate(random, seeds, 2, examples, 0.1)[::-1]) for _ in range(600)]
    assert np.mean([d.low <= truth <= d.high for d in found]) >= 0.95


def test_the_interval_is_the_two_way_anova():
    arm, base = simulate(np.random.default_rng(3), 4, 2, 50)
    d = arm.astype(float) - base
    by_seed, by_example = 50 * d.mean(1).var(ddof=1), 4 * d.mean(0).var(ddof=1)
    residual = ((d - d.mean(0) - d.mean(1, keepdims=True) + d.mean()) ** 2).sum() / (3 * 49)
    error = np.sqrt((max(by_seed, residual) + max(0, by_example - residual)) / 200)
    found = difference(arm, base)
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, 3, d.mean(), error))
    assert found.p == pytest.approx(2 * stats.t.sf(abs(d.mean()) / error, 3))


def test_identical_arms_and_single_seeds():
    (runs,) = simulate(np.random.default_rng(4), 3, 1, 100)
    same = difference(runs, runs)
    assert (same.delta, same.low, same.high, same.p) == (0, 0, 0, 1)
    lone = difference(runs[:1], ~runs[:1])
    assert (lone.low, lone.p, verdict(lone, lone.p, METRICS["accuracy"])) == (None, None, "inconclusive")


def test_holm():
    assert holm([0.04, 0.01, None, 0.03, 0.9]) == pytest.approx([0.12, 0.05, None, 0.12, 1])


def test_seeds_to_settle():
    random = np.random.default_rng(5)
    base = random.random((3, 20_000)) < 0.8
    noisy = difference(random.random((3, 20_000)) < np.array([[0.83], [0.79], [0.81]]), base)
    assert 5 < seeds_to_settle(noisy, 1) < seeds_to_settle(noisy, 10) < 100
    one_more_right = np.zeros((3, 50), bool)
    one_more_right[:, 0] = True
    assert seeds_to_settle(difference(one_more_right, np.zeros((3, 50), bool)), 1) is None
