"""The other studies."""

from functools import partial
from typing import Any

import numpy as np
from mlxtend.evaluate import combined_ftest_5x2cv
from sklearn import linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import jaxml as jm
from bench import curves, resampling
from bench.survey.case import Calls, case
from bench.survey.inputs import Input, make
from bench.survey.sweeps import ALPHAS
from bench.workload import TOLERANCE, Problem

_RESAMPLES = 200


def _models(name: str, kind: str) -> tuple[Input, Any, Any, str]:
    """The input, jaxml's model, scikit-learn's, and the name of its scorer."""
    if kind == "ridge":
        return make(name), jm.Ridge(), linear_model.Ridge(), "neg_mean_squared_error"
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=TOLERANCE)
    return make(name, "classes"), jm.LogisticRegression(), peer, "neg_log_loss"


@case("Ridge cross-validation", ["diabetes", "200000x20"], "ridge")
@case("Logistic cross-validation", ["breast_cancer", "200000x20"], "logistic")
def _cross_validate(name: str, kind: str) -> Calls:
    (X, y, _, splits), model, peer, scoring = _models(name, kind)

    def ours() -> Any:
        result = jm.cross_validate(model, X, y, cv=splits, train_scores=False, refit=False)
        return result.test[result.metric].values

    return {
        "jaxml": ours,
        "cross_val_score": lambda: -model_selection.cross_val_score(peer, X, y, cv=splits, scoring=scoring),
    }


@case("Ridge learning curve", ["diabetes", "50000x50 one-hot"], "ridge")
@case("Logistic learning curve", ["breast_cancer", "20000x20 rare"], "logistic")
def _learning_curve(name: str, kind: str) -> Calls:
    """Each library draws its own subsets, so only the last size is compared."""
    (X, y, _, splits), model, peer, scoring = _models(name, kind)
    options = {"train_sizes": np.linspace(0.2, 1, 9), "cv": splits}

    def ours() -> Any:
        result = jm.learning_curve(model, X, y, **options)
        return result.test[result.metric].values[-1].mean()

    theirs = partial(model_selection.learning_curve, peer, X, y, scoring=scoring, shuffle=True, **options)
    return {"jaxml": ours, "learning_curve": lambda: -theirs()[2][-1].mean()}


@case("Ridge validation curve", ["diabetes", "20000x50 correlated"], "ridge")
@case("Logistic validation curve", ["breast_cancer"], "logistic")
def _validation_curve(name: str, kind: str) -> Calls:
    (X, y, _, splits), model, peer, scoring = _models(name, kind)
    swept = {"param_name": "alpha", "param_range": ALPHAS}
    swept = swept if kind == "ridge" else {"param_name": "C", "param_range": 1 / ALPHAS}

    def ours() -> Any:
        result = jm.validation_curve(model, X, y, "alpha", ALPHAS, cv=splits)
        return result.test[result.metric].values

    theirs = partial(model_selection.validation_curve, peer, X, y, cv=splits, scoring=scoring, **swept)
    return {"jaxml": ours, "validation_curve": lambda: -theirs()[1]}


@case("Nested ridge sweep", ["diabetes", "5000x50 correlated"])
def _nested(name: str) -> Calls:
    (X, y, _, splits), model, peer, scoring = _models(name, "ridge")
    grid, inner = {"alpha": ALPHAS}, model_selection.KFold(5)
    search = model_selection.GridSearchCV(peer, grid, cv=inner, scoring=scoring)
    return {
        "jaxml": lambda: jm.nested_cv(model, X, y, grid, cv=splits, inner_cv=inner).score,
        "GridSearchCV": lambda: -model_selection.cross_val_score(search, X, y, cv=splits).mean(),
    }


@case("Least-squares bootstrap", ["diabetes", "100000x5", "2000x200"], False)
@case("Logistic bootstrap", ["breast_cancer", "20000x10 rare", "5000x100"], True)
def _bootstrap(name: str, logistic: bool) -> Calls:
    data = make(name, "classes" if logistic else "values")
    problem = Problem(data.X, data.y, np.arange(_RESAMPLES), (1,), None, False)
    model, loop = jm.LinearRegression(), resampling.normal_equations
    if logistic:
        options = {"solver": "newton-cholesky", "tol": TOLERANCE}
        model, loop = jm.LogisticRegression(), partial(resampling.scikit_learn, "LogisticRegression", options)
    return {"jaxml": resampling.jaxml_bootstrap(model, problem), "a loop": loop(problem, None)}


@case("Bias and variance, degrees 1-2", ["diabetes", "5000x10 correlated"])
def _bias_variance(name: str) -> Calls:
    data = make(name)
    problem = Problem(
        data.X, data.y, np.array([1, 2]), (1,), model_selection.check_cv(data.splits[:1]), False
    )
    return {"jaxml": curves.jaxml_parts(problem), "mlxtend": curves.mlxtend_parts(problem)}


@case("Comparing two ridges", ["diabetes", "50000x20"])
def _compare(name: str) -> Calls:
    """On five halvings each, which differ, so there is nothing to agree on."""
    X, y, *_ = make(name)
    ours = partial(jm.compare, {"a": jm.Ridge(), "b": jm.Ridge(1e3)}, X, y, cv=jm.five_by_two())
    theirs = partial(combined_ftest_5x2cv, linear_model.Ridge(), linear_model.Ridge(1e3), X, y)
    return {"jaxml": lambda: np.nan * ours().pvalue, "mlxtend": lambda: theirs()[1]}


@case("Ridge diagnosis", ["diabetes", "20000x8 correlated"], "ridge")
@case("Logistic diagnosis", ["5000x5"], "logistic")
def _diagnose(name: str, kind: str) -> Calls:
    """The peer does less: a learning curve, and ten alphas and one higher degree tried within each split."""
    (X, y, _, splits), model, peer, scoring = _models(name, kind)
    pipeline = make_pipeline(PolynomialFeatures(1, include_bias=False), peer)
    penalty = "ridge__alpha" if kind == "ridge" else "logisticregression__C"
    grid = [{penalty: ALPHAS[::2]}, {"polynomialfeatures__degree": [2]}]
    search = model_selection.GridSearchCV(pipeline, grid, cv=3, scoring=scoring)

    def ours() -> float:
        jm.diagnose(model, X, y, cv=splits)
        return np.nan

    def theirs() -> float:
        sizes = np.linspace(0.25, 1, 4)
        model_selection.learning_curve(peer, X, y, train_sizes=sizes, cv=splits, scoring=scoring)
        return model_selection.cross_val_score(search, X, y, cv=splits).mean()

    return {"jaxml": ours, "GridSearchCV": theirs}
