"""Against statsmodels, against enumeration, and in seeded simulations."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from freshbench.evaluate.statistics import Rate, all_of, clustered, holm, paired, unpaired

counts = st.integers(1, 300).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total)))


def rate(resolved, total):
    return Rate.of([1] * resolved + [0] * (total - resolved))


def covers(interval, truth):
    return interval.ci_low <= truth <= interval.ci_high


@given(counts)
def test_wilson_agrees_with_statsmodels(count):
    found = rate(*count)
    assert (found.ci_low, found.ci_high) == pytest.approx(proportion_confint(*count, method="wilson"), abs=1e-12)
    assert 0 <= found.ci_low <= found.rate <= found.ci_high <= 1


@given(st.integers(0, 200), st.integers(0, 200), st.integers(0, 50))
def test_mcnemar_agrees_with_statsmodels(first, second, same):
    found = paired(np.array([1.0] * first + [-1.0] * second + [0.0] * same))
    assert found.p_value == pytest.approx(mcnemar([[same, first], [second, 0]], exact=True).pvalue, rel=1e-9)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_with_trials_the_test_is_that_of_every_change_of_signs(sixths):
    sums = [abs(np.dot(signs, sixths)) for signs in product((1, -1), repeat=len(sixths))]
    assert paired(np.array(sixths) / 6).p_value == pytest.approx(np.mean(np.array(sums) >= abs(sum(sixths))))


@pytest.mark.parametrize("p_values", [[0.01], [0.04, 0.01, 0.03, 0.01, 0.9], [1, 0, 0.5]])
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@given(counts, counts)
def test_newcombe_agrees_with_statsmodels(first, second):
    found = unpaired(rate(*first), rate(*second))
    assert (found.ci_low, found.ci_high) == pytest.approx(confint_proportions_2indep(*first, *second, method="newcomb"))
    assert found.p_value == pytest.approx(stats.fisher_exact([[k, n - k] for k, n in (first, second)]).pvalue)


def test_the_clustered_interval_follows_from_the_jackknife_of_statsmodels():
    random, repos = np.random.default_rng(0), np.repeat(range(6), [90, 40, 20, 9, 5, 1])
    scores = (random.random(len(repos)) < np.array([0.2, 0.7, 0.5, 0.9, 0.4, 0.5])[repos]) * 1.0
    fit = OLS(scores, np.ones(len(scores))).fit(cov_type="cluster-crv3", cov_kwds={"groups": repos})
    found, size = clustered(scores, repos.astype(str)), scores.var() / fit.bse[0] ** 2
    t = stats.t.ppf(0.975, 1 / ((np.bincount(repos) / len(repos)) ** 2).sum())
    expected = proportion_confint(scores.mean() * size, size, 2 * stats.norm.sf(t), "wilson")
    assert (found.standard_error, found.ci_low, found.ci_high) == pytest.approx((fit.bse[0], *expected))
    assert clustered(scores, ["one"] * len(scores)) is None


@pytest.mark.parametrize("hits", range(6))
def test_pass_at_k_is_the_mean_over_all_draws(hits):
    trials = [True] * hits + [False] * (5 - hits)
    for k in range(1, 6):
        assert all_of(k, hits, 5) == pytest.approx(np.mean([all(draw) for draw in combinations(trials, k)]))


@pytest.mark.parametrize("tasks", [20, 100, 500])
def test_wilson_covers_at_its_rate(tasks):
    random = np.random.default_rng(tasks)
    hits = [covers(rate(random.binomial(tasks, truth), tasks), truth) for truth in random.uniform(0.02, 0.98, 3000)]
    assert 0.94 <= np.mean(hits) <= 0.965


@pytest.mark.parametrize("sizes", [[10] * 30, [231, 75, 44, 34, 32, 22, 22, 19, 10, 8, 2, 1]], ids=["even", "skewed"])
def test_where_repositories_differ_only_the_clustered_interval_covers(sizes):
    random, repos = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    runs = [(random.random(len(repos)) < random.beta(2, 3, len(sizes))[repos]) * 1.0 for _ in range(1500)]
    assert 0.93 <= np.mean([covers(clustered(scores, repos), 0.4) for scores in runs]) <= 0.98
    assert np.mean([covers(Rate.of(scores), 0.4) for scores in runs]) < 0.8


@pytest.mark.parametrize("trials", [1, 3])
def test_a_gap_is_covered_and_equal_systems_are_seldom_told_apart(trials):
    random = np.random.default_rng(0)

    def compared(lead):
        hardness = random.normal(0, 1.5, 100)
        first, second = (random.binomial(trials, expit(skill - hardness)) / trials for skill in (lead, 0))
        return paired(first - second)

    truth = expit(0.6 - stats.norm.ppf(np.arange(0.0005, 1, 0.001), 0, 1.5)).mean() - 0.5
    assert 0.935 <= np.mean([covers(compared(0.6), truth) for _ in range(1500)]) <= 0.975
    assert 0.01 < np.mean([compared(0).p_value < 0.05 for _ in range(1500)]) <= 0.05
