import pickle

import jax.numpy as jnp
import numpy as np
import peers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import jaxml as jm

ALPHAS = [0.01, 1.0, 10.0, 100.0]


def searched(model, X, y, grid, outer, inner, scoring):
    found = cross_validate(
        GridSearchCV(model, grid, cv=inner, scoring=scoring), X, y, cv=outer, return_estimator=True
    )
    return abs(found["test_score"]), found["estimator"]


def in_a_loop(model, X, y, grid, outer, inner, weight, groups):
    """Each outer split's choice and weighted squared error, from sweeps that never get its test rows."""
    for train, test in outer.split(X, y, groups):
        own = None if groups is None else groups[train]
        result = jm.sweep(model, X[train], y[train], grid, cv=inner, sample_weight=weight[train], groups=own)
        errors = (result.best_model.predict(X[test]) - y[test]) ** 2
        yield result.best_params, np.average(errors, weights=weight[test])


@settings(max_examples=4)
@given(
    st.integers(0, 1000), st.sampled_from([KFold(3), jm.kfold(3, repeats=2), ShuffleSplit(3, random_state=0)])
)
@pytest.mark.slow
def test_ridge_equals_a_grid_search_inside_cross_val_score(seed, inner):
    X, y = peers.regression(60, seed=seed)
    outer = KFold(3, shuffle=True, random_state=seed)
    result = jm.nested_cv(
        jm.Ridge(degree=2, standardize=True), X, y, {"alpha": ALPHAS}, cv=outer, inner_cv=inner
    )
    peer, grid = peers.on_host(peers.ridge(1, 2, True)), {"ridge__alpha": ALPHAS}
    scores, searches = searched(peer, X, y, grid, outer, inner, "neg_mean_squared_error")
    assert result.path == "moments"
    assert result.params == [{"alpha": search.best_params_["ridge__alpha"]} for search in searches]
    assert_allclose(result.test["mse"], scores, rtol=1e-8)
    assert_allclose(result.inner_scores, [-search.best_score_ for search in searches], rtol=1e-8)
    assert_allclose([result.score, result.standard_error], [scores.mean(), scores.std(ddof=1) / 3**0.5])


@pytest.mark.slow
def test_classifiers_equal_scikit_learn_with_text_labels():
    X, y = peers.classification()
    y, outer, inner = np.array(["no", "yes"])[y], jm.kfold(3), jm.kfold(4)
    result = jm.nested_cv(jm.LogisticRegression(), X, y, {"alpha": ALPHAS}, cv=outer, inner_cv=inner)
    peer = peers.on_host(linear_model.LogisticRegression(tol=1e-10))
    grid = {"C": 1 / np.array(ALPHAS)} if peers.STRENGTH == "C" else {"alpha": ALPHAS}
    assert_allclose(
        result.test["log_loss"], searched(peer, X, y, grid, outer, inner, "neg_log_loss")[0], 1e-5
    )
    model, grid = KNeighborsClassifier(), {"n_neighbors": [1, 9, 25]}
    result = jm.nested_cv(model, X, y, grid, cv=outer, inner_cv=inner, metrics=["roc_auc", "accuracy"])
    assert_allclose(result.test["roc_auc"], searched(model, X, y, grid, outer, inner, "roc_auc")[0])


LINE = jm.FunctionModel(
    lambda key, n_features: jnp.zeros(n_features),
    lambda params, X: X @ params,
    lambda y, eta: (y - eta) ** 2,
    solver="newton",
    epochs=3,
)


@pytest.mark.parametrize(
    ("model", "grid", "inner", "grouped"),
    [
        (jm.Ridge(), {"degree": [1, 2], "alpha": ALPHAS}, GroupKFold(3), True),
        (jm.Ridge(), {"alpha": "auto"}, 3, True),
        (jm.Ridge(), {"alpha": ALPHAS}, jm.leave_one_out(), False),
        (jm.Ridge(), {"alpha": ALPHAS}, jm.out_of_bag(3), True),
        (jm.Lasso(), {"alpha": [0.01, 0.1, 1]}, 3, False),
        (jm.LocalRegression(), {"bandwidth": [0.7, 1.5, 3]}, 3, True),
        (LINE, {"alpha": ALPHAS}, 3, False),
        (DecisionTreeRegressor(random_state=0), [{"max_depth": 1}, {"max_depth": 2}], 3, True),
    ],
)
@pytest.mark.sampled
def test_every_model_equals_a_loop_of_sweeps(model, grid, inner, grouped):
    X, y = peers.regression(60)
    random = np.random.default_rng(0)
    weight, groups = random.integers(4, size=60), np.arange(60) // 3 if grouped else None
    X[0] *= 30  # It moves the "auto" alphas of every split that sees it.
    weight[0] = 1
    result = jm.nested_cv(
        model,
        X,
        y,
        grid,
        cv=3,
        inner_cv=inner,
        sample_weight=weight,
        groups=groups,
        metrics=None if model is LINE else "mse",
    )
    params, scores = zip(*in_a_loop(model, X, y, grid, jm.kfold(3), inner, weight, groups), strict=True)
    assert result.params == [pytest.approx(each) for each in params]
    assert_allclose(result.test[result.metric], scores, rtol=1e-6)


def test_an_outer_leave_one_out_pools_its_predictions():
    X, y = peers.regression(12)
    grid, cv = {"alpha": ALPHAS}, jm.leave_one_out()
    result = jm.nested_cv(jm.Ridge(), X, y, grid, cv=cv, inner_cv=3, metrics=["mse", "r2"])
    errors = searched(linear_model.Ridge(), X, y, grid, cv, jm.kfold(3), "neg_mean_squared_error")[0]
    assert_allclose(result.test["r2"].mean(), 1 - errors.mean() / y.var())
    assert "only 12 rows" in repr(result)


def test_choosing_among_useless_columns_fools_the_sweep_but_not_the_nested_score():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 200)), random.normal(size=40)
    model = DecisionTreeRegressor(max_depth=1, max_features=1)
    result = jm.nested_cv(model, X, y, {"random_state": range(25)}, cv=4, inner_cv=2)
    assert result.inner_scores.mean() < result.score


def test_failed_inner_fits_warn_once_and_are_never_chosen():
    X, y = peers.regression(60)
    with pytest.warns(jm.FitWarning, match="6 of 15 fits raised") as caught:
        result = jm.nested_cv(linear_model.Ridge(), X, y, {"alpha": [-1, 1]}, cv=3, inner_cv=2)
    assert len(caught) == 1 and result.n_failed == 6 and result.params == [{"alpha": 1}] * 3
    with pytest.raises(jm.FitError, match="no candidate has a score"):
        jm.nested_cv(linear_model.Ridge(), X, y, {"alpha": [-1]})
    with pytest.raises(ValueError, match="copies of a row"):
        jm.nested_cv(jm.Ridge(), X, y, {}, cv=jm.out_of_bag())
    with pytest.raises(ValueError, match=r"inner_cv.*fewer folds"):
        jm.nested_cv(jm.Ridge(), X, y, {}, inner_cv=55)


def test_the_result_shows_itself():
    X, y = peers.regression(60)
    result = jm.nested_cv(linear_model.Ridge(), X, y, {"solver": ["svd"], "alpha": [1, 9]}, cv=3, inner_cv=2)
    result = pickle.loads(pickle.dumps(result))
    assert list(result.to_frame()) == ["solver", "alpha", "inner_mse", "test_mse"]
    assert "3 outer splits" in result._repr_html_() and "rough" not in repr(result)
    assert "solver=svd" in result.plot().get_xticklabels()[0].get_text()
