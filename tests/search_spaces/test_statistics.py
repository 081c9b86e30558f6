import math

import numpy as np
import pytest
from scipy import stats

from search_spaces import first_rules, rounds
from search_spaces.statistics import difference


def simulate(random, runs, examples, shift=0.0):
    """Correctness of two arms, as (runs, examples). They err on different examples, and each run has its own luck.

    The true accuracy is Phi(1 + shift) for the first, and Phi(1) for the second.
    """
    parts = {(1, 1, examples): 0.75, (2, 1, examples): 0.4, (2, runs, 1): 0.04}
    score = sum(spread * random.standard_normal(shape, np.float32) for shape, spread in parts.items())
    noise = (1 - sum(spread**2 for spread in parts.values())) ** 0.5
    score = score + noise * random.standard_normal((2, runs, examples), np.float32)
    score[0] += shift
    return tuple(score > -1)


def over_folds(random, runs, folds, examples, shift=0.0):
    return difference([simulate(random, len(range(fold, runs, folds)), examples, shift) for fold in range(folds)])


@pytest.mark.parametrize(
    ("runs", "folds", "examples"), [(3, 1, 360), (10, 1, 360), (5, 5, 100), (7, 5, 100), (40, 5, 100), (20, 2, 10)]
)
def test_intervals_cover_the_true_difference(runs, folds, examples):
    random, truth = np.random.default_rng(2), stats.norm.cdf(1.1) - stats.norm.cdf(1)
    found = [over_folds(random, runs, folds, examples, 0.1) for _ in range(500)]
    assert np.mean([abs(d.delta - truth) <= d.reach(0.05) for d in found]) >= 0.94


@pytest.mark.parametrize(("runs", "folds"), [(20, 1), (5, 5), (20, 5), (13, 5)])
def test_the_variance_is_not_much_above_the_true_one(runs, folds):
    random = np.random.default_rng(3)
    found = [over_folds(random, runs, folds, 300) for _ in range(300)]
    estimated = np.mean([d.of_a_run / runs + d.of_test_data - d.seen_between_runs for d in found])
    assert estimated == pytest.approx(np.mean([d.delta**2 for d in found]), rel=0.2)


def test_a_test_over_seeds_alone_would_mislead_on_the_same_data():
    random = np.random.default_rng(0)
    runs = [np.mean(simulate(random, 10, 360), axis=2) for _ in range(300)]
    assert np.mean([stats.ttest_rel(*accuracies).pvalue < 0.05 for accuracies in runs]) > 0.2


def test_folds_lower_the_floor_that_the_test_data_sets():
    random = np.random.default_rng(1)
    one, five = (over_folds(random, 40, folds, 1000).reach(0.05, math.inf) for folds in (1, 5))
    assert one / five == pytest.approx(math.sqrt(5), rel=0.15)


def test_the_p_value_is_where_the_interval_touches_zero():
    found = over_folds(np.random.default_rng(5), 10, 5, 400, 0.15)
    assert 0 < found.p() < 0.1
    assert found.reach(found.p()) == pytest.approx(abs(found.delta), rel=1e-4)


def test_identical_arms_and_single_runs():
    runs, _ = simulate(np.random.default_rng(4), 3, 100)
    same = difference([(runs, runs)])
    assert (same.delta, same.reach(0.05), same.p()) == (0, 0, 1)
    assert not difference([(runs[:1], ~runs[:1])]).has_interval


def test_agreeing_on_a_few_examples_does_not_make_arms_equal():
    runs, _ = simulate(np.random.default_rng(4), 30, 100)
    assert difference([(runs, runs)], unseen=1).reach(0.05) == pytest.approx(0.02, abs=0.001)


@pytest.mark.parametrize(("first", "last", "totals"), [(5, 40, [5, 10, 20, 40]), (3, 7, [3, 6, 7]), (4, 4, [4])])
def test_rounds_double_and_share_out_their_allowance(first, last, totals):
    schedule = rounds.schedule(first, last, 0.01)
    assert [each.runs for each in schedule] == totals
    assert sum(each.alpha for each in schedule) == pytest.approx(0.01)


def test_no_number_of_extensions_exceeds_the_error_rate():
    assert 0.0499 < sum(map(rounds.allowance, range(1000))) <= 0.05


def test_the_first_releases_interval_is_the_two_way_anova():
    arm, base = simulate(np.random.default_rng(3), 4, 50)
    d = arm.astype(float) - base
    by_seed, by_example = 50 * d.mean(1).var(ddof=1), 4 * d.mean(0).var(ddof=1)
    residual = ((d - d.mean(0) - d.mean(1, keepdims=True) + d.mean()) ** 2).sum() / (3 * 49)
    error = np.sqrt((max(by_seed, residual) + max(0, by_example - residual)) / 200)
    found = difference([(arm, base)])
    assert first_rules.reach(found, 4) == pytest.approx(stats.t.ppf(0.975, 3) * error)
    assert first_rules.p_value(found) == pytest.approx(2 * stats.t.sf(abs(d.mean()) / error, 3))


def test_holm():
    assert first_rules.holm([0.04, 0.01, None, 0.03, 0.9]) == pytest.approx([0.12, 0.05, None, 0.12, 1])
