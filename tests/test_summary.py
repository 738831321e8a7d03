"""Standard errors, tests and intervals against statsmodels, and what is said where there are none."""

import pickle
from dataclasses import dataclass

import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import peers
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import PolynomialFeatures

import jaxml as jm

X, Y = peers.regression(120, 2)
TARGETS = {
    "gaussian": Y,
    "binomial": peers.classification(120, 2)[1],
    "poisson": np.random.default_rng(0).poisson(np.exp(0.5 + 0.3 * X[:, 0])),
}
COUNTS = np.random.default_rng(1).integers(0, 4, 120)
families = pytest.mark.parametrize("family", TARGETS)


def unpenalised(family, **options):
    if family == "gaussian":
        return jm.LinearRegression(**options)
    if family == "binomial":
        return jm.LogisticRegression(0, tol=1e-10, **options)
    return jm.PoissonRegression(alpha=0, tol=1e-10, **options)


def terms(X, degree=1, constant=True):
    return PolynomialFeatures(degree, include_bias=constant).fit_transform(X)


def peer(family, design, y, errors="nonrobust"):
    if family == "gaussian":
        return sm.OLS(y, design).fit(cov_type=errors, use_t=True)
    return (sm.Logit if family == "binomial" else sm.Poisson)(y, design).fit(cov_type=errors, disp=False)


def assert_agrees(summary, expected, rows=slice(None)):
    interval = expected.conf_int(1 - summary.level)
    table = np.column_stack([expected.params, expected.bse, expected.tvalues, expected.pvalues, interval])
    assert_allclose(summary.to_frame().iloc[rows], table, rtol=1e-6)
    assert_allclose(
        [summary.log_likelihood, summary.aic, summary.bic, summary.df_residual],
        [expected.llf, expected.aic, expected.bic, expected.df_resid],
    )


def assert_same(one, other):
    assert_allclose(one.to_frame(), other.to_frame(), rtol=1e-6)
    assert_allclose([one.log_likelihood, one.bic], [other.log_likelihood, other.bic])


@families
@pytest.mark.parametrize(("standardize", "fit_intercept"), [(False, True), (True, True), (False, False)])
@pytest.mark.sampled
def test_against_statsmodels(family, standardize, fit_intercept):
    y, design = TARGETS[family], terms(X, 2, fit_intercept)
    model = unpenalised(family, degree=2, standardize=standardize, fit_intercept=fit_intercept).fit(X, y)
    assert_agrees(model.summary(level=0.9), peer(family, design, y))
    assert_agrees(model.summary(errors="HC0"), peer(family, design, y, "HC0"))
    assert list(model.summary().coef.index) == ["intercept"] * fit_intercept + model.term_names_


@pytest.mark.parametrize("standardize", [True, "terms"])
def test_standardised_terms_without_an_intercept(standardize):
    model = jm.LinearRegression(degree=2, standardize=standardize, fit_intercept=False).fit(X, Y)
    design = terms(X, 2, constant=False)
    expected = sm.OLS(Y, design - design.mean(axis=0)).fit()
    assert_agrees(model.summary(), expected, slice(1, None))
    assert_allclose(model.summary().std_error["intercept"], expected.t_test(design.mean(axis=0)).sd.item())


@pytest.mark.parametrize("errors", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_weighted_least_squares(errors):
    live = COUNTS > 0
    weight = COUNTS[live] / COUNTS[live].mean()
    expected = sm.WLS(Y[live], terms(X[live]), weight).fit(
        cov_type=errors.replace("classical", "nonrobust"), use_t=True
    )
    model = jm.LinearRegression().fit(np.where(live[:, None], X, 1e200), Y, 7.0 * COUNTS)
    assert_agrees(model.summary(errors=errors), expected)
    assert_allclose(model.summary().noise_variance, expected.scale)


@families
def test_frequencies_equal_repeated_rows_and_other_weights_have_no_scale(family):
    y, rows = TARGETS[family], np.repeat(np.arange(120), COUNTS)
    weighted, scaled = (unpenalised(family).fit(X, y, COUNTS * unit) for unit in (1, 1e-3))
    repeated = unpenalised(family).fit(X[rows], y[rows])
    for errors in ("classical", "robust", "HC1"):
        assert_same(weighted.summary(errors=errors, frequency_weights=True), repeated.summary(errors=errors))
        assert_same(weighted.summary(errors=errors), scaled.summary(errors=errors))
    assert_same(
        unpenalised(family).fit(X, y, np.full(120, 0.3)).summary(), unpenalised(family).fit(X, y).summary()
    )


def test_relative_weights_of_a_logistic_fit_get_robust_errors():
    y, weight = TARGETS["binomial"], COUNTS + 0.5
    summary = unpenalised("binomial").fit(X, y, weight).summary()
    expected = sm.GLM(y, terms(X), sm.families.Binomial(), var_weights=weight).fit(cov_type="HC0")
    assert summary.errors == "HC0"
    assert_allclose(summary.std_error, expected.bse, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_best_model_of_a_sweep(family):
    y = TARGETS[family]
    result = jm.sweep(unpenalised(family), X, y, {"degree": [1, 2, 4]})
    assert result.best_params["degree"] < 4
    assert_agrees(result.best_model.summary(), peer(family, terms(X, result.best_params["degree"]), y))


def test_a_known_loss_passed_by_the_user():
    model = jm.LinearModel(jm.losses.poisson, jnp.exp, alpha=0).fit(X, TARGETS["poisson"])
    assert_agrees(model.summary(), peer("poisson", terms(X), TARGETS["poisson"]))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.slow
def test_several_classes_are_contrasted_with_the_first(fit_intercept):
    codes = TARGETS["poisson"] % 3
    model = unpenalised("binomial", degree=2, fit_intercept=fit_intercept).fit(X, np.array([*"abc"])[codes])
    for errors, name in (("classical", "nonrobust"), ("robust", "HC0")):
        summary = model.summary(errors=errors)
        expected = sm.MNLogit(codes, terms(X, 2, fit_intercept)).fit(cov_type=name, disp=False)
        table = np.stack([expected.params, expected.bse, expected.tvalues, expected.pvalues]).T
        assert_allclose(summary.to_frame().loc["c"].iloc[:, :4], table[1], rtol=1e-6)
        assert_allclose(summary.std_error["b"], expected.bse[:, 0], rtol=1e-6)
        assert_allclose([summary.bic, summary.df_residual], [expected.bic, expected.df_resid])
    separable = np.where(X[:, 0] > np.median(X[:, 0]), 2, codes % 2)
    with pytest.warns(jm.FitWarning):
        assert "separable" in repr(model.set_params(fit_intercept=True).fit(X, separable).summary())


def test_intervals_for_new_rows():
    weight, new, new_weight = COUNTS + 1.0, X[:5] * 3, np.arange(1.0, 6)
    model = jm.LinearRegression(degree=2).fit(X, Y, weight)
    fitted = sm.WLS(Y, terms(X, 2), weight).fit()
    for given_weight, meant in ((None, np.full(5, weight.mean())), (new_weight, new_weight)):
        expected = fitted.get_prediction(terms(new, 2), weights=meant)
        for kind in ("confidence", "prediction"):
            found = model.predict_interval(new, level=0.8, kind=kind, sample_weight=given_weight)
            assert_allclose(found, expected.conf_int(obs=kind == "prediction", alpha=0.2))
    rows = np.repeat(np.arange(120), COUNTS + 1)
    expected = sm.OLS(Y[rows], terms(X[rows], 2)).fit().get_prediction(terms(new, 2)).conf_int(obs=True)
    assert_allclose(model.predict_interval(new, kind="prediction", frequency_weights=True), expected)


def test_several_targets_are_separate_fits():
    y = pd.DataFrame({"a": Y, "b": Y**2})
    model = jm.Ridge(0).fit(X, y)
    summary = model.summary(errors="robust")
    for position, name in enumerate(y):
        alone = jm.LinearRegression().fit(X, y[name])
        assert_allclose(summary.to_frame().loc[name], alone.summary(errors="HC3").to_frame())
        assert_allclose(summary.aic[name], alone.summary().aic)
        assert_allclose(model.predict_interval(X)[:, position], alone.predict_interval(X))
    assert "b: noise variance" in repr(summary)


@families
@pytest.mark.parametrize(
    ("extra", "undetermined"),
    [
        ([3e6 * X[:, 0]], ["x0", "x2"]),
        ([X[:, 0] + 1e6], ["intercept", "x0", "x2"]),
        ([np.full(120, 0.1)], ["x2"]),
        ([COUNTS > 1, COUNTS <= 1], ["intercept", "x2", "x3"]),
    ],
)
@pytest.mark.sampled
def test_collinear_terms(family, extra, undetermined):
    y, columns = TARGETS[family], np.column_stack([X, *extra])
    summary = unpenalised(family).fit(columns, y).summary()
    expected = peer(family, terms(columns[:, :-1]), y)
    missing = summary.std_error.isna()
    assert list(missing.index[missing]) == undetermined
    assert "collinear" in summary.notes[0]
    assert_allclose(summary.pvalue[~missing], expected.pvalues[~missing.to_numpy()[:-1]], rtol=1e-5)
    assert_allclose(summary.aic, expected.aic)


def test_intervals_only_where_collinear_terms_determine_them():
    columns = np.column_stack([X, X.sum(axis=1)])
    model = jm.LinearRegression().fit(columns, Y)
    assert_allclose(model.predict_interval(columns), jm.LinearRegression().fit(X, Y).predict_interval(X))
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        assert np.isnan(model.predict_interval([[1, 1, 2], [1, 1, 2.001]])[:, 0]).tolist() == [False, True]


def test_a_row_of_leverage_one_spoils_only_its_own_robust_error():
    summary = jm.LinearRegression().fit(np.column_stack([X, np.arange(120) == 0]), Y).summary(errors="HC3")
    assert_allclose(summary.std_error, [*peer("gaussian", terms(X[1:]), Y[1:], "HC3").bse, np.nan])
    assert "leverage 1" in summary.notes[0]


@pytest.mark.parametrize("y", [X @ [0.1, 0] + 7, np.full(120, 0.3), np.zeros(120)])
def test_a_perfect_fit_has_no_p_values(y):
    for errors in ("classical", "robust"):
        summary = jm.LinearRegression().fit(X, y).summary(errors=errors)
        assert not summary.std_error.any() and summary.pvalue.isna().all()
        assert summary.noise_variance == 0 and "perfect" in summary.notes[0]


def test_no_residual_degrees_of_freedom():
    model = jm.LinearRegression().fit(X[:3], Y[:3])
    for errors in ("classical", "HC0"):
        summary = model.summary(errors=errors)
        assert summary.std_error.isna().all() and "degrees of freedom" in summary.notes[0]
    with pytest.raises(ValueError, match="degrees of freedom"):
        model.predict_interval(X)


def test_far_tail_p_values():
    summary = jm.LinearRegression().fit(X, X @ [1, 1e4] + 0.1 * np.sin(np.arange(120))).summary()
    exact = mpmath.betainc(58.5, 0.5, 0, 117 / (117 + summary.statistic["x0"] ** 2), regularized=True)
    assert 0 < exact < 1e-100
    assert_allclose(summary.pvalue["x0"], float(exact), rtol=1e-9)
    assert "<1e-300" in repr(summary)


def test_overdispersed_counts_are_pointed_out():
    y = TARGETS["poisson"]
    assert not unpenalised("poisson").fit(X, y).summary().notes
    assert "errors='robust'" in unpenalised("poisson").fit(X, 5 * y).summary().notes[0]


@dataclass
class UnhashableLoss:
    def __call__(self, y, eta):
        return (y - eta) ** 2


RARE = np.column_stack([X[:, 0], np.arange(120) < 5])


@pytest.mark.filterwarnings("ignore::jaxml.FitWarning")
@pytest.mark.parametrize(
    ("model", "columns", "y", "reason"),
    [
        (jm.Ridge(), X, Y, "alpha=0"),
        (jm.LogisticRegression(), X, Y > 3, "alpha=0"),
        (jm.Lasso(0.1), X, Y, "alpha=0"),
        (jm.LogisticRegression(0, class_weight="balanced"), X, TARGETS["binomial"], "class_weight=None"),
        (jm.LinearModel(UnhashableLoss(), alpha=0), X, Y, "no known likelihood"),
        (jm.LinearRegression(), X[:2], Y[:2], "3 coefficients for 2 rows"),
        (jm.LogisticRegression(0), X, X[:, 0] > X[:, 1], "separable"),
        (jm.LogisticRegression(0), RARE, TARGETS["binomial"] * (1 - RARE[:, 1]), "separable"),
        (jm.LogisticRegression(0, tol=0.3), RARE, TARGETS["binomial"] * (1 - RARE[:, 1]), "separable"),
        (unpenalised("poisson"), RARE, TARGETS["poisson"] * (1 - RARE[:, 1]), "all zero"),
        (jm.LogisticRegression(0, max_iter=1), X, TARGETS["binomial"], "max_iter"),
    ],
)
@pytest.mark.sampled
def test_fits_without_classical_inference_say_why(model, columns, y, reason):
    summary = model.fit(columns, y).summary()
    assert list(summary.to_frame()) == ["coef"] and reason in repr(summary)
    assert_allclose(summary.coef.iloc[1:], model.coef_.ravel())
    assert len(summary.plot().get_yticklabels()) == 2
    with pytest.raises(AttributeError, match=reason):
        _ = summary.pvalue


@families
def test_the_summary_outlives_the_rows_and_the_parameters(family):
    columns, y, weight = np.tile(X, (50, 1)), np.tile(TARGETS[family], 50).astype(float), np.ones(6000)
    expected = peer(family, terms(columns), y.copy(), "HC0")
    model = unpenalised(family).fit(columns, y, weight).set_params(degree=3, fit_intercept=False)
    columns[:], y[:], weight[::2] = 1, 0, 5
    stored = pickle.dumps(model)
    assert len(stored) < 5000
    assert_agrees(pickle.loads(stored).summary(errors="HC0"), expected)


def test_names_stay_text():
    names = ["<b>$a^$</b>", "intercept"]
    summary = jm.LinearRegression().fit(pd.DataFrame(X, columns=names), Y).summary()
    assert list(summary.coef.index) == ["(intercept)", *names]
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" not in summary._repr_html_()
    summary.plot().figure.canvas.draw()


def test_bad_input():
    model = jm.LinearRegression().fit(X, Y)
    for call, message in [
        (lambda: model.summary(level=95), "level must lie between"),
        (lambda: model.summary(errors="hc3"), "Choose from"),
        (lambda: model.summary(frequency_weights=COUNTS), "True or False"),
        (lambda: model.predict_interval(X, kind="predict"), "Did you mean 'prediction'"),
        (lambda: jm.Ridge().fit(X, Y).predict_interval(X), "alpha=0"),
        (lambda: unpenalised("binomial").fit(X, TARGETS["binomial"]).summary(errors="HC3"), "least squares"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        jm.LinearRegression().summary()


@given(st.integers(0, 10**6), st.floats(-12, 12), st.floats(-12, 12), st.floats(-1e5, 1e5))
def test_tests_of_the_highest_terms_ignore_units_and_origins(seed, x_power, y_power, origin):
    columns, y = peers.regression(120, 2, seed)
    moved = (columns + origin) * [10**x_power, 10**-x_power]
    summary = jm.LinearRegression(degree=2).fit(moved, (y + origin) * 10**y_power).summary(errors="robust")
    expected = peer("gaussian", terms(columns, 2), y, "HC3")
    assert_allclose(summary.statistic.iloc[3:], expected.tvalues[3:], rtol=1e-6, atol=1e-7)


def test_standard_errors_follow_a_unit_beyond_the_range_of_float32():
    X, y = np.random.default_rng(0).normal(5, 1, (2, 50, 1))
    plain, huge = (jm.LinearRegression().fit(X * unit, y[:, 0]).summary() for unit in (1, 1e50))
    assert_allclose(huge.std_error * [1, 1e50], plain.std_error)
