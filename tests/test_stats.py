"""``jm.stats`` against SciPy, statsmodels, mlxtend, published figures and plain loops."""

import pickle
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats as scipy_stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from jaxml import stats
from jaxml.stats.pairwise_sums import pairwise_sums_at

SEEDS = st.integers(0, 10**6)
ALTERNATIVES = st.sampled_from(["two-sided", "less", "greater"])


def numbers(test):
    return [test.statistic, test.pvalue, test.effect, test.low, test.high]


@given(SEEDS, st.integers(2, 30), ALTERNATIVES)
def test_t_tests_match_scipy(seed, n, alternative):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    for test, peer in (
        (stats.t_test(a, 0.3, alternative=alternative), lambda *side: scipy_stats.ttest_1samp(a, 0.3, *side)),
        (stats.paired_t(a, b, alternative=alternative), lambda *side: scipy_stats.ttest_rel(a, b, *side)),
    ):
        assert (test.statistic, test.pvalue) == approx(tuple(peer(0, "raise", alternative)))
        assert (test.low, test.high) == approx(tuple(peer().confidence_interval()))
        outward = {"two-sided": abs, "less": np.negative, "greater": np.positive}[alternative]
        assert test.significant == (outward(test.statistic) >= outward(test.critical_value))


def test_corrected_t_follows_its_formula():
    a, b = np.random.default_rng(0).normal(size=(2, 30))
    t = np.mean(a - b) / np.sqrt((1 / 30 + 20 / 80) * np.var(a - b, ddof=1))
    test = stats.corrected_t(a, b, n_train=80, n_test=20)
    assert (test.statistic, test.pvalue) == approx((t, 2 * scipy_stats.t.sf(abs(t), 29)))


def test_five_by_two_matches_mlxtend():
    evaluate = pytest.importorskip("mlxtend.evaluate")
    random = np.random.default_rng(0)
    X, y, models = (
        random.normal(size=(60, 2)),
        random.normal(size=60),
        [KNeighborsRegressor(k) for k in (1, 9)],
    )
    seeds, scores = np.random.RandomState(1), []
    for _ in range(5):
        halves = train_test_split(np.arange(60), test_size=0.5, random_state=seeds.randint(0, 32767))
        for train, test in (halves, halves[::-1]):
            scores.append([model.fit(X[train], y[train]).score(X[test], y[test]) for model in models])
    a, b = np.transpose(scores)
    for test, peer in (
        (stats.five_by_two_t(a, b), evaluate.paired_ttest_5x2cv),
        (stats.five_by_two_f(a.reshape(5, 2), b.reshape(5, 2)), evaluate.combined_ftest_5x2cv),
    ):
        assert (test.statistic, test.pvalue) == approx(peer(*models, X, y, random_seed=1))
        assert test.effect == approx(np.mean(a - b))


@pytest.mark.parametrize(
    "test",
    [
        stats.paired_t,
        stats.five_by_two_t,
        stats.five_by_two_f,
        lambda a, b: stats.corrected_t(a, b, n_train=9, n_test=1),
        lambda a, b: stats.paired_t(a, b, groups=np.arange(10) // 3),
    ],
)
def test_no_variance(test):
    a = np.linspace(0.3, 0.9, 10)
    assert test(a, a).pvalue == test(a, a + 0.1 - 0.1).pvalue == 1
    constant = test(a, a - 0.1)
    assert np.isnan(constant.pvalue) and constant.zero_variance and "zero variance" in constant.conclusion


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_unit_of_the_scores_is_irrelevant(scale):
    a, b = np.random.default_rng(0).normal(size=(2, 10))
    for test in (stats.paired_t, stats.wilcoxon, stats.five_by_two_f):
        assert test(scale * a, scale * b).pvalue == approx(test(a, b).pvalue)


@given(st.integers(1, 40), st.floats(0, 1), st.floats(0.01, 0.99), ALTERNATIVES)
def test_binomial_matches_scipy(n, share, rate, alternative):
    count = round(share * n)
    test = stats.binomial_test(count, n, rate, alternative=alternative)
    assert test.pvalue == approx(scipy_stats.binomtest(count, n, rate, alternative).pvalue)
    assert (test.low, test.high) == approx(tuple(scipy_stats.binomtest(count, n).proportion_ci()), abs=1e-9)
    upward = alternative == "greater" or (alternative == "two-sided" and count > n * rate)
    assert test.significant == (count >= test.critical_value if upward else count <= test.critical_value)


@given(st.integers(0, 30), st.integers(0, 30))
def test_mcnemar_matches_statsmodels(only_a, only_b):
    counts = [5, only_a, only_b, 3]
    y, a, b = (np.repeat(labels, counts) for labels in (list("uuuu"), list("uuvv"), list("uvuw")))
    # Where the counts are equal, statsmodels' continuity correction overshoots 0.
    for exact, correction in product([True, False], repeat=2):
        test = stats.mcnemar(y, a, b, exact=exact, correction=correction)
        if only_a == only_b:
            assert test.pvalue == 1
        else:
            peer = mcnemar(np.reshape(counts, (2, 2)), exact=exact, correction=correction)
            assert (test.statistic, test.pvalue) == approx((peer.statistic, peer.pvalue))
        assert test.low < test.effect == approx((only_a - only_b) / sum(counts))


def test_groups_give_the_cluster_robust_error():
    random, groups = np.random.default_rng(0), np.arange(60) // 4
    a, b = random.normal(size=(2, 60)) + random.normal(size=(2, 15))[:, groups]
    peer = sm.OLS(a - b, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert stats.paired_t(a, b, groups=groups).pvalue == approx(peer.pvalues[0])
    weight = random.uniform(1, 5, 60)
    peer = sm.WLS(a - b, np.ones(60), weight).fit(cov_type="HC2")
    assert stats.paired_t(a, b, sample_weight=weight).standard_error == approx(peer.bse[0])


ON_ROWS = [
    lambda y, a, b, **units: stats.paired_t(a, b, **units),
    lambda y, a, b, **units: stats.binomial_test(a > 0, rate=0.4, **units),
    lambda y, a, b, **units: stats.mcnemar(y, a > 0, b > 0, **units),
    stats.delong,
]


@pytest.mark.parametrize("test", ON_ROWS)
@given(seed=SEEDS)
def test_copies_scale_and_dead_rows_change_nothing(test, seed):
    random, rows = np.random.default_rng(seed), np.arange(40)
    columns, weight = [rows % 2, *random.normal(size=(2, 40))], random.integers(1, 4, 40)
    expected = numbers(test(*columns, sample_weight=weight))
    assert numbers(test(*columns, sample_weight=1e3 * weight)) == approx(expected)
    copies = np.repeat(rows, weight)
    if test is not ON_ROWS[1]:  # Whose effective size stops at that of the rows.
        assert numbers(test(*(each[copies] for each in columns), groups=copies)) == approx(expected)
    kept = numbers(test(*(each[:30] for each in columns)))
    assert numbers(test(*columns, sample_weight=rows < 30, groups=rows)) == approx(kept)


def test_a_rate_in_identical_groups_counts_the_groups():
    wrong = np.repeat(np.arange(30) < 9, 10)
    test = stats.binomial_test(wrong, rate=0.2, groups=np.arange(300) // 10)
    wilson = scipy_stats.binomtest(9, 30).proportion_ci(method="wilson")
    assert (test.low, test.high) == approx(tuple(wilson), abs=0.015)


@given(SEEDS)
def test_delong_matches_a_loop_over_pairs(seed):
    random, y = np.random.default_rng(seed), np.arange(25) % 3 == 0
    scores = random.integers(0, 6, (2, 25))
    wins = (np.sign(scores[:, y, None] - scores[:, None, ~y]) + 1) / 2
    test = stats.delong(y, *scores)
    assert_allclose(test.covariance, np.cov(wins.mean(2)) / 9 + np.cov(wins.mean(1)) / 16, atol=1e-15)
    weight = random.uniform(size=25)
    weighted = stats.delong(y, scores[0], sample_weight=weight)
    assert weighted.effect == approx(roc_auc_score(y, scores[0], sample_weight=weight))


def test_delong_hard_cases():
    small, large = (stats.delong([0, 0, 1, 1] * times, [1, 3, 2, 4] * times) for times in (1, 25_000))
    assert (small.effect, small.variance, large.effect) == approx((0.75, 0.125, 0.75))
    assert stats.delong([0, 0, 1, 1], [1, 3, 2, 4], [10, 30, 20, 40]).pvalue == 1
    assert small.statistic == approx(np.log(3) / (0.125**0.5 / (0.75 * 0.25)))
    assert stats.delong([0, 1, 0, 1], 1 + np.arange(4) * 1e-9).effect == 0.75
    assert stats.delong(np.arange(14) > 6, np.arange(14)).zero_variance


def test_asah(reference):
    expected, read = reference
    table, figures = read("asah.csv"), expected["asah"]["recomputed"]
    for name, interval in figures["auc_ci95"].items():
        test = stats.delong(table["outcome"], table[name], scale="plain")
        wanted = [figures["auc"][name], figures["auc_variance"][name], *interval]
        assert [test.effect, test.variance, test.low, test.high] == approx(wanted, rel=1e-10)
    for pair, wanted in figures["delong_paired"].items():
        test = stats.delong(table["outcome"], *(table[name] for name in pair.split("_minus_")))
        found = [test.statistic, test.pvalue, test.low, test.high]
        assert found == approx([wanted["z"], wanted["p"], *wanted["ci95"]], rel=1e-10)


@given(SEEDS, st.sampled_from([3, 9, 20, 50, 70]))
def test_wilcoxon_matches_scipy(seed, n):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    test = stats.wilcoxon(a, b)
    assert (test.statistic, test.pvalue) == approx(tuple(scipy_stats.wilcoxon(a, b)))
    assert test.significant == (test.statistic <= test.critical_value)
    for side in ("less", "greater"):
        one = stats.wilcoxon(a, b, alternative=side)
        assert one.pvalue == approx(scipy_stats.wilcoxon(a, b, alternative=side).pvalue)
        assert (one.significant, one.low) == (one.statistic <= one.critical_value, test.low)
    if n in (9, 20, 50):
        shifts = [test.low - 1e-9, test.low + 1e-9, test.high - 1e-9, test.high + 1e-9]
        assert [stats.wilcoxon(a - shift, b).significant for shift in shifts] == [True, False, False, True]


@pytest.mark.parametrize(("zeros", "name"), [("drop", "wilcox"), ("pratt", "pratt"), ("split", "zsplit")])
def test_wilcoxon_with_ties(zeros, name):
    d = np.array([0, 0, 1, -1, 2, 2, 3, -3, 4])
    tenths = np.arange(9) / 10
    test = stats.wilcoxon(tenths + d / 10, tenths, zeros=zeros)
    peer = scipy_stats.wilcoxon(d, zero_method=name, method=scipy_stats.PermutationMethod())
    assert (test.statistic, test.pvalue) == approx(tuple(peer))
    if zeros != "split":  # There SciPy's variance counts the zeros, whose ranks do not vary.
        peer = scipy_stats.wilcoxon(np.tile(d, 8), zero_method=name)
        assert stats.wilcoxon(np.tile(d, 8), np.zeros(72), zeros=zeros).pvalue == approx(peer.pvalue)
    assert stats.wilcoxon(d, d, zeros=zeros).pvalue == stats.wilcoxon(d, d, exact=False).pvalue == 1


@given(SEEDS, st.integers(85, 900), st.sampled_from([0, 1, 15]), st.sampled_from([0, 12]))
def test_a_large_pseudomedian_and_its_interval(seed, n, decimals, decades):
    random = np.random.default_rng(seed)
    d = (random.exponential(size=n) + 0.5).round(decimals) * 10.0 ** random.integers(-decades, decades + 1, n)
    means = np.sort(np.add.outer(d, d)[np.triu_indices(n)]) / 2
    outer = int(len(means) / 2 + scipy_stats.norm.ppf(0.025) * np.sqrt(n * (n + 1) * (2 * n + 1) / 24))
    assert_allclose(
        numbers(stats.wilcoxon(d, 0 * d))[2:], [np.median(means), *means[[outer, -1 - outer]]], 1e-13
    )


@pytest.mark.parametrize("decimals", [0, 2, 15])
def test_pairwise_sums_over_several_rounds(decimals):
    random = np.random.default_rng(0)
    values = np.sort(random.standard_cauchy(3500).round(decimals))
    sums = np.sort(np.add.outer(values, values)[np.triu_indices(len(values))])
    for count in (2, 60):  # Many places join their margins, so the first round leaves much.
        places = np.sort([0, *random.integers(len(sums), size=count), len(sums) - 1])
        assert_allclose(pairwise_sums_at(values, places), sums[places], 1e-13, 1e-13)


@pytest.mark.parametrize("k", [2, 3, 8, 25])
def test_nemenyi_matches_the_studentized_range(k):
    pairs = stats.nemenyi(np.random.default_rng(0).normal(size=(12, k)) + np.linspace(0, 2, k)).pairs
    peer = scipy_stats.studentized_range.sf(abs(pairs["statistic"]) * 2**0.5, k, np.inf)
    assert_allclose(pairs["pvalue"], peer, rtol=0, atol=1e-12)
    far = stats.nemenyi([np.arange(k)] * 100).pairs.sort_values("pvalue").iloc[0]
    assert far["pvalue"] == approx(far["unadjusted"] * k * (k - 1) / 2, rel=1e-6, abs=0)
    assert stats.nemenyi(np.ones((3, k))).pvalue == 1


@given(SEEDS, st.integers(3, 6), st.integers(3, 12))
def test_friedman_matches_scipy_with_ties(seed, k, n):
    table = np.random.default_rng(seed).integers(0, 4, (n, k))
    table[0] = np.arange(k)
    test = stats.friedman(table)
    assert (test.statistic, test.pvalue) == approx(tuple(scipy_stats.friedmanchisquare(*table.T)), abs=1e-12)


def test_exact_friedman_counts_all_orders():
    table = np.array([[1, 2, 3], [1, 2.5, 2.5], [2, 1, 3], [1, 2, 3]])
    spreads = np.array([np.var(np.sum(rows, axis=0)) for rows in product(*map(permutations, table))])
    assert stats.friedman(table, form="exact").pvalue == approx(np.mean(spreads >= spreads[0] - 1e-9))


def test_far_tails():
    table = [[1, 2, 3]] * 30
    test = stats.friedman(table, higher_is_better=False)
    assert (test.statistic, test.pvalue) == approx((60, 9.36e-14), rel=1e-3, abs=0)
    assert test.significant_pairs == [(0, 1), (0, 2), (1, 2)]
    for form in ("F", "exact"):
        assert stats.friedman(table, form=form).pvalue == approx(6.0**-29, abs=0, rel=1e-9)
    assert 0 < stats.nemenyi(table * 3).pvalue < 1e-39
    assert stats.nemenyi(table[:10]).critical_difference == approx(1.0481, abs=5e-5)
    assert [stats.friedman(np.ones((4, 3)), form=form).pvalue for form in ("chi-square", "F", "exact")] == [
        1
    ] * 3


def test_demsar(reference):
    expected, read = reference
    figures, derived = expected["demsar"]["recomputed"], expected["demsar"]["derived"]
    ranks, auc = (read(name).set_index("dataset") for name in ("demsar_ranks.csv", "demsar_auc.csv"))
    chi, f = (stats.friedman(ranks, False, form=form, tie_correction=False) for form in ("chi-square", "F"))
    found = [chi.statistic, f.statistic, f.critical_value, chi.critical_difference]
    assert found == approx([figures[name] for name in ("chi2_F", "F_F", "F_critical_05", "nemenyi_cd_05")])
    assert list(chi.mean_ranks) == approx(figures["average_ranks"])
    assert stats.friedman(auc).pvalue == approx(derived["from_printed_auc_tie_corrected"]["p"])
    assert stats.friedman(auc, form="F").statistic == approx(derived["from_printed_auc_tie_corrected"]["F_F"])
    control = stats.bonferroni_dunn(ranks, "C4.5", False)
    pairs = control.pairs.set_index("b").loc[expected["demsar"]["versus_c45_order"]]
    assert control.critical_difference == approx(figures["bonferroni_dunn_cd_05"])
    assert [*pairs["statistic"], *pairs["unadjusted"]] == approx(
        figures["versus_c45_z"] + figures["versus_c45_p"]
    )
    assert {better for better, _ in control.significant_pairs} == {"C4.5+m", "C4.5+m+cf"}
    signed = stats.wilcoxon(auc["C4.5+m"], auc["C4.5"], zeros="split")
    assert (signed.r_plus, signed.r_minus, signed.statistic, signed.significant) == (93, 12, 12, True)
    assert stats.wilcoxon(np.arange(1, 15), np.zeros(14)).critical_value == 21
    for level, name in ((0.95, "nemenyi_q_05"), (0.9, "nemenyi_q_10")):
        found = [stats.nemenyi(np.ones((2, k)), level=level).critical_value for k in range(2, 11)]
        assert found == approx(figures[name])


def test_zhou(reference):
    expected, read = reference
    ranks, figures = read("zhou_ranks.csv").set_index("dataset"), expected["zhou"]["recomputed"]
    test = stats.friedman(ranks, False, form="F", tie_correction=False)
    found = [test.statistic, test.critical_value, test.critical_difference]
    assert found == approx([figures[name] for name in ("tau_F", "F_critical_05", "nemenyi_cd_05")])
    assert test.significant_pairs == stats.nemenyi(ranks, False).significant_pairs == [("A", "C")]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_its_definition(pvalues):
    steps = [sum(other >= p for other in pvalues) * p for p in pvalues]
    expected = [min(max(s for s, q in zip(steps, pvalues, strict=True) if q <= p), 1) for p in pvalues]
    assert_allclose(stats.holm(pvalues), expected)


def test_holm_matches_statsmodels_and_keeps_nan():
    pvalues = [0.01, 0.04, 0.04, 0.3, 0.002]
    assert_allclose(stats.holm(pvalues), multipletests(pvalues, method="holm")[1])
    assert_allclose(stats.holm(pd.Series([np.nan, 0.01, 0.03])), [np.nan, 0.03, 0.06])


def test_results_show_themselves():
    a, b, c = np.random.default_rng(0).normal(size=(3, 10))
    ranks = stats.friedman({"<b>": a + 5, r"$\bad$": b, "c": c})
    assert "&lt;b&gt; is better than" in ranks._repr_html_() and "<b>" not in ranks._repr_html_()
    for test in (ranks, stats.wilcoxon(a[:3], b[:3]), *(each(np.arange(10) % 2, a, b) for each in ON_ROWS)):
        assert test.conclusion in repr(pickle.loads(pickle.dumps(test)))
        assert test.low <= test.effect <= test.high and "pvalue" in test.to_frame()
        test.plot().figure.canvas.draw()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.paired_t([1, 2, 3], [1, 2]), "same splits"),
        (lambda: stats.paired_t([1, np.nan], [1, 2]), "NaN at row 1"),
        (lambda: stats.t_test([1]), "at least 2"),
        (lambda: stats.t_test([1, 2], groups=["a", "a"]), "at least 2 groups"),
        (lambda: stats.t_test([1, 2], level=95), "such as 0.95"),
        (lambda: stats.t_test([1, 2], alternative="grater"), "Did you mean 'greater'"),
        (lambda: stats.corrected_t([1, 2], [2, 4], n_train=0, n_test=1), "positive"),
        (lambda: stats.five_by_two_t(np.ones((2, 5)), np.ones((2, 5))), "repeats=5"),
        (lambda: stats.binomial_test(11, 10, 0.5), "count first"),
        (lambda: stats.binomial_test(1, 10), "rate must"),
        (lambda: stats.binomial_test([0.2, 1], rate=0.5), "True or False"),
        (lambda: stats.mcnemar([0, 1], [0.2, 0.9], [0, 1]), "class labels"),
        (lambda: stats.mcnemar(["a", "b"], ["a", "a"], [0, 1]), "class labels"),
        (lambda: stats.mcnemar([0, 1], [0, 1], [0, np.nan]), "b has a missing value"),
        (lambda: stats.mcnemar([0, 1], [0], [0, 1]), "a has length 1"),
        (lambda: stats.mcnemar([], [], []), "y is empty"),
        (lambda: stats.delong([1, 1, 1], [1, 2, 3]), "two classes"),
        (lambda: stats.delong([0, 1, 1], [1, 2, 3]), "at least 2 rows"),
        (lambda: stats.friedman([1, 2, 3]), "row per data set"),
        (lambda: stats.friedman(np.ones((9, 9)), form="exact"), "too many"),
        (lambda: stats.holm([1.5]), "between 0 and 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
