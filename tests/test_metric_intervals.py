from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxml import metrics
from jaxml.metrics import interval, resampled

RANDOM = np.random.default_rng(0)
Y, THREE = np.arange(60) % 2, np.arange(60) % 3
SCORE, OTHER = np.round(stats.norm.cdf(RANDOM.normal(size=(2, 60)) + Y - 0.5), 1)
COLUMNS = RANDOM.dirichlet([1, 1, 1], 60)
UNITS = {"groups": np.arange(60) // 4, "sample_weight": RANDOM.random(60) * (np.arange(60) > 4)}
CASES = [
    (metrics.rmse, np.c_[Y, THREE], np.c_[SCORE, OTHER]),
    (metrics.r2, Y + 1e6, SCORE + 1e6),
    (metrics.log_loss, THREE, COLUMNS),
    (metrics.f1, Y, SCORE > 0.5),
    (partial(metrics.fbeta, beta=2, average="of_means"), THREE, COLUMNS.argmax(axis=1)),
    (partial(metrics.cost_error, costs=[[0, 1], [4, 0]]), Y, SCORE > 0.5),
    (metrics.roc_auc, Y, SCORE),
    (partial(metrics.roc_auc, average="micro"), THREE, COLUMNS),
    (partial(metrics.roc_auc, average="weighted", multi_class="ovo"), THREE, COLUMNS),
    (metrics.average_precision, Y, SCORE),
    (metrics.break_even_point, Y, SCORE),
    (metrics.expected_total_cost, Y, SCORE),
]


@pytest.mark.parametrize("units", [{}, UNITS])
@pytest.mark.parametrize(("metric", "y", "prediction"), CASES)
def test_fast_replicates_equal_the_metric_on_repeated_rows(metric, y, prediction, units):
    options = {"n_resamples": 30, "baseline": prediction[::-1]} | units
    fast = interval(metric, y, prediction, **options)
    plain = interval(lambda y, p, **weights: metric(y, p, **weights), y, prediction, **options)
    assert_allclose(fast.replicates, plain.replicates, atol=1e-9)
    assert fast.estimate == pytest.approx(plain.estimate)


def test_against_scipy():
    y, prediction = np.random.default_rng(1).normal(size=(2, 1000))
    for method in ("bca", "percentile", "basic"):
        found = interval("mae", y, prediction, n_resamples=5000, method=method, level=0.9)
        peer = stats.bootstrap(
            (abs(y - prediction),),
            np.mean,
            n_resamples=3000,
            confidence_level=0.9,
            method=method,
            random_state=np.random.default_rng(0),
        )
        assert_allclose([found.low, found.high], peer.confidence_interval, atol=0.15 * peer.standard_error)


def test_blocks_threads_and_tables_change_nothing(monkeypatch):
    def run():
        return [interval(*case, n_resamples=50, **UNITS) for case in (CASES[3], CASES[6])]

    before = run()
    for name in ("_BLOCK_CELLS", "_THREADED_CELLS", "_MAX_TABLE_CELLS"):
        monkeypatch.setattr(resampled, name, 200)
    for first, second in zip(before, run(), strict=True):
        assert_allclose([*first.replicates, first.low], [*second.replicates, second.low], rtol=1e-9)


@pytest.mark.parametrize("name", ["mse", "roc_auc"])
def test_only_the_units_count(name):
    def ends(*arguments, **options):
        return interval(name, *arguments, **options).to_frame()[["estimate", "low", "high"]]

    alone, weight = ends(Y, SCORE), np.append(np.full(60, 1e-3), np.zeros(60))
    assert_allclose(ends(np.r_[Y, Y], np.r_[SCORE, OTHER], sample_weight=weight), alone)
    copied = interval(name, Y.repeat(5), SCORE.repeat(5), groups=np.arange(300) // 5)
    assert_allclose(copied.replicates, interval(name, Y, SCORE).replicates)
    assert "groups" in copied.covers and (ends(Y, SCORE, seed=1) != alone).any(axis=None)


def test_a_perfect_score_is_not_certain():
    exact = stats.binomtest(60, 60).proportion_ci()
    found = interval("accuracy", Y, Y, groups=np.arange(60))
    assert_allclose([found.low, found.high], exact)
    assert 0.8 < interval("roc_auc", Y, Y).low < exact.low
    flagged = interval("precision", Y, Y * (np.arange(60) < 10), sample_weight=1 + SCORE)
    assert flagged.n_undefined and flagged.low == pytest.approx(stats.binomtest(5, 5).proportion_ci().low)
    tie = interval("error_rate", Y, THREE, baseline=THREE)
    assert_allclose([tie.low, tie.high], [exact.low - 1, 1 - exact.low])


def test_plain_proportions_get_wilsons_interval():
    label = SCORE > 0.5
    right = label == Y
    for name, trials in (("accuracy", right), ("precision", right[label]), ("recall", right[Y == 1])):
        found, peer = interval(name, Y, label), stats.binomtest(int(trials.sum()), len(trials))
        assert_allclose([found.low, found.high], peer.proportion_ci(method="wilson"))


def test_the_least_cost_of_useless_scores_is_not_flattered():
    scores = np.random.default_rng(0).random((10, 60))
    found = [interval("expected_total_cost", Y, score, n_resamples=100) for score in scores]
    assert all(each.estimate < 0.25 for each in found) and sum(each.high >= 0.25 for each in found) >= 8


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "recall", "r2"])
def test_undefined_resamples_are_counted(name):
    with pytest.warns(UserWarning, match="of 1,000 resamples leave the metric undefined"):
        found = interval(name, np.arange(60) < 2, Y)
    assert found.n_undefined == pytest.approx(1000 * (58 / 60) ** 60, abs=35)
    assert_array_equal(np.isfinite([found.low, found.high]), True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"method": "t"}, "Choose from: auto"),
        ({"groups": np.zeros(60)}, "at least 2 groups"),
        ({"groups": [1, 2]}, "groups has length 2"),
        ({"y": np.ones(60)}, "undefined on these rows"),
        ({"metric": partial(metrics.roc_auc, average=None)}, "one is needed"),
        ({"metric": partial(metrics.roc_auc, averge="macro")}, "Did you mean 'average'"),
        ({"metric": lambda y, p: 0.0, "sample_weight": SCORE}, "needs a sample_weight"),
    ],
)
def test_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        interval(**{"metric": "roc_auc", "y": Y, "prediction": SCORE} | changes)


@pytest.mark.parametrize(
    ("shares", "recalls", "n_rows"),
    [
        ([0.97, 0.03], [0.95, 0.8], 150),
        ([0.6, 0.35, 0.05], [0.9, 0.8, 0.4], 100),
        ([0.05] * 20, [0.3] * 20, 120),
        ([0.1107] * 9 + [0.0037], [0.99] * 9 + [0.85], 2700),
    ],
)
def test_balanced_accuracy_is_covered_with_rare_classes(shares, recalls, n_rows):
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        y = np.append(np.arange(len(shares)), random.choice(len(shares), n_rows, p=shares))
        label = np.where(random.random(len(y)) < np.take(recalls, y), y, (y + 1) % len(shares))
        found = interval("balanced_accuracy", y, label, n_resamples=20)
        covered.append(found.low <= np.mean(recalls) <= found.high)
    assert 0.9 <= np.mean(covered) < 1
