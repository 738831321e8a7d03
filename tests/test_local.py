"""Local regression against a loop of weighted least squares, statsmodels and simulation."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxml as jm
from jaxml.models.local import smoother as local_smoother

GRID = {"degree": [2, 0, 1], "bandwidth": [0.8, 3.0, 1.5]}
PLANS = pytest.mark.parametrize("cv", [jm.kfold(3), jm.leave_one_out()], ids=["k-fold", "leave-one-out"])


@pytest.fixture(params=["moments", "rows"])
def either_way(request, monkeypatch):
    """Small data would never reach the kernel."""
    monkeypatch.setattr(local_smoother, "_KERNEL_CELLS", 0 if request.param == "moments" else np.inf)


class Plain(jm.LocalRegression):
    def routes(self, *arguments):
        return [route._replace(paths=()) for route in super().routes(*arguments)]


def wave(n_rows=40, n_columns=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 + 0.3 * random.standard_normal(n_rows)


def loop(X, y, queries, bandwidth, degree, weight=1.0):
    """Predictions, and the condition number of each query's problem."""
    predictions, conditions = [], []
    for query in queries:
        offsets = (X - query) / bandwidth
        squares = (offsets**2).sum(axis=1)
        root = np.sqrt(weight * np.exp((squares.min() - squares) / 2))
        design = PolynomialFeatures(degree).fit_transform(offsets) * root[:, None]
        norms = np.linalg.norm(design, axis=0) + 1e-300
        coef, _, _, singular = np.linalg.lstsq(design / norms, (y.T * root).T)
        predictions.append(coef[0] / norms[0])
        conditions.append(singular[0] / max(singular[-1], 1e-300) if len(X) >= len(norms) else np.inf)
    return np.array(predictions), np.array(conditions)


def assert_same(one, other, rtol=1e-8):
    for name in one.test:
        assert_allclose(one.test[name], other.test[name], rtol=rtol, atol=1e-12)
        assert_allclose(one.train[name], other.train[name], rtol=rtol, atol=1e-12)
    assert_allclose(one.predictions, other.predictions, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize(
    ("n_columns", "degree", "bandwidth", "offset"),
    [
        (1, 2, 0.003, 1.7e9),
        (2, 0, 0.05, 0),
        (2, 1, 0.03, 1e6),
        (2, 2, 0.06, -1e9),
        (2, 2, 50, 0),
        (18, 1, 2, 1e3),
    ],
)
def test_predictions_equal_weighted_least_squares(n_columns, degree, bandwidth, offset):
    X, y = wave(2000, n_columns)
    X, queries, weight = X + offset, wave(100, n_columns, 1)[0] + offset, np.linspace(0.1, 3, 2000)
    expected, condition = loop(X, y, queries, bandwidth, degree, weight)
    found = jm.LocalRegression(bandwidth, degree=degree).fit(X, y, weight).predict(queries)
    determined = condition < 1e4
    assert determined.mean() > 0.8
    assert_allclose(found[determined], expected[determined], rtol=1e-8, atol=1e-8)


@given(st.integers(0, 10**6), st.integers(1, 200), st.floats(-4, 2), st.integers(0, 2), st.booleans())
def test_any_data_gives_least_squares_or_at_least_a_finite_answer(seed, n_rows, power, degree, tied):
    X, y = wave(n_rows, seed=seed)
    X, queries = X.round() if tied else X, wave(300, seed=seed + 1)[0] * 1.5
    found = jm.LocalRegression(10**power, degree=degree).fit(X, y).predict(queries)
    assert np.isfinite(found).all()
    expected, condition = loop(X, y, queries[:20], 10**power, degree)
    assert_allclose(found[:20][condition < 1e4], expected[condition < 1e4], rtol=1e-8, atol=1e-8)
    swapped = jm.LocalRegression(10**power, degree=degree).fit(X[::-1, ::-1], y[::-1])
    assert_allclose(swapped.predict(queries[:5, ::-1]), found[:5], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_tiny_bandwidths_and_far_queries_give_the_nearest_row(either_way, degree):
    X, y = wave()
    queries = wave(seed=1)[0]
    nearest = ((X - queries[:, None]) ** 2).sum(axis=-1).argmin(axis=1)
    for bandwidth in (1e-4, 1e-90, 1e-300):
        assert_allclose(jm.LocalRegression(bandwidth, degree=degree).fit(X, y).predict(queries), y[nearest])
    far = jm.LocalRegression(degree=degree).fit(X, y).predict([[1e6, 0], [-1e30, 0], [0, 1e200]])
    assert_allclose(far, y[[X[:, 0].argmax(), X[:, 0].argmin(), X[:, 1].argmax()]])


def test_undetermined_directions_get_a_lower_degree(either_way):
    def predict(X, y, queries):
        return jm.LocalRegression(degree=2).fit(X, y).predict(queries)

    assert_allclose(predict([[0.1, 5]] * 3, [1, 2, 6], [[0.1, 5], [3, -2]]), 3)
    assert_allclose(predict([[0, 7], [0, 7], [1, 7]], [0, 2, 3], [[0.5, 7], [2, 9]]), [2, 5])
    x, y = wave(n_columns=1)
    line = np.linspace(-1, 1, 9)[:, None]
    expected = loop(x, y, line, 0.5**0.5, 2)[0]
    assert_allclose(predict(x * [1, 1], y, line * [1, 1]), expected, rtol=1e-9)


@pytest.mark.parametrize("bandwidth", [0.2, 1.0])
def test_one_hot_and_constant_columns_stay_on_the_fast_path(monkeypatch, bandwidth):
    x, y = wave(2000, 1)
    X = np.column_stack([x, np.eye(3)[np.arange(2000) % 3], np.full(2000, 0.1)])
    model, y = jm.LocalRegression(bandwidth, degree=2), y + X[:, 1] * X[:, 0]
    queries = np.vstack([X[:900], [0, 0.5, 0, 0, 0.3]])
    redone, original = [], local_smoother.hat_rows
    monkeypatch.setattr(
        local_smoother, "hat_rows", lambda *given: redone.extend(given[2]) or original(*given)
    )
    found = model.fit(X, y).predict(queries)
    assert 1 <= len(redone) < 200
    monkeypatch.setattr(local_smoother, "_KERNEL_CELLS", np.inf)
    assert_allclose(found[::30], model.predict(queries[::30]), rtol=1e-8)


def test_many_tied_rows_give_their_mean():
    x, y = np.arange(100_000)[:, None] % 2, np.arange(100_000.0)
    assert_allclose(jm.LocalRegression(1e-3).fit(x, y).predict([[0], [0.8]]), [49_999, 50_000])


@pytest.mark.parametrize("unit", [1e-170, 1e-60, 1e170])
def test_the_unit_of_the_columns_changes_nothing(either_way, unit):
    X, y = wave()
    expected = loop(X, y, X, 1.0, 2)[0]
    assert_allclose(
        jm.LocalRegression(unit, degree=2).fit(X * unit, y).predict(X * unit), expected, rtol=1e-8
    )


@PLANS
def test_sweeps_equal_a_loop_over_splits(either_way, cv):
    (X, y), weight = wave(), np.linspace(0.5, 2, 40)
    X[:, 1] *= 1000
    result = jm.sweep(
        jm.LocalRegression(standardize=True), X, y, GRID, cv=cv, sample_weight=weight, metrics=["mse", "mae"]
    )
    assert result.path == "local moments"
    for split, (train, test) in list(enumerate(result.splits))[:3]:
        Z = StandardScaler().fit(X[train], sample_weight=weight[train]).transform(X)
        for degree, bandwidth in zip(*GRID.values(), strict=True):
            error = y - loop(Z[train], y[train], Z, bandwidth, degree, weight[train])[0]
            for rows, scores in ((train, result.train), (test, result.test)):
                for name, power in (("mse", 2), ("mae", 1)):
                    found = scores[name].sel(degree=degree, bandwidth=bandwidth, split=split)
                    assert_allclose(
                        found, np.average(abs(error[rows]) ** power, weights=weight[rows]), rtol=1e-8
                    )
    alone = jm.LocalRegression(standardize=True, **result.best_params).fit(X, y, weight)
    assert_allclose(result.best_model.predict(X), alone.predict(X))


def test_leave_one_out_is_exact_on_many_tiles():
    X, y = wave(2000)
    X[:50] = X[50:100]
    result = jm.cross_validate(
        jm.LocalRegression(0.1), X, y, cv=LeaveOneOut(), predictions=True, train_scores=False, metrics="r2"
    )
    rows = np.arange(0, 2000, 40)
    expected = [loop(np.delete(X, row, 0), np.delete(y, row), X[[row]], 0.1, 1)[0][0] for row in rows]
    assert_allclose(result.predictions[rows], expected, rtol=1e-8)


@PLANS
@pytest.mark.sampled
def test_the_fast_path_equals_the_plain_one_at_any_budget(either_way, cv):
    X, y = wave()
    grid = GRID | {"bandwidth": [0.01, 0.15, 1.0]}
    worst = jm.metrics.custom(lambda y, p: abs(y - p).max(), higher_is_better=False, name="worst")
    options = {"cv": cv, "predictions": True, "metrics": ["mse", worst]}
    fast = jm.sweep(jm.LocalRegression(standardize=True), X, y, grid, **options)
    plain = jm.sweep(Plain(standardize=True), X, y, grid, **options)
    assert plain.path == "vmap"
    assert_same(fast, plain)
    assert_same(fast, jm.sweep(jm.LocalRegression(standardize=True), X, y, grid, memory_budget=1, **options))


def test_listed_candidates_and_several_targets():
    X, y = wave()
    Y, listed = np.column_stack([y, 1e9 - y]), [{"bandwidth": 2}, {"degree": 0}, {"bandwidth": 0.7}]
    result = jm.sweep(jm.LocalRegression(), X, Y, listed, predictions=True)
    train, test = next(iter(result.splits))
    for found, setting in zip(result.predictions, [(2, 1), (1, 0), (0.7, 1)], strict=True):
        assert_allclose(found[test], loop(X[train], Y[train], X[test], *setting)[0], rtol=1e-9)
    assert result.best_model.predict_interval(X).shape == (40, 2, 2)


@PLANS
def test_whole_weights_equal_repeated_rows_and_zero_removes_a_row(either_way, cv):
    (X, y), counts = wave(), np.random.default_rng(0).integers(0, 4, 40)
    rows, model = np.repeat(np.arange(40), counts), jm.LocalRegression(standardize=True)
    spoilt = np.where(counts[:, None] > 0, X, 1e200), np.where(counts > 0, y, 1e200)
    weighted = jm.sweep(model, *spoilt, GRID, cv=cv, sample_weight=counts)
    live = [counts[test].any() for _, test in weighted.splits]
    pairs = [
        (np.isin(rows, train), np.isin(rows, test)) for train, test in weighted.splits if counts[test].any()
    ]
    repeated = jm.sweep(model, X[rows], y[rows], GRID, cv=pairs)
    assert_allclose(weighted.test["mse"][..., live], repeated.test["mse"], rtol=1e-7)
    assert_allclose(weighted.train["mse"][..., live], repeated.train["mse"], rtol=1e-7)


@PLANS
def test_a_held_out_row_changes_nothing_in_its_split(either_way, cv):
    (X, y), model = wave(), jm.LocalRegression(standardize=True)
    before = jm.sweep(model, X, y, GRID, cv=cv, predictions=True)
    row, *others = next(iter(before.splits))[1]
    y[row] = 1e12
    after = jm.sweep(model, X, y, GRID, cv=before.splits, predictions=True)
    assert_allclose(after.predictions[..., row], before.predictions[..., row], rtol=1e-8)
    X[row] += 1e9
    after = jm.sweep(model, X, y, GRID, cv=before.splits, predictions=True)
    assert_allclose(after.predictions[..., others], before.predictions[..., others], rtol=1e-8)
    assert_allclose(after.train["mse"][..., 0], before.train["mse"][..., 0], rtol=1e-8)


def test_new_data_and_bandwidths_compile_nothing(compilations):
    jm.sweep(jm.LocalRegression(), *wave(200), GRID)
    compilations.clear()
    X, y = wave(200, seed=1)
    jm.sweep(jm.LocalRegression(), X.round(), y, GRID | {"bandwidth": [1e-3, 0.1, 9]}, seed=1)
    assert not compilations


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_intervals_at_a_wide_bandwidth_are_those_of_least_squares(either_way, kind):
    (X, y), weight = wave(), np.linspace(0.5, 9, 40)
    peer = sm.WLS(y, sm.add_constant(X), weight).fit()
    expected = peer.get_prediction(sm.add_constant(3 * X), weights=weight.mean()).conf_int(
        kind != "confidence", 0.1
    )
    found = jm.LocalRegression(1e7).fit(X, y, weight).predict_interval(3 * X, level=0.9, kind=kind)
    assert_allclose(found, expected, rtol=1e-8)


def test_intervals_cover_at_their_level():
    """Each target is one more draw of the noise."""
    random = np.random.default_rng(0)
    x, queries = random.uniform(0, 6, (300, 1)), np.linspace(0, 6, 25)[:, None]
    model = jm.LocalRegression(0.3, degree=2).fit(x, np.sin(x) + random.normal(0, 0.5, (300, 400)))
    new = np.sin(queries) + random.normal(0, 0.5, (25, 400))
    for kind, truth in (("confidence", np.sin(queries)), ("prediction", new)):
        low, high = np.moveaxis(model.predict_interval(queries, level=0.9, kind=kind), -1, 0)
        assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.9, abs=0.015)


def test_a_fit_owns_its_rows_and_survives_pickling():
    X, y = wave(2000)
    model, queries = jm.LocalRegression(0.1).fit(X, y), X[:100].copy()
    expected = model.predict(queries)
    X[:], y[:] = 0, 0
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(queries), expected, rtol=1e-14)


def test_training_rows_are_scored_by_default_only_where_that_is_cheap():
    for cv, n_rows, expected in [
        (jm.kfold(), 2000, True),
        (jm.kfold(), 9000, False),
        (jm.leave_one_out(), 999, False),
    ]:
        assert jm.LocalRegression().scores_training_rows(cv.plan(n_rows, None, None)) == expected


def test_scikit_learn_checks(monkeypatch):
    monkeypatch.setattr(local_smoother, "_KERNEL_CELLS", np.inf)
    check_estimator(jm.LocalRegression(3.0), on_skip=None)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bandwidth": 0}, "bandwidth must be a finite number above 0"),
        ({"bandwidth": [1, 2]}, "sweep a dict grid"),
        ({"degree": 3}, "degree must be 0, 1 or 2"),
        ({"degree": -1}, "degree must be a whole number"),
        ({"degree": 2}, "1,326 terms"),
        ({"standardize": "terms"}, "True or False"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        jm.LocalRegression(**parameters).fit(*wave(n_columns=50))


def test_bad_intervals():
    model = jm.LocalRegression().fit([[0]], [1])
    for options, message in [
        ({"level": 95}, "between 0 and 1"),
        ({"kind": "predict"}, "prediction"),
        ({}, "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict_interval([[0]], **options)
