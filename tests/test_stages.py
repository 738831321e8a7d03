"""scikit-learn's models and pipelines on the compiled path, against scikit-learn's own fits."""

import numpy as np
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.preprocessing import PolynomialFeatures as Terms
from sklearn.preprocessing import StandardScaler as Scaler

import jaxml as jm
from jaxml.core.data import check_data
from jaxml.studies.stages.parts import divide
from jaxml.studies.study import Study

CV, EXACT = KFold(3, shuffle=True, random_state=0), {"tol": 1e-10, "max_iter": 100_000}
X, Y = peers.regression()
LABELS = np.array(["no", "yes"])[peers.classification()[1]]
THREE, WEIGHT = np.digitize(Y, np.quantile(Y, [0.2, 0.6])), np.random.default_rng(0).uniform(0.2, 3, 120)
DEGREES, ALPHAS = {"polynomialfeatures__degree": [1, 2]}, {"ridge__alpha": [0.1, 30]}


def agree(model, grid, X=X, y=Y, rtol=1e-6, **options):
    """A study's scores equal those of the host runner, which fits the estimator as it is."""
    options = {"cv": CV} | options
    found, expected = (jm.sweep(m, X, y, grid, **options) for m in (model, peers.on_host(model)))
    assert expected.path == "host" and type(found.best_model) is type(model)
    for side in ("train", "test"):
        assert_allclose(*(getattr(each, side)[found.metric] for each in (found, expected)), rtol=rtol)
    assert found.best_params == expected.best_params
    return found


STEPS = [Scaler(), Scaler(with_mean=False), Scaler(with_std=False), "passthrough"]
EXPANSIONS = [Terms(), Terms(include_bias=False), Terms(interaction_only=True), Terms((2, 2))]


def only_part(model, y, grid=None):
    study = Study.of(model, X, y, grid or {}, None, None, {})
    (part,) = divide(study.candidate, study.grid, study.data)
    return part


@given(st.sampled_from(STEPS), st.sampled_from(EXPANSIONS), st.sampled_from(STEPS), st.booleans())
def test_the_leading_steps_and_the_twin_make_up_the_pipeline(before, expansion, after, intercept):
    steps = [("a", before), ("b", expansion), ("c", after), ("ridge", Ridge(30, fit_intercept=intercept))]
    part = only_part(model := clone(Pipeline(steps)), Y)
    (alpha,), (degree,) = part.swept["alpha"], part.swept["degree"]
    design = part.model._design(check_data(X, Y, None, classifier=False), degree)
    twin = peers.ridge(alpha, degree, design.standardize, design.fit_intercept)
    if design.standardize == "columns":
        twin = make_pipeline(Scaler(), peers.ridge(alpha, degree))
    assert_allclose(make_pipeline(*part.head, twin).fit(X, Y).predict(X), model.fit(X, Y).predict(X))


def test_a_weighted_elastic_net():
    model = make_pipeline(Scaler(), ElasticNet(l1_ratio=0.2, **EXACT))
    found = agree(model, {"elasticnet__alpha": [0.01, 0.3]}, sample_weight=WEIGHT, rtol=1e-5)
    assert "host" not in found.path and "same optimum" in found.path_reason


def test_penalties_are_translated():
    part = only_part(Lasso(), Y, {"alpha": [0.1, 2]})
    assert type(part.model) is jm.Lasso and part.swept["alpha"].tolist() == [0.1, 2]
    model = peers.logistic_regression(l1_ratio=0.3, solver="saga", class_weight={"no": 2})
    part = only_part(model, LABELS, {"C": [4, np.inf]} if peers.STRENGTH == "C" else {"alpha": [0.25, 0]})
    assert part.swept["alpha"].tolist() == [0.25, 0]
    assert (part.model.l1_ratio, part.model.class_weight) == (0.3, {"no": 2})


@pytest.mark.parametrize("columns", [3, 13], ids=["tall", "wide"])
def test_scaling_only_before_the_expansion_needs_no_work_per_split(columns):
    X, y = peers.regression(n_columns=columns)
    X[:, 1] = 0.5
    found = agree(make_pipeline(Scaler(), Terms(), Ridge()), ALPHAS, X, y)
    assert "host" not in found.path and "per split" not in found.path_reason


def test_equals_grid_search():
    model = make_pipeline(Scaler(), Terms(), Scaler(), Ridge())
    search = GridSearchCV(model, DEGREES | ALPHAS, cv=CV, scoring="neg_mean_squared_error").fit(X, Y)
    found = jm.sweep(model, X, Y, DEGREES | ALPHAS, cv=CV)
    assert found.path == "moments" and "per split" not in found.path_reason
    assert_allclose(found.to_frame()["test_mse"], -search.cv_results_["mean_test_score"])
    assert_array_equal(found.best_model.predict(X), search.predict(X))


@pytest.mark.filterwarnings("ignore::jaxml.FitWarning")
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (peers.on_host(Ridge()), "OwnRidge is not one of"),
        (Ridge(positive=True), "positive=True"),
        (Ridge(solver="sag", random_state=0), "solver='sag'"),
        (Ridge(np.array([1.0])), "not one number"),
        (Ridge(0), "alpha or a degree of 0"),
        (Lasso(max_iter=2), "max_iter=2"),
        (Lasso(tol=0.1), "tol=0.1"),
        (LinearRegression(positive=True), "positive=True"),
        (LogisticRegression(solver="liblinear"), "liblinear"),
    ],
)
def test_anything_else_runs_on_the_host_and_says_why(model, cause):
    y = LABELS if is_classifier(model) else Y
    found = jm.cross_validate(model, X, y)
    assert found.path == "host" and cause in found.path_reason


def test_recognition_can_be_turned_off():
    study, plan = Study.of(Ridge(), X, Y, {}, None, None, {}, recognise=False).split(3, None, 0)
    study.run(outcome := study.prepare(plan, [])[1])
    assert outcome.paths == ["host"]


def test_options_that_scikit_learn_refuses_still_fail():
    with pytest.raises(jm.FitError, match="lbfgs"):
        jm.cross_validate(peers.logistic_regression(l1_ratio=1, solver="lbfgs"), X, LABELS)
    with pytest.warns(jm.FitWarning, match="3 of 9 fits raised"):
        found = jm.sweep(Ridge(), X, Y, {"alpha": [-1, 0.1, 30]}, cv=CV)
    assert found.path == "moments + host"


def test_least_squares_that_scikit_learn_truncates_is_left_to_it():
    assert agree(LinearRegression(), {}, X * [1e8, 1, 1e-8]).path == "host"


def test_a_split_without_a_class_is_left_to_scikit_learn():
    cv = [(np.flatnonzero(THREE > 0)[::2], np.arange(1, 120, 2)), *CV.split(X)][:3]
    found = agree(
        LogisticRegression(class_weight="balanced", **EXACT),
        {peers.STRENGTH: [0.1, 1.0]},
        y=THREE,
        cv=cv,
        sample_weight=WEIGHT,
        rtol=1e-5,
    )
    assert "2 of 6 fits ran on the host, because their training rows lack a class" in found.path_reason


class Counted(TransformerMixin, BaseEstimator):
    fits = []  # noqa: RUF012

    def __init__(self, power=1):
        self.power = power

    def fit(self, X, y):
        self.fits.append(len(X))
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return (X - self.mean_) ** self.power


def test_leading_steps_are_fitted_once_per_split_and_setting_without_compiling(compilations):
    model, grid = (
        make_pipeline(Counted(), Ridge()),
        {"counted__power": [1, 3], "ridge__solver": ["auto", "svd"]},
    )
    agree(model, grid | ALPHAS)
    del Counted.fits[:], compilations[:]
    jm.sweep(model, X, Y, grid | ALPHAS, cv=7, refit=False)
    assert sorted(Counted.fits) == [102] * 2 + [103] * 12 and not compilations


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), jm.out_of_bag(3), [(np.arange(90), np.arange(60, 120))]])
def test_steps_that_read_y_see_the_training_rows_alone(cv):
    model, grid = (
        make_pipeline(Terms(include_bias=False), SelectKBest(f_regression, k=3), PCA(), Ridge()),
        ALPHAS,
    )
    assert "host" not in agree(model, grid, cv=cv, sample_weight=np.arange(120) % 3).path


def test_steps_may_be_swapped_and_the_last_may_be_jaxmls():
    model, gaps = Pipeline([("first", SimpleImputer()), ("last", Ridge())]), np.where(X > 2, np.nan, X)
    grid = [
        {"last__alpha": 30},
        {"first": SimpleImputer(strategy="median"), "last": jm.Ridge(), "last__alpha": 9},
        {"last": Ridge(5)},
        {"last": Ridge(positive=True)},
    ]
    assert agree(model, grid, gaps).path == "moments + host"


def test_sparse_rows():
    codes = np.column_stack([np.arange(120) % 2, X[:, 0]])
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough", sparse_threshold=1)
    assert "host" not in agree(make_pipeline(encode, Ridge()), ALPHAS, codes, rtol=1e-3).path
    assert jm.cross_validate(Ridge(), sparse.eye(120, 2000, format="csr"), Y).path == "host"
    with pytest.raises(jm.FitError, match="sparse"):
        jm.cross_validate(make_pipeline(Scaler(), Ridge()), sparse.csr_array(X), Y)


def test_a_step_that_cross_fits_keeps_its_meaning():
    takes_splitter = TargetEncoder().shuffle is not True  # From scikit-learn 1.9.
    folds = {"cv": KFold(2)} if takes_splitter else {"cv": 2, "shuffle": False}
    model = make_pipeline(TargetEncoder(target_type="continuous", **folds), Ridge())
    assert "differently" in agree(model, ALPHAS, np.round(X)).path_reason


def test_the_bootstrap_predicts_through_each_resamples_own_steps():
    model = make_pipeline(PCA(whiten=True), Ridge())
    found, expected = (jm.bootstrap(m, X, Y, n_resamples=5) for m in (model, peers.on_host(model)))
    assert "host" not in found.path
    assert_allclose(found.predict(X[:7]), expected.predict(X[:7]))


@pytest.mark.parametrize(
    "steps",
    [
        [Scaler(), Terms(), Scaler(), Ridge()],
        [Scaler(), Terms(include_bias=False), Scaler(with_mean=False), Ridge()],
    ],
)
def test_the_winner_on_many_rows_has_the_numbers_of_its_own_fit(steps):
    (X, y), weight = peers.regression(6000), np.arange(6000) % 7 / 2
    found = jm.sweep(make_pipeline(*steps), X, y, DEGREES | ALPHAS, cv=CV, sample_weight=weight).best_model
    expected = peers.fit(clone(found), X, y, weight)
    for one, other in zip(found, expected, strict=True):
        assert vars(one).keys() == vars(other).keys()
        for name in {"coef_", "intercept_", "mean_", "var_", "scale_", "n_samples_seen_"} & vars(one).keys():
            assert np.shape(getattr(one, name)) == np.shape(getattr(other, name))
            assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-8, atol=1e-10)
