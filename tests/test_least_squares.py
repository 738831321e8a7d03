"""Every least-squares path against a scikit-learn loop, and against exact arithmetic where that fails."""

import numpy as np
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import jaxml as jm
from jaxml.core import cores
from jaxml.models.moments import in_place as moments_in_place

ALPHAS = [1e-3, 1.0, 100.0]
VARIANTS = [(False, True), (True, True), ("terms", True), (False, False), (True, False)]


def check(X, y, degrees, path, *, cv=4, weight=None, solver="auto", alphas=ALPHAS, **options):
    grid = {"degree": degrees, "alpha": alphas}
    result = jm.sweep(jm.Ridge(solver=solver, **options), X, y, grid, cv=cv, sample_weight=weight)
    train, test = peers.loop(peers.ridge, peers.mse, X, y, degrees, alphas, result.splits, weight, **options)
    assert result.path == path
    assert_allclose(result.test["mse"], test, rtol=1e-8, atol=1e-12)
    assert_allclose(result.train["mse"], train, rtol=1e-8, atol=1e-12)
    refitted = peers.fit(peers.ridge(**result.best_params, **options), X, y, weight)
    assert_allclose(result.best_model.predict(X + 0.1), refitted.predict(X + 0.1), rtol=1e-8, atol=1e-9)


def weights(n_rows):
    return np.random.default_rng(1).uniform(0.1, 3, n_rows)


@pytest.mark.parametrize(("standardize", "fit_intercept"), VARIANTS)
@pytest.mark.usefixtures("on_both_backends")
def test_one_alpha_on_several_degrees(standardize, fit_intercept):
    options = {"weight": weights(120), "standardize": standardize, "fit_intercept": fit_intercept}
    check(*peers.regression(targets=2), [1, 2, 3], "moments", alphas=[0.5], **options)


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X.repeat(2, 1)[:, ::2]]
)
@pytest.mark.parametrize("n_threads", [1, 3, 16])
def test_threads_and_tiles_cut_folds_anywhere(layout, n_threads, monkeypatch):
    monkeypatch.setattr(cores, "_n_cores", lambda: n_threads)
    monkeypatch.setattr(cores, "_THREAD_FLOPS", 1)
    monkeypatch.setattr(moments_in_place, "_TILE_CELLS", 1)
    monkeypatch.setattr(moments_in_place, "_SHORTEST_TILE", 1)
    X, y = peers.regression(203, targets=2)
    X, weight = layout(X), weights(203) * (np.arange(203) % 5 > 0)
    X.flags.writeable = y.flags.writeable = False
    check(X, y, [1], "moments", cv=jm.kfold(7, repeats=2), weight=weight)


def test_a_modest_sweep_on_a_cpu_compiles_nothing(compilations):
    X, y = peers.regression(1234, 7)
    grid = {"degree": [1, 2, 3], "alpha": ALPHAS}
    jm.sweep(jm.Ridge(standardize=True), X, y, grid, metrics=["rmse", "r2"], device="cpu")
    assert not compilations


@pytest.mark.parametrize(("standardize", "fit_intercept"), VARIANTS)
@pytest.mark.parametrize(("solver", "path"), [("auto", "moments"), ("qr", "vmap")])
@pytest.mark.sampled
def test_tall(solver, path, standardize, fit_intercept):
    X, y = peers.regression()
    check(
        X,
        y,
        [1, 2, 3],
        path,
        weight=weights(120),
        solver=solver,
        standardize=standardize,
        fit_intercept=fit_intercept,
    )


@pytest.mark.parametrize(("standardize", "fit_intercept"), VARIANTS)
@pytest.mark.parametrize(("solver", "path"), [("auto", "dual"), ("qr", "vmap")])
@pytest.mark.sampled
def test_wide(solver, path, standardize, fit_intercept):
    X, y = peers.regression(30, 12, targets=2)
    check(
        X,
        y,
        [2],
        path,
        weight=weights(30),
        solver=solver,
        standardize=standardize,
        fit_intercept=fit_intercept,
    )


@pytest.mark.parametrize(("standardize", "fit_intercept"), VARIANTS)
def test_wide_columns_are_read_in_tiles(standardize, fit_intercept):
    X, y = peers.regression(30, 4500, targets=2)
    X[:, 7] = 0
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    check(np.asfortranarray(X), y, [1], "dual", weight=weights(30), alphas=[1.0, 1e4], **options)


@given(st.integers(0, 10**6), st.sampled_from([-170, -160, -20, 0, 20, 170]), st.integers(0, 12))
def test_wide_standardised_fits_ignore_a_unit_an_origin_and_rounding_noise(seed, unit, origin):
    X, y = peers.regression(16, 70, seed)
    X[:, 1], X[:, 2] = np.round(8 * X[:, 1]), 0.3
    moved = np.column_stack([X[:, 0] * 10.0**unit, X[:, 1] + 10.0**origin, [0.3, 0.1 + 0.2] * 8, X[:, 3:]])
    found, expected = (jm.cross_validate(jm.Ridge(standardize=True), each, y, cv=3) for each in (moved, X))
    assert_allclose(found.test["mse"], expected.test["mse"], rtol=1e-9)
    assert_allclose(found.best_model.predict(moved), expected.best_model.predict(X), rtol=1e-9)
    assert found.best_model.coef_[2] == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_with_more_targets_than_terms(fit_intercept):
    X, y = peers.regression(21, 2, targets=12)
    check(X, y, [1, 2], "leverage", cv=jm.leave_one_out(), weight=weights(21), fit_intercept=fit_intercept)


def test_degrees_on_both_sides_of_wide():
    check(*peers.regression(30, 12), [1, 2], "moments + dual", standardize=True)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("columns", "degrees", "path"), [(2, [1, 2], "leverage"), (80, [1], "dual leverage")]
)
def test_leave_one_out(columns, degrees, path, fit_intercept):
    X, y = peers.regression(21, columns, targets=2)
    check(X, y, degrees, path, cv=jm.leave_one_out(), weight=weights(21), fit_intercept=fit_intercept)


def test_leave_one_out_standardises_without_the_held_out_row():
    check(*peers.regression(21, 2), [1, 2], "moments", cv=jm.leave_one_out(), standardize=True)


def test_leave_one_out_with_a_row_of_leverage_one():
    X, y = peers.regression(21, 2)
    X[:, 1] = np.arange(21) == 4
    check(X, y, [1], "leverage + moments", cv=jm.leave_one_out(), alphas=[1e-9, 1.0])


@pytest.mark.parametrize(
    "cv",
    [
        jm.kfold(3, repeats=3),
        TimeSeriesSplit(3),
        TimeSeriesSplit(4, max_train_size=30, gap=3),
        ShuffleSplit(3, test_size=0.3, random_state=0),
        ShuffleSplit(3, test_size=0.3, train_size=0.4, random_state=0),
        [(np.arange(90) // 2, np.arange(60, 120))],
    ],
)
@pytest.mark.usefixtures("on_both_backends")
def test_any_splits(cv):
    check(*peers.regression(), [1, 2], "moments", cv=cv, standardize=True)


@pytest.mark.parametrize(("solver", "path"), [("auto", "moments"), ("qr", "vmap")])
@pytest.mark.usefixtures("on_both_backends")
def test_many_targets_and_many_tiles(solver, path):
    check(*peers.regression(5000, 2, targets=9), [1, 2], path, solver=solver)


@pytest.mark.slow
@pytest.mark.usefixtures("on_both_backends")
def test_covered_moments_with_rows_and_splits_spread_over_cores():
    check(
        *peers.regression(33_000, 6),
        [2, 3],
        "moments",
        weight=weights(33_000),
        alphas=[1.0],
        standardize=True,
    )


@pytest.mark.slow
def test_real_data_with_a_binary_column():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    check(X, y, [1, 2, 3], "moments", cv=5, alphas=[0.01, 1.0, 1000.0], standardize=True)


def test_near_perfect_fit_is_scored_from_residuals():
    X, _ = peers.regression()
    y = X @ [1, 2, 3] + 1e-6 * np.random.default_rng(0).normal(size=120)
    for cv in (4, jm.leave_one_out()):
        result = jm.cross_validate(jm.LinearRegression(), X, y, cv=cv)
        expected = peers.loop(peers.ridge, peers.mse, X, y, [1], [0.0], result.splits)[:, 0, 0]
        assert_allclose([result.train["mse"], result.test["mse"]], expected, rtol=1e-6, atol=1e-19)


def awkward_columns(kind, random):
    a, b, c = random.normal(size=(3, 40))
    return {
        "far scales": [a * 1e6, b * 1e-6, c],
        "offset": [a + 1e4, b, c + 2005],
        "duplicate": [a, a, b],
        "nearly duplicate": [a, a + 1e-5 * c, b],
        "one-hot": [a > 0, a <= 0, b],
        "constant": [a, np.full(40, 0.1), b],
        "constant in training": [a, np.arange(40) >= 38, b],
        "balanced signs": [a, (-1.0) ** np.arange(40), b],
        "skewed": [np.exp(2 * a), b, c],
        "held-out outlier": [np.append(a[:-1], 1e7), b, c],
    }[kind]


@pytest.mark.parametrize("standardize", [False, True, "terms"])
@pytest.mark.parametrize(
    "kind",
    [
        "far scales",
        "offset",
        "duplicate",
        "nearly duplicate",
        "one-hot",
        "constant",
        "constant in training",
        "balanced signs",
        "skewed",
        "held-out outlier",
    ],
)
@pytest.mark.sampled
@pytest.mark.usefixtures("on_both_backends")
def test_awkward_columns_against_exact_arithmetic(kind, standardize):
    random = np.random.default_rng(0)
    X = np.column_stack(awkward_columns(kind, random)).astype(float)
    y = random.normal(size=40) + np.sign(X[:, 2] - np.median(X[:, 2]))
    train, test, alphas = np.arange(30), np.arange(30, 40), [0.0, 1e-8, 1e-2, 1e4]
    grid = {"degree": [1, 2], "alpha": alphas}
    result = jm.sweep(jm.Ridge(standardize=standardize), X, y, grid, cv=[(train, test)], refit=False)
    exact = [
        [peers.exact_ridge(X[train], y[train], X[test], a, d, standardize) for a in alphas] for d in (1, 2)
    ]
    # Squaring nearly equal columns leaves a difference of 1e-10, which float64 holds to 6 digits.
    tolerance = 1e-4 if kind == "nearly duplicate" else 1e-8
    assert_allclose(result.test["mse"][..., 0], ((exact - y[test]) ** 2).mean(axis=-1), rtol=tolerance)


def dependent_columns(kind, unit, n_rows):
    """Of a quantity in a small ``unit``, such as money. Whole numbers make the dependence exact."""
    random = np.random.default_rng(0)
    (a, b, c), level = random.normal(size=(3, n_rows)), random.integers(3, size=n_rows)
    y, a, b = a + a * a + b + c + level + random.normal(size=n_rows), (a * unit).round(), (b * unit).round()
    columns = {"copy": [a, 2 * a, c], "total": [a, b, a + b, c], "one-hot": [a, c, *np.eye(3)[level].T]}
    return np.column_stack(columns[kind]), y


@pytest.mark.parametrize("kind", ["copy", "total", "one-hot"])
@pytest.mark.parametrize(("n_rows", "degree", "unit"), [(100, 3, 1e6), (100, 2, 1e12), (20, 4, 1e5)])
@pytest.mark.sampled
def test_dependent_columns_on_far_scales(kind, n_rows, degree, unit):
    X, y = dependent_columns(kind, unit, n_rows)
    degree = 6 if (kind, n_rows) == ("copy", 20) else degree  # Enough terms to be wide.
    X = X if degree < 6 else X / [128, 128, 1]
    exact = peers.exact_ridge(X, y, X, 1.0, degree, False)
    assert_allclose(jm.Ridge(degree=degree).fit(X, y).predict(X), exact, atol=1e-7)
    plain, standardized = (jm.LinearRegression(degree=degree, standardize=s).fit(X, y) for s in (False, True))
    assert_allclose(plain.predict(X), standardized.predict(X), atol=1e-7)


def test_dependent_terms_beyond_all_precision_fail():
    with pytest.raises(jm.FitError, match="far scales"):
        jm.Ridge(degree=6).fit(*dependent_columns("copy", 1e12, 20))


def test_balanced_binary_column_whose_square_is_constant():
    X = np.array([[1, 1, 2, 2, 3, 3, 4, 4, 5, 5], [0, 0, 0, 0, 0, 0, 0, 0, 0, 1], [0, 1] * 5], float).T
    y = np.random.default_rng(0).normal(size=10)
    for standardize in (False, True, "terms"):
        predicted = jm.LinearRegression(degree=3, standardize=standardize).fit(X, y).predict(1 - X)
        assert_allclose(predicted, peers.exact_ridge(X, y, 1 - X, 0, 3, standardize), rtol=1e-8)


@given(st.integers(0, 10**6))
def test_wide_minimum_norm_with_large_duplicate_columns_and_rows(seed):
    X, y = peers.regression(16, 70, seed)
    X[:, 0] *= 1e4
    X[:, 1] = 3 * X[:, 0]
    X[-1] = X[-2]
    expected = np.linalg.pinv(X - X.mean(axis=0), rtol=1e-12) @ (y - y.mean())
    assert_allclose(jm.LinearRegression().fit(X, y).coef_, expected, atol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.slow
def test_leave_one_out_on_collinear_columns_stays_a_closed_form(fit_intercept):
    X, y = peers.regression(210, 2, targets=2)
    X = np.column_stack([X, X[:, 0] > 0, X[:, 0] <= 0])
    options = {"cv": jm.leave_one_out(), "sample_weight": weights(210), "predictions": True}
    fast, plain = (
        jm.sweep(
            jm.Ridge(solver=solver, fit_intercept=fit_intercept),
            X,
            y,
            {"degree": [1, 2], "alpha": [0, 1e-9, 1]},
            **options,
        )
        for solver in ("auto", "qr")
    )
    assert fast.path == "leverage + QR leverage"
    assert_allclose(fast.predictions, plain.predictions, atol=1e-9)
    assert_allclose(fast.train["mse"], plain.train["mse"], rtol=1e-9)


@pytest.mark.parametrize("degree", [4, 8])
@pytest.mark.parametrize("alpha", [0.0, 1e-6, 1.0, 1e6])
@pytest.mark.usefixtures("on_both_backends")
def test_raw_powers_of_years_against_exact_arithmetic(degree, alpha):
    X = np.arange(2000.0, 2024)[:, None]
    y = np.sin(X[:, 0] / 3)
    predicted = jm.Ridge(alpha, degree=degree).fit(X, y).predict(X + 0.5)
    assert_allclose(predicted, peers.exact_ridge(X, y, X + 0.5, alpha, degree, False), atol=1e-7)


@given(st.integers(0, 10**6), st.floats(-12, 12), st.floats(-12, 12), st.floats(-1e3, 1e3))
def test_standardised_scores_ignore_units_origin_and_order(seed, x_power, y_power, origin):
    X, y = peers.regression(seed=seed)
    model, grid = jm.Ridge(standardize=True), {"degree": [1, 2, 3], "alpha": ALPHAS}
    moved = ((X + origin) * [10**x_power, 1, 10**-x_power])[:, ::-1]
    scores = jm.sweep(model, moved, (y + origin) * 10**y_power, grid, cv=4).test["mse"]
    assert_allclose(scores / 100**y_power, jm.sweep(model, X, y, grid, cv=4).test["mse"], rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "n_columns"), [(jm.Ridge(), 70), (jm.Lasso(), 2)])
def test_a_fill_value_fails_wide_and_sparse_fits_too(model, n_columns):
    X, y = peers.regression(40, n_columns)
    X[-1] = 1e30
    with pytest.raises(jm.FitError, match="outlier"):
        jm.cross_validate(model, X, y, cv=[(np.arange(8, 40), np.arange(8))], refit=False)


@pytest.mark.parametrize("far", [1e3, 1e7, 1e30])
def test_an_outlying_row_gives_the_exact_answer_or_a_failure(far):
    X, y = peers.regression(40, 2)
    X[-1] = far, -far / 2
    split, model = (np.arange(8, 40), np.arange(8)), jm.Ridge(degree=3)
    if far > 1e3:
        with pytest.raises(jm.FitError, match="outlier"):
            jm.cross_validate(model, X, y, cv=[split], refit=False)
        with pytest.raises(jm.FitError, match="outlier"):
            model.fit(X[8:], y[8:])
    else:
        expected = np.mean((peers.exact_ridge(X[8:], y[8:], X[:8], 1.0, 3, False) - y[:8]) ** 2)
        assert_allclose(jm.cross_validate(model, X, y, cv=[split], refit=False).test["mse"], expected, 1e-6)
