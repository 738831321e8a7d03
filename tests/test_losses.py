"""Several classes, class weights, the named losses, losses with kinks, and a loss's own parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import peers
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import linear_model, svm
from sklearn.datasets import load_diabetes, load_digits, load_wine

import jaxml as jm
from jaxml.core.compiling import float64
from jaxml.core.tracing import check_loss, derivative, trace_rowwise

X, Y = peers.regression()


@pytest.mark.parametrize(
    ("data", "options", "path"),
    [
        (load_wine(return_X_y=True), {"standardize": True}, "shared curvature"),
        (load_wine(return_X_y=True), {"fit_intercept": False, "solver": "newton"}, "vmap"),
        ([array[:400] for array in load_digits(return_X_y=True)], {}, "shared curvature"),
        ((peers.regression(40, 90)[0], np.arange(40) % 4), {}, "dual shared curvature"),
    ],
)
@pytest.mark.filterwarnings("ignore:Line search of Newton")  # The peer's, once it is down to rounding.
@pytest.mark.sampled
def test_multinomial_matches_scikit_learn(data, options, path):
    result = jm.sweep(jm.LogisticRegression(**options), *data, {"alpha": [0.01, 10.0]}, cv=3)
    options = {key: value for key, value in options.items() if key != "solver"}
    expected = peers.loop(peers.logistic, peers.log_loss, *data, [1], [0.01, 10.0], result.splits, **options)
    assert result.path == path
    assert_allclose(result.test["log_loss"], expected[1, 0], rtol=2e-5)
    best, peer = result.best_model, peers.logistic(**result.best_params, **options).fit(*data)
    assert_allclose(best.predict_proba(data[0]), peer.predict_proba(data[0]), atol=1e-6)
    assert_allclose(best.decision_function(data[0]), data[0] @ best.coef_.T + best.intercept_, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"solver": "newton"}, {"l1_ratio": 1.0, "alpha": 0.1}])
@pytest.mark.sampled
def test_a_class_absent_from_a_fold_gets_no_probability(options):
    x, y, cv = np.arange(6.0)[:, None], list("aabbcc"), jm.kfold(3, shuffle=False)
    result = jm.cross_validate(jm.LogisticRegression(**options), x, y, cv=cv, predictions=True)
    assert result.probabilities["class"].values.tolist() == ["a", "b", "c"]
    assert_allclose(result.test["log_loss"], -np.log(np.finfo(float).eps))
    # Two softmax columns share the binary model's coefficient, which halves an L2 penalty.
    binary = jm.LogisticRegression(**{"alpha": 0.5} | options).fit(x[2:], y[2:])
    assert_allclose(result.probabilities[:2, 1:], binary.predict_proba(x[:2]), atol=1e-6)


def test_groups_of_classes_that_separate_have_no_finite_optimum():
    x, y = np.repeat([-2.0, -1, 1, 2], 4)[:, None], [0, 1] * 4 + [2, 3] * 4
    with pytest.warns(jm.FitWarning, match="no finite optimum"):
        jm.LogisticRegression(alpha=0).fit(x, y)


@pytest.mark.parametrize(("n_classes", "class_weight"), [(2, {"c1": 5.0}), (3, "balanced")])
def test_class_weights_act_on_the_fit_alone(n_classes, class_weight):
    labels = np.digitize(Y, np.quantile(Y, [0.7, 0.9][: n_classes - 1]))
    names, weight = np.char.add("c", labels.astype(str)), np.linspace(0.5, 2, len(Y))
    model = jm.LogisticRegression(standardize=True, class_weight=class_weight)
    result = jm.cross_validate(model, X, names, cv=3, sample_weight=weight)
    for score, (train, test) in zip(result.test["log_loss"], result.splits, strict=True):
        peer = peers.logistic(1.0, standardize=True).set_params(logisticregression__class_weight=class_weight)
        peers.fit(peer, X[train], names[train], weight[train])
        assert_allclose(score, peers.log_loss(peer, X[test], labels[test], weight[test]), rtol=1e-6)


def test_poisson_matches_scikit_learn():
    y = np.random.default_rng(0).poisson(np.exp(X @ [0.5, -0.3, 0.1]))
    found = jm.PoissonRegression(alpha=3.0).fit(X, y)
    peer = linear_model.PoissonRegressor(alpha=3 / len(y), solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(found.predict(X), peer.predict(X), rtol=1e-7)


@pytest.mark.parametrize(("ratio", "alpha"), [(0.0, 0.0), (1.0, 5.0)])
@pytest.mark.slow
def test_quantiles_match_the_linear_programme(ratio, alpha):
    weight, quantiles = np.random.default_rng(0).uniform(0.5, 2, len(Y)), [0.03, 0.5, 0.8]
    model = jm.QuantileRegression(alpha=alpha, l1_ratio=ratio, degree=2)
    result = jm.sweep(
        model, X, Y, {"quantile": quantiles}, metrics="mae", sample_weight=weight, predictions=True
    )
    train, test = next(iter(result.splits))
    for found, quantile in zip(result.predictions, quantiles, strict=True):
        final = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha / weight[train].sum())
        peer = peers.fit(peers.pipeline(final, 2), X[train], Y[train], weight[train])
        assert_allclose(found[test], peer.predict(X[test]), atol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, 1e12)])
def test_absolute_error_on_tied_data_in_any_unit(scale, offset):
    x, y = np.round(X), np.round(Y)
    found = jm.LinearModel(lambda y, eta: jnp.abs(y - eta), alpha=0).fit(x, y * scale + offset)
    least = abs(linear_model.QuantileRegressor(alpha=0).fit(x, y).predict(x) - y).mean()
    assert_allclose(abs((found.predict(x) - offset) / scale - y).mean(), least, rtol=1e-6)


@pytest.mark.slow
def test_a_median_that_is_not_unique_and_an_outlier_of_any_size():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    assert not jm.cross_validate(jm.QuantileRegression(alpha=0), x, y, refit=False).status.any()
    near, far = (jm.QuantileRegression().fit(x, np.append(size, y[1:])).predict(x) for size in (1e4, 1e12))
    assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("alpha", [0, 1])
def test_the_median_of_whole_numbers_on_binary_columns_converges(alpha):
    for seed in (2, 9, 17, 49, 57, 62):
        random = np.random.default_rng(seed)
        x = random.integers(0, 2, (40, 2))
        y = np.round(random.normal(size=40) + x @ [0.6, 2]).clip(0)
        assert jm.QuantileRegression(alpha=alpha).fit(x, y).status_ == jm.Status.OK


def test_the_hinge_loss_gives_a_support_vector_machine():
    x, y = peers.classification()
    found = jm.LinearClassifier(lambda y, eta: jnp.maximum(0, 1 - (2 * y - 1) * eta), alpha=2.0).fit(x, y)
    assert_allclose(found.coef_, svm.SVC(kernel="linear", C=0.5, tol=1e-9).fit(x, y).coef_, atol=1e-5)


def test_a_loss_without_a_minimum_says_so():
    with pytest.warns(jm.FitWarning, match="did not converge"):
        assert jm.LinearModel(lambda y, eta: y - eta).fit(X, Y).status_ == jm.Status.NOT_CONVERGED


@pytest.mark.slow
def test_hubers_threshold_is_a_batched_axis_from_nearly_absolute_to_squared():
    (x, y), deltas = load_diabetes(return_X_y=True), [1e-4, 20.0, 1e6]
    options = {"metrics": "mae", "cv": 2, "predictions": True, "refit": False}
    result = jm.sweep(jm.HuberRegression(alpha=0), x, y, {"delta": deltas}, **options)
    train, test = next(iter(result.splits))
    design = np.column_stack([np.ones(len(x)), x * 20])

    def objective(theta):
        residual = y[train] - design[train] @ theta
        pull = np.clip(residual, -20, 20)
        return pull @ (residual - pull / 2), -pull @ design[train]

    middle = minimize(objective, np.zeros(11), jac=True, method="BFGS", tol=1e-10).x
    ends = [linear_model.QuantileRegressor(alpha=0), linear_model.LinearRegression()]
    absolute, squared = (peer.fit(x[train], y[train]).predict(x[test]) for peer in ends)
    assert_allclose(result.predictions[:, test], [absolute, design[test] @ middle, squared], atol=0.01)


@pytest.mark.slow
def test_a_users_keyword_is_swept_by_name_whether_or_not_it_can_be_traced(compilations):
    def scaled(y, eta, weight_below=1.0, power=2):
        return jnp.where(y < eta, weight_below, 1) * ((y - eta) ** 2 if power == 2 else (y - eta) ** 4)

    def scores(grid):
        return jm.sweep(jm.LinearModel(scaled), X, Y, grid, cv=2, metrics="mse").test["mse"].values

    by_name = scores({"power": [2, 4], "weight_below": [0.5, 3.0]})
    whole = scores({"loss_params": [{"power": 2, "weight_below": 3.0}, {"power": 4, "weight_below": 0.5}]})
    assert_allclose(by_name[[0, 1], [1, 0]], whole, rtol=1e-6)
    compilations.clear()
    scores({"power": [2, 4], "weight_below": [0.7, 2.0]})
    assert not compilations
    with pytest.raises(ValueError, match="cannot judge each other"):
        jm.sweep(jm.LinearModel(scaled), X, Y, {"power": [2, 4]})


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        (jm.losses.poisson, "smooth"),
        (lambda y, eta: jnp.where(y > eta, 9, 1) * (y - eta) ** 2, "smooth"),
        (lambda y, eta: eta - y * jnp.log(eta), "partial"),
        (jm.losses.huber, "straight"),
        (jm.losses.quantile, "kinked"),
        (lambda y, eta: jnp.maximum(abs(y - eta) - 5e4, 0) + (y - eta) ** 2 / 1e5, "kinked"),
    ],
)
def test_shapes_of_losses(loss, shape):
    assert check_loss(trace_rowwise("loss", loss, 2), False) == shape


def test_the_quick_slope_of_softplus_equals_jaxs():
    def loss(y, eta):
        return jax.nn.softplus(eta) - y * eta + jnp.logaddexp(2 * eta, y)

    y, eta = np.array([0.0, 1, 1, 0]), np.array([0.0, -3, 900, -900])
    with float64():
        traced = trace_rowwise("loss", loss, 2)
        for _ in range(2):
            loss, traced = derivative(loss), derivative(traced)
            assert_allclose(traced(y, eta), loss(y, eta), atol=1e-15)


@pytest.mark.slow
def test_a_median_ignores_the_origin_of_y_or_says_that_it_cannot():
    y = np.round(Y * 256) / 256
    near, far = (jm.QuantileRegression(alpha=0).fit(X, y + origin) for origin in (0, 1e12))
    assert_allclose(far.coef_, near.coef_, rtol=1e-6)
    with pytest.warns(jm.FitWarning):
        jm.LinearModel(lambda y, eta: abs(y - eta)).fit(X, y + 1e12)


@pytest.mark.parametrize("unit", [1e-99, 1e-140, 1e-200])
@pytest.mark.parametrize("name", ["huber", "quantile"])
def test_a_tiny_target_is_fitted_as_in_any_unit_or_refused(name, unit):
    def fit(unit):
        model = jm.HuberRegression(alpha=0, delta=unit) if name == "huber" else jm.QuantileRegression(alpha=0)
        return model.fit(X, Y * unit).coef_ / unit

    if unit < 1e-100:
        with pytest.raises(ValueError, match="smaller unit"):
            fit(unit)
    else:
        assert_allclose(fit(unit), fit(1.0), rtol=1e-5)
