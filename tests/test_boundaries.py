"""Row counts on both sides of each size at which rows are padded, tiled or chunked, or another way is taken.

The first and the last row are heavy and far off, so that losing or repeating either shows at any size.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics

import jaxml as jm

EDGES = 16, 200, 256, 1024, 4096, 8192, 10_000, 2**15, 2**16, 2**17
SIZES = [edge + beyond for edge in EDGES for beyond in (0, 1)]
each_size = pytest.mark.parametrize("n_rows", [pytest.param(size, marks=pytest.mark.slow) for size in SIZES])


def data(n_rows):
    random = np.random.default_rng(n_rows)
    X, weight = random.normal(size=(n_rows, 2)), random.uniform(0.5, 2, n_rows)
    y = X @ [1, -1] + random.normal(size=n_rows)
    weight[[0, -1]], y[[0, -1]] = n_rows / 5, [4, -5]
    return X, y, weight


def predictions(X, y, weight, train):
    return linear_model.Ridge().fit(X[train], y[train], weight[train]).predict(X)


@each_size
@pytest.mark.usefixtures("on_both_backends")
def test_folds_and_the_refit(n_rows):
    X, y, weight = data(n_rows)
    options = {"cv": 2, "sample_weight": weight}
    result = jm.cross_validate(jm.Ridge(), X, y, metrics=["mse", "mae"], predictions=True, **options)
    for split, (train, test) in enumerate(result.splits):
        expected = predictions(X, y, weight, train)
        assert_allclose(result.predictions[test], expected[test], atol=1e-9)
        for scores, rows in ((result.train, train), (result.test, test)):
            for name, power in (("mse", 2), ("mae", 1)):
                errors = abs(expected - y)[rows] ** power
                assert_allclose(scores[name][split], np.average(errors, weights=weight[rows]))
    for model in (result.best_model, jm.Ridge().fit(X, y, weight)):
        assert_allclose(model.predict(X), predictions(X, y, weight, slice(None)), atol=1e-9)
    curve = jm.learning_curve(jm.Ridge(), X, y, train_sizes=[0.5, 1.0], **options)
    assert n_rows % 2 or np.allclose(curve.test["mse"][-1], result.test["mse"])


@each_size
def test_bootstrap_and_leave_one_out(n_rows):
    X, y, weight = data(n_rows)
    resampled = jm.bootstrap(jm.Ridge(), X, y, n_resamples=5, sample_weight=weight)
    for score, (train, test) in zip(resampled.test["mse"].values, resampled.splits, strict=True):
        errors = (predictions(X, y, weight, train) - y)[test] ** 2
        assert_allclose(score, np.average(errors, weights=weight[test]))
    alone = jm.cross_validate(jm.Ridge(), X, y, cv=jm.leave_one_out(), sample_weight=weight, refit=False)
    for row in (0, n_rows // 2, n_rows - 1):
        expected = predictions(X, y, weight, np.arange(n_rows) != row)[row]
        assert_allclose(alone.test["mse"][row], (expected - y[row]) ** 2, rtol=1e-6)


@each_size
def test_a_classifier(n_rows):
    X, y, weight = data(n_rows)
    y, peers = y > 0, {"log_loss": metrics.log_loss, "roc_auc": metrics.roc_auc_score}
    result = jm.cross_validate(jm.LogisticRegression(), X, y, cv=2, metrics=[*peers], sample_weight=weight)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    for split, (train, test) in enumerate(result.splits):
        found = peer.fit(X[train], y[train], weight[train]).predict_proba(X[test])[:, 1]
        for name, metric in peers.items():
            assert_allclose(
                result.test[name][split], metric(y[test], found, sample_weight=weight[test]), 1e-5
            )


@pytest.mark.parametrize("n_rows", [*SIZES, 99_999, 100_000])
def test_metrics(n_rows):
    X, y, weight = data(n_rows)
    cases = [
        (jm.metrics.r2, metrics.r2_score, y, X[:, 0]),
        (jm.metrics.mae, metrics.mean_absolute_error, y, X[:, 0]),
        (jm.metrics.roc_auc, metrics.roc_auc_score, y > 0, X[:, 0].round(1)),
        (jm.metrics.f1, metrics.f1_score, y > 0, X[:, 0] > 0),
    ]
    for ours, theirs, *arrays in cases:
        assert_allclose(ours(*arrays, sample_weight=weight), theirs(*arrays, sample_weight=weight))
