"""``compare_solvers``. No test depends on how long anything takes."""

import jax
import numpy as np
import optax
import peers
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

import jaxml as jm

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(60, 2)) + 0.3
Y = X[:, 0] * X[:, 1] + X[:, 0] + RANDOM.normal(size=60)
WEIGHT = RANDOM.integers(0, 3, 60)
TERMS = PolynomialFeatures(2, include_bias=False).fit_transform(X)
UNHURRIED = {"sample_weight": WEIGHT, "time_limit": 1e3}


def objective(intercept, coef, l2=2.0, l1=0.0):
    squares = WEIGHT @ (intercept + TERMS @ coef - Y) ** 2 + l2 * coef @ coef
    return squares / 2 / WEIGHT.sum() + l1 * np.abs(coef).sum()


def objective_of(estimator, **penalties):
    estimator.fit(TERMS, Y, sample_weight=WEIGHT)
    return objective(estimator.intercept_, estimator.coef_, **penalties)


def own_newton(objective, init, *, max_iter, tol):
    step = jax.numpy.linalg.solve(jax.hessian(objective)(init), jax.grad(objective)(init))
    return init - step, 1, 0.0, jm.Status.OK


def broken(objective, init, *, max_iter, tol):
    raise RuntimeError("out of <ideas>")


@pytest.fixture(scope="module")
def race():
    entrants = {
        "broken": broken,
        "auto": "auto",
        "textbook": {"solver": "gradient_descent", "learning_rate": 0.1},
        "wild": optax.sgd(50.0),
        "own": own_newton,
        "scikit-learn": linear_model.Ridge(2.0),
        "other alpha": linear_model.Ridge(20.0),
        "tree": DecisionTreeRegressor(),
    }
    return jm.compare_solvers(jm.Ridge(2.0, degree=2), X, Y, entrants, **UNHURRIED)


@pytest.mark.slow
def test_all_are_scored_on_the_models_objective(race):
    table, optimum = race.to_frame(), objective_of(linear_model.Ridge(2.0))
    arrived = table.loc[["auto", "textbook", "own", "scikit-learn"]]
    assert_allclose([race.optimum, *arrived["objective"]], optimum, rtol=1e-9)
    assert (arrived["status"] == "OK").all() and race.fastest in arrived.index
    assert_allclose(table.loc["other alpha", "objective"], objective_of(linear_model.Ridge(20.0)), rtol=1e-12)


def test_those_that_fail_lose_alone_and_say_why(race):
    for name, status, words in [
        ("broken", "RAISED", "RuntimeError: out of"),
        ("wild", "DIVERGED", "lower its learning rate"),
        ("other alpha", "NOT_CONVERGED", "another objective"),
        ("tree", "RAISED", "no coef_"),
    ]:
        row = race.to_frame().loc[name]
        assert row["status"] == status and words in row["note"] and words in repr(race)


def test_a_curve_equals_a_numpy_loop(race):
    runs = race.history.query("solver == 'textbook'")
    design, theta, values = np.c_[np.ones(60), TERMS], np.zeros(6), []
    for _ in range(int(runs["steps"].max())):
        gradient = design.T @ (WEIGHT * (design @ theta - Y)) + 2 * np.append(0, theta[1:])
        theta = theta - 0.1 * gradient / WEIGHT.sum()
        values.append(objective(theta[0], theta[1:]))
    assert len(runs) > 5 and (runs["passes"] == runs["steps"] + 1).all()
    assert_allclose(runs["objective"], np.take(values, runs["steps"].astype(int) - 1), rtol=1e-12)
    assert (runs["distance"] <= race.target).tolist() == [False] * (len(runs) - 1) + [True]


def test_the_plots_and_the_notebook_view(race):
    by_time, by_passes, compiling = race.plot()
    assert {"own", "wild (diverged)"} < {line.get_label() for line in by_time.lines}
    assert "own" not in {line.get_label() for line in by_passes.lines}
    assert len(compiling.patches) == 8 and race.plot("passes").get_xlabel() == "passes over the data"
    assert "&lt;ideas&gt;" in race._repr_html_()
    pyplot.close("all")


@pytest.mark.slow
def test_by_default_every_solver_that_accepts_the_model_runs():
    result = jm.compare_solvers(jm.Lasso(0.1, degree=2), X, Y, **UNHURRIED)
    assert result.to_frame()["status"].to_dict() == dict.fromkeys(["auto", "newton", "proximal"], "OK")
    assert_allclose(
        result.optimum, objective_of(linear_model.Lasso(0.1, tol=1e-14), l2=0, l1=0.1), rtol=1e-12
    )


def test_a_classifier_enters_with_text_labels_and_a_refusal_is_reported():
    labels = np.array(["a", "b", "c"])[np.digitize(Y, [0, 1])]
    entrants = ["normal_equations", peers.logistic_regression(0.5)]
    table = jm.compare_solvers(jm.LogisticRegression(0.5), X, labels, entrants, **UNHURRIED).to_frame()
    assert table["status"].to_dict() == {"normal_equations": "RAISED", "LogisticRegression": "OK"}
    assert "lbfgs" in table.loc["normal_equations", "note"]


@pytest.mark.slow
def test_a_solver_that_cannot_be_traced_runs_as_it_is():
    def in_numpy(objective, init, *, max_iter, tol):
        return np.asarray(own_newton(objective, init, max_iter=1, tol=0)[0]), 1, 0.0, jm.Status.OK

    row = jm.compare_solvers(jm.Ridge(2.0, degree=2), X, Y, [in_numpy], **UNHURRIED).to_frame().iloc[0]
    assert (row.name, row["status"]) == ("in_numpy", "OK") and "could not be compiled" in row["note"]


def test_without_an_optimum_there_is_no_race():
    with pytest.raises(jm.FitError, match="separable"):
        jm.compare_solvers(jm.LogisticRegression(0), X, X[:, 0] > 0, ["normal_equations"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": linear_model.Ridge()}, "linear estimators"),
        ({"solvers": ["lbgfs"]}, "Did you mean 'lbfgs'"),
        ({"solvers": "lbfgs"}, "list or a dict"),
        ({"solvers": []}, "at least one"),
        ({"solvers": [optax.sgd(0.1), optax.sgd(0.2)]}, "name them in a dict"),
        ({"solvers": {"other": {"alpha": 2}}}, "not 'alpha'"),
        ({"target": 0}, "target must be"),
        ({"y": Y[1:]}, "length 59"),
    ],
)
def test_refused_before_compiling(changes, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        jm.compare_solvers(**{"model": jm.Ridge(), "X": X, "y": Y} | changes)
    assert not compilations
