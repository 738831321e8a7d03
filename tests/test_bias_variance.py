"""The decomposition against closed forms, plain loops and mlxtend's definitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import jaxml as jm
from jaxml.core.data import check_data
from jaxml.core.plan import TEST, TRAIN
from jaxml.resampling import make_plan
from jaxml.resampling.pairs import PairPlan
from jaxml.studies.curves import measuring, noise
from jaxml.studies.curves.terms import ZeroOneLoss

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (60, 1))
TRUTH = np.sin(3 * X[:, 0])
Y = TRUTH + RANDOM.normal(0, 0.3, 60)
WEIGHT = RANDOM.integers(0, 4, 60).astype(float)
GRID = {"degree": [1, 2], "alpha": [0.1, 10.0]}
FEW = {"n_resamples": 30, "cv": 3}


def by_loop(result, fit, y, weight):
    """Each pair's predictions, with the targets and weights of its test rows, end to end."""
    fits = list(result.resamples)
    found = [fit(train).predict(X[test]) for train, test in fits]
    rows = np.concatenate([test for _, test in fits[::2]])
    return np.concatenate(found[::2]), np.concatenate(found[1::2]), y[rows], weight[rows]


@pytest.mark.parametrize("resample", ["halves", "bootstrap"])
def test_squared_loss_agrees_with_a_loop(resample):
    result = jm.bias_variance(jm.Ridge(), X, Y, GRID, sample_weight=WEIGHT, resample=resample, **FEW)
    assert (result.path, result.error.dims, result.noise_source) == ("moments", ("degree", "alpha"), None)
    for degree, alpha in [(1, 10.0), (2, 0.1)]:
        model = make_pipeline(PolynomialFeatures(degree, include_bias=False), linear_model.Ridge(alpha))
        a, b, y, w = by_loop(
            result, lambda r, m=model: m.fit(X[r], Y[r], ridge__sample_weight=WEIGHT[r]), Y, WEIGHT
        )
        terms = {"error": ((a - y) ** 2 + (b - y) ** 2) / 2, "variance": (a - b) ** 2 / 2}
        for name, values in (terms | {"bias_plus_noise": (a - y) * (b - y)}).items():
            found = getattr(result, name).sel(degree=degree, alpha=alpha)
            assert found == pytest.approx(np.average(values, weights=w), rel=1e-9)
    assert "bias plus noise" in repr(pickle.loads(pickle.dumps(result)))
    with pytest.raises(AttributeError, match="bias_plus_noise"):
        _ = result.bias


def test_moments_agree_with_predictions_and_leave_them_a_perfect_fit(monkeypatch):
    grid, options = (
        {"degree": [1, 2], "alpha": [0, 10.0]},
        {"truth": 5 + X[:, 0] ** 2, "sample_weight": WEIGHT},
    )
    fast = jm.bias_variance(jm.Ridge(), X, options["truth"], grid, **options, **FEW)
    monkeypatch.setattr(measuring, "_from_moments", lambda *_: None)
    plain = jm.bias_variance(jm.Ridge(), X, options["truth"], grid, **options, **FEW)
    pd.testing.assert_frame_equal(fast.to_frame(), plain.to_frame(), rtol=1e-8, atol=1e-20)
    assert fast.error.sel(degree=2, alpha=0) < 1e-20


def test_a_correct_model_has_no_bias_and_the_variance_that_theory_gives():
    random = np.random.default_rng(1)
    x = random.normal(size=(1000, 40))
    truth = x.sum(axis=1)
    y = truth + random.normal(size=1000)
    result = jm.bias_variance(jm.LinearRegression(), x, y, truth=truth)
    assert result.train_size == 450
    assert result.variance == pytest.approx(41 / (450 - 42), rel=0.15)
    assert result.bias < 0.03
    assert result.noise == pytest.approx(1, rel=0.1)
    assert result.error == pytest.approx(float(result.bias + result.variance + result.noise), rel=1e-12)
    customary = jm.bias_variance(jm.LinearRegression(), x, y, truth=truth, resample="bootstrap")
    assert customary.bias > 0.03
    assert customary.error == pytest.approx(float(result.error), rel=0.02)


def test_one_pair_is_unbiased():
    """The mean of 4 rows with unit noise has variance 1/4, and against a truth of 0 no bias."""
    random, cv, found = np.random.default_rng(2), [(np.arange(8), np.arange(8, 10))], []
    for _ in range(150):
        result = jm.bias_variance(DummyRegressor(), X[:10], random.normal(size=10), n_resamples=2, cv=cv)
        found.append(float(result.variance))
    assert np.mean(found) == pytest.approx(0.25, abs=0.06)


def test_the_variance_of_zero_one_loss_has_a_sign():
    loss = ZeroOneLoss(np.zeros((1, 1)), np.full(1, 1 / 3), 2, 1)
    loss.add(np.reshape([1.0, 1, 0] * 2, (6, 1, 1, 1)), np.ones((3, 1), bool))
    error, variance, disagreement, _ = loss.parts()
    np.testing.assert_allclose(
        [error, error - variance, variance, disagreement], [[2 / 3], [1], [-1 / 3], [1 / 3]]
    )


def test_zero_one_loss_agrees_with_a_loop_on_text_labels():
    y, best = (np.array(["low", "mid", "top"])[np.digitize(each, [-0.5, 0.5])] for each in (Y, TRUTH))
    train, test = np.arange(40), np.arange(40, 60)
    result = jm.bias_variance(KNeighborsClassifier(3), X, y, truth=best, cv=[(train, test)], n_resamples=20)
    a, b, *_ = by_loop(result, lambda rows: KNeighborsClassifier(3).fit(X[rows], y[rows]), y, WEIGHT)
    table = pd.DataFrame(np.append(a, b).reshape(20, 20))
    main_errs = np.mean([np.mean(table[n].mode() != y[row]) for n, row in enumerate(test)])
    assert result.error == pytest.approx(np.mean(table.to_numpy() != y[test]))
    assert result.bias_plus_noise == pytest.approx(main_errs)
    assert result.noise == pytest.approx(min(np.mean(best[test] != y[test]), main_errs))
    assert result.instability == pytest.approx(np.mean(a != b))
    assert result.error == pytest.approx(float(result.bias + result.variance + result.noise))


@pytest.mark.parametrize("model", [linear_model.BayesianRidge(), KNeighborsClassifier()])
def test_batches_change_nothing(model, monkeypatch):
    y, grid = (Y > 0, {"n_neighbors": [1, 5]}) if is_classifier(model) else (Y, {"lambda_1": [0.1, 10.0]})
    whole = jm.bias_variance(model, X, y, grid, n_resamples=12, cv=3).to_frame()
    monkeypatch.setattr(measuring, "_MOST_PREDICTIONS", 1)
    pd.testing.assert_frame_equal(jm.bias_variance(model, X, y, grid, n_resamples=12, cv=3).to_frame(), whole)


def test_repeated_inputs_give_the_pure_error():
    x = np.repeat(X[:20], 3, axis=0)
    y = 1e8 + np.sin(3 * x[:, 0]) + Y - TRUTH
    result = jm.bias_variance(jm.Ridge(), x, y, GRID, **FEW)
    assert result.noise_source == "repeated inputs"
    np.testing.assert_allclose(result.noise, (y - 1e8).reshape(20, 3).var(axis=1, ddof=1).mean(), rtol=1e-6)
    np.testing.assert_allclose(result.bias + result.variance + result.noise, result.error, rtol=1e-12)


def test_repeats_within_a_group_or_of_a_few_rows_do_not_count():
    data = check_data(np.repeat(X[:20], 3, axis=0), Y, None, classifier=False)
    assert noise.from_repeats(data, data.weight, np.arange(60) // 3) is None
    data = check_data(np.vstack([X[:57], X[:3]]), Y, None, classifier=False)
    assert noise.from_repeats(data, data.weight, None) is None


def test_repeated_inputs_give_the_bayes_error():
    random = np.random.default_rng(3)
    x = pd.DataFrame({"kind": random.choice(["a", "b"], 4000), "n": random.integers(0, 20, 4000)})
    y = (x["kind"] == "a") ^ (random.random(4000) < 0.2)
    data = check_data(x, y, None, classifier=True, numeric=False)
    assert noise.from_repeats(data, data.weight, None) == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("seed", range(30))
def test_halves_are_disjoint_whole_and_the_sum_of_their_pieces(seed):
    random = np.random.default_rng(seed)
    n = int(random.choice([30, 500]))
    y, weight = random.choice(2, n, p=[0.7, 0.3]), random.choice(3, n, p=[0.1, 0.6, 0.3])
    groups = np.unique(random.integers(0, n // 2, n), return_inverse=True)[1] if seed % 2 else None
    data = check_data(np.zeros((n, 1)), y, weight, classifier=seed % 3 > 0)
    cvs = [jm.kfold(3, repeats=2), 10, jm.holdout(), jm.out_of_bag(2), [(np.arange(20), np.arange(22, 30))]]
    base = make_plan(cvs[seed % 5], data, groups, seed)
    plan = PairPlan(base, 4, data, groups, seed, "halves")
    unit = np.arange(n) if groups is None else groups
    for split in range(0, plan.n_splits, 2):
        first, second, whole = (
            plan.rows(split, TRAIN),
            plan.rows(split + 1, TRAIN),
            base.rows(split // 8, TRAIN),
        )
        assert not set(unit[first]) & set(unit[second])
        assert sorted([*first, *second]) == sorted(set(whole[weight[whole] > 0]))
        if data.classes is not None and groups is None:
            assert set(y[first]) == set(y[second]) == {0, 1}
    assert plan.counted().tolist() == [len(train) for train, _ in plan]
    for splits in (np.arange(plan.n_splits + 1), np.array([3])):
        sets, membership, _ = plan.pieces(splits)
        counts = np.array([np.bincount(rows, minlength=n) for rows in sets])
        for side in (TRAIN, TEST):
            found = membership[:, side, : len(sets)] @ counts
            np.testing.assert_array_equal(found * weight, plan.counts(splits, side, n) * weight)


def test_a_failed_candidate_is_nan_and_never_best():
    with pytest.warns(jm.FitWarning, match="failed fit are NaN"):
        result = jm.bias_variance(
            KNeighborsClassifier(), X, Y > 0, {"n_neighbors": [50, 3]}, n_resamples=6, cv=3
        )
    assert result.to_frame().iloc[0].drop(["n_neighbors", "failed"]).isna().all()
    assert result.best_params == {"n_neighbors": 3}


def test_the_plot_names_the_terms_and_the_sides():
    result = jm.bias_variance(jm.Ridge(), X, Y, GRID, truth=lambda x: np.sin(3 * x), **FEW)
    ax = result.plot(x="alpha")
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    degree = result.best_params["degree"]
    np.testing.assert_array_equal(lines["squared bias"], result.bias.sel(degree=degree))
    assert ax.get_xlabel() == f"alpha (at degree={degree})"
    assert [text.get_text() for text in ax.texts] == ["underfitting →"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": TRUTH[:5]}, "truth has length 5"),
        ({"truth": np.ones((60, 2))}, "truth has 2 columns"),
        ({"n_resamples": 1}, "n_resamples must be"),
        ({"resample": "half"}, "Did you mean 'halves'"),
        ({"groups": np.arange(60) % 2}, "one group only"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.bias_variance(jm.Ridge(), X, Y, **options)
    with pytest.raises(ValueError, match="likeliest label"):
        jm.bias_variance(jm.LogisticRegression(), X, Y > 0, truth=np.full(60, 0.5))


def test_a_classifiers_variance_does_not_vanish_with_many_folds():
    X = np.random.default_rng(0).normal(size=(60, 2))
    parts = jm.bias_variance(KNeighborsClassifier(1), X, X.sum(axis=1) > 0, cv=30, n_resamples=60)
    assert float(parts.variance) > 0.005
