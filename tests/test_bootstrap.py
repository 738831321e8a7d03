import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import peers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import PolynomialFeatures

import jaxml as jm
from jaxml.core.draws import Draws
from jaxml.resampling import lazy

WEIGHT = np.random.default_rng(0).integers(4, size=120) / 2
LINE = jm.FunctionModel(
    lambda key, n_features: {"level": jnp.zeros(()), "slopes": jnp.zeros(n_features)},
    lambda params, X: params["level"] + X @ params["slopes"],
    lambda y, eta: (y - eta) ** 2,
    solver="newton",
    epochs=20,
)


def refitted(peer, X, y, splits, weight):
    for train, test in splits:
        train = train[weight[train] > 0]
        yield clone(peer).fit(X[train], y[train], sample_weight=weight[train]), test


@pytest.mark.parametrize(
    ("model", "peer", "shape", "path"),
    [
        (jm.LinearRegression(), linear_model.LinearRegression(), (3, None), "moments"),
        (jm.Ridge(alpha=5), linear_model.Ridge(5), (3, 2), "moments"),
        (jm.Ridge(solver="qr"), linear_model.Ridge(), (3, None), "vmap"),
        (jm.Ridge(), linear_model.Ridge(), (150, None), "dual"),
        (jm.Lasso(alpha=0.3), linear_model.Lasso(0.3, tol=1e-12), (3, None), "homotopy"),
        (peers.on_host(linear_model.Ridge()), linear_model.Ridge(), (3, None), "host"),
        (linear_model.Ridge(5), linear_model.Ridge(5), (3, 2), "moments"),
    ],
)
def test_coefficients_predictions_and_scores_equal_a_loop(model, peer, shape, path):
    X, y = peers.regression(120, shape[0], targets=shape[1])
    result = jm.bootstrap(model, X, y, n_resamples=12, sample_weight=WEIGHT, groups=np.arange(120) // 2)
    fits = list(refitted(peer, X, y, result.splits, WEIGHT))
    errors = [np.average((fit.predict(X) - y)[test] ** 2, 0, WEIGHT[test]).mean() for fit, test in fits]
    assert result.path == path
    assert_allclose(result.coef, [fit.coef_ for fit, _ in fits], atol=1e-7)
    assert_allclose(result.intercept, [fit.intercept_ for fit, _ in fits], atol=1e-7)
    assert_allclose(result.predict(X[:5]), [fit.predict(X[:5]) for fit, _ in fits], atol=1e-7)
    assert_allclose(result.test["mse"], errors, rtol=1e-7)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.floats(0, 10), st.integers(1, 5))
def test_polynomial_ridge_equals_a_pipeline_on_repeated_rows(seed, alpha, n_blocks):
    X, y = peers.regression(120, 2, seed)
    budget = 10**9 if n_blocks == 1 else 30_000
    result = jm.bootstrap(
        jm.Ridge(alpha, degree=2, standardize=True), X, y, n_resamples=9, seed=seed, memory_budget=budget
    )
    for predicted, error, (train, test) in zip(
        result.predict(X), result.test["mse"], jm.out_of_bag(9, seed=seed).split(X), strict=True
    ):
        assert_allclose(predicted, peers.ridge(alpha, 2, True).fit(X[train], y[train]).predict(X), atol=1e-7)
        assert_allclose(error, np.mean((predicted - y)[test] ** 2))


@pytest.mark.parametrize(("alpha", "degree", "n_columns"), [(0, 1, 60), (20, 1, 60), (3, 2, 10)])
def test_many_terms_equal_a_loop(alpha, degree, n_columns):
    X, y = peers.regression(600, n_columns)
    weight = np.tile(WEIGHT, 5)
    options = {"n_resamples": 16, "sample_weight": weight, "groups": np.arange(600) // 2}
    masked = np.where(weight[:, None] > 0, X, 1e100)
    result = jm.bootstrap(jm.Ridge(alpha, degree=degree), masked, y, **options)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    fits = list(refitted(linear_model.Ridge(alpha, solver="svd"), terms, y, result.splits, weight))
    errors = [np.average((fit.predict(terms) - y)[test] ** 2, 0, weight[test]) for fit, test in fits]
    assert result.path == "conjugate gradients"
    assert_allclose(result.coef, [fit.coef_ for fit, _ in fits], atol=1e-8)
    assert_allclose(result.intercept, [fit.intercept_ for fit, _ in fits], atol=1e-8)
    assert_allclose(result.test["mse"], errors, rtol=1e-9)


def test_many_terms_that_the_penalty_dwarfs_keep_their_digits():
    X, y = peers.regression(400, 60)
    result = jm.bootstrap(jm.Ridge(5), X * 1e-12, y, n_resamples=16)
    assert result.path == "conjugate gradients"
    expected = [(y[train] - y[train].mean()) @ X[train] * 1e-12 / 5 for train, _ in result.splits]
    assert_allclose(result.coef, expected, rtol=1e-8)


def test_many_terms_notice_a_missing_level_and_a_far_target():
    X, y = peers.regression(400, 60)
    X[:, 0], y[-1] = np.arange(400) == 0, 1e12
    with pytest.warns(jm.FitWarning, match="determine"):
        result = jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=16)
    assert result.path.startswith("conjugate gradients + ")
    for coef, (train, _) in zip(result.coef, result.splits, strict=True):
        expected = linear_model.LinearRegression().fit(X[train], y[train]).coef_ if 0 in train else np.nan
        assert_allclose(coef, expected, rtol=1e-7)


def test_large_jobs_and_small_blocks_change_nothing():
    X, y = peers.regression(5000, 6)
    whole, in_blocks = (
        jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=count, memory_budget=budget)
        for count, budget in ((300, 10**9), (150, 10**6))
    )
    assert_allclose(whole.coef[:150], in_blocks.coef, rtol=1e-10)
    assert_allclose(whole.test["mse"][:150], in_blocks.test["mse"], rtol=1e-10)
    train = whole.splits.rows(299, 0)
    assert_allclose(whole.coef[-1], linear_model.LinearRegression().fit(X[train], y[train]).coef_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_equals_a_loop(n_classes):
    X, y = peers.classification()
    y = np.array(["a", "b", "c"])[np.where(np.arange(120) % 4, y, n_classes - 1)]
    result = jm.bootstrap(jm.LogisticRegression(), X, y, n_resamples=10)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    fits = [fit for fit, _ in refitted(peer, X, y, result.splits, np.ones(120))]
    assert_allclose(result.coef, np.squeeze([fit.coef_ for fit in fits]), atol=1e-5)
    assert_allclose(result.intercept, np.squeeze([fit.intercept_ for fit in fits]), atol=1e-5)
    expected = np.array([fit.predict_proba(X) for fit in fits])
    assert_allclose(result.predict(X), expected[..., 1] if n_classes == 2 else expected, atol=1e-5)


@pytest.mark.slow
def test_many_rows_start_from_their_common_fit_and_hand_on_what_does_not_converge():
    X, y = peers.classification(4000, 2)
    weight = np.random.default_rng(0).integers(3, size=4000)
    model = jm.LogisticRegression(alpha=30, degree=2, standardize=True, class_weight={0: 2})
    result = jm.bootstrap(model, X, y, n_resamples=400, sample_weight=weight)
    assert result.path == "resampled Newton"
    for number in (0, 399):
        rows = np.repeat(train := result.splits.rows(number, 0), weight[train])
        peer = peers.logistic(30, 2, True).set_params(logisticregression__class_weight={0: 2})
        assert_allclose(
            result.predict(X[:9])[number], peer.fit(X[rows], y[rows]).predict_proba(X[:9])[:, 1], 1e-6
        )

    X[:, 1], y[:6] = np.arange(4000) < 6, [0, 0, 0, 1, 1, 1]
    with pytest.warns(jm.FitWarning, match="no finite optimum"):
        result = jm.bootstrap(jm.LogisticRegression(alpha=0), X, y, n_resamples=250)
    assert result.path.startswith("resampled Newton + ")
    assert_array_equal(np.isnan(result.coef[:, 1]), [len(set(y[t[t < 6]])) < 2 for t, _ in result.splits])


def test_models_without_coefficients_and_of_the_users_own():
    X, y = peers.regression()
    own, line, local = (
        jm.bootstrap(model, X, y, n_resamples=12)
        for model in (LINE, jm.LinearRegression(), jm.LocalRegression(2))
    )
    assert_allclose(own.coef, np.column_stack([line.intercept, line.coef]), atol=1e-8)
    assert_allclose(own.predict(X), line.predict(X), atol=1e-8)
    assert_allclose(own.scores, line.scores, rtol=0.02)
    assert list(own.to_frame().index[:2]) == ["params['level']", "params['slopes'][0]"]
    expected = [jm.LocalRegression(2).fit(X[train], y[train]).predict(X[:4]) for train, _ in local.splits]
    assert_allclose(local.predict(X[:4]), expected)
    assert not hasattr(local, "coef") and list(local.to_frame().index) == ["mse"]


def test_a_models_own_loss_is_scored_in_full_precision():
    X, y = peers.regression()
    result = jm.bootstrap(
        jm.LinearModel(lambda y, eta: (y - eta) ** 2), X, y, n_resamples=10, metrics=["loss", "mse"]
    )
    assert_allclose(result.scores.loc["loss"], result.scores.loc["mse"], rtol=1e-12)
    assert "use 200 or more" in repr(result)


def test_fits_too_large_to_keep_are_made_again():
    X, y = peers.regression()
    kept, remade = (
        jm.bootstrap(peers.on_host(linear_model.Ridge()), X, y, n_resamples=5, memory_budget=budget)
        for budget in (1e9, 1)
    )
    assert_array_equal(kept.coef, remade.coef)
    assert_allclose(*(each.predict_interval(X, method="basic").low for each in (kept, remade)))


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_textbook_intervals_are_scipys(method):
    X, y = peers.regression(80, 1)
    y = np.exp(y / y.std() / 2)
    result = jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=4000)
    for found, replicates, statistic in [
        (result.coef_interval(method=method), result.coef[:, 0], lambda x, y: np.polyfit(x, y, 1)[0]),
        (
            result.predict_interval([[2.0]], method=method),
            result.predict([[2.0]])[:, 0],
            lambda x, y: np.polyfit(x, y, 1) @ [2, 1],
        ),
    ]:
        given_replicates = type("Given", (), {"bootstrap_distribution": replicates})
        expected = stats.bootstrap(
            (X[:, 0], y),
            statistic,
            paired=True,
            method=method,
            n_resamples=0,
            bootstrap_result=given_replicates,
        ).confidence_interval
        # SciPy interpolates between the ordered replicates differently, so their ranks are compared.
        ranks = np.searchsorted(np.sort(replicates), [[found.low[-1], found.high[-1]], expected])
        assert_allclose(*ranks, atol=2)


def test_default_intervals_are_near_the_classical_ones_where_those_hold():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 2))
    y, new = X @ [1, -1] + random.normal(size=500), np.array([[0, 0], [1, 2], [40, 0]])
    result = jm.bootstrap(jm.LinearRegression(), X, y)
    assert_allclose(result.to_frame()["std_error"], result.model.summary().std_error, rtol=0.12)
    for kind in ("confidence", "prediction"):
        found, expected = (
            result.predict_interval(new, kind=kind),
            result.model.predict_interval(new, kind=kind),
        )
        assert_allclose(found.high - found.low, expected[:, 1] - expected[:, 0], rtol=0.15)


def test_copies_within_a_group_and_the_scale_of_the_weights_add_no_information():
    X, y = peers.regression(40)
    rows = np.repeat(np.arange(40), 3)
    plain = jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=50)
    copied = jm.bootstrap(jm.LinearRegression(), X[rows], y[rows], n_resamples=50, groups=rows)
    padded = jm.bootstrap(
        jm.LinearRegression(), X[rows], y[rows], n_resamples=50, sample_weight=np.tile([0, 7, 0], 40)
    )
    for other in (copied, padded):
        assert_allclose(other.to_frame(), plain.to_frame())
        assert_allclose(other.scores, plain.scores)


def test_the_632_estimates_follow_their_formulas():
    X, y = peers.regression()
    result = jm.bootstrap(jm.Ridge(degree=3), X, y, n_resamples=30, metrics=["mae", "mse", "r2"])
    gaps = y[:, None] - result.model.predict(X)
    for name, losses in (("mae", abs(gaps)), ("mse", gaps**2)):
        apparent, chance, out = losses.diagonal().mean(), losses.mean(), result.test[name].values.mean()
        weight = 0.632 / (1 - 0.368 * (out - apparent) / (chance - apparent))
        expected = [(1 - w) * apparent + w * out for w in (weight, 0.632, 1, 0)]
        assert_allclose(result.scores.loc[name], [*expected, chance])
    assert result.score == result.scores.loc["mae", ".632+"]
    assert result.scores.loc["r2", ["out_of_bag", ".632+", ".632", "apparent"]].is_monotonic_increasing


def test_632_plus_sees_through_a_model_that_only_memorises():
    X, y = np.random.default_rng(0).normal(size=(300, 5)), ["no", "yes"] * 150
    scores = jm.bootstrap(KNeighborsClassifier(1), X, y, n_resamples=20, metrics="accuracy").scores
    assert_allclose(scores.loc["accuracy"], [0.5, 0.684, 0.5, 1, 0.5], atol=0.05)


def test_the_out_of_bag_score_is_mlxtends():
    evaluate = pytest.importorskip("mlxtend.evaluate")
    X, y = peers.regression()
    theirs = evaluate.bootstrap_point632_score(linear_model.Ridge(), X, y, 300, "oob", random_seed=0)
    ours = jm.bootstrap(jm.Ridge(), X, y).scores.loc["mse", "out_of_bag"]
    assert abs(ours - theirs.mean()) < 3 * theirs.std() / 300**0.5


@pytest.mark.slow
def test_failed_resamples_are_counted_and_left_out():
    x, y = np.arange(12.0)[:, None], np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
    with pytest.warns(jm.FitWarning, match="no finite optimum") as caught:
        result = jm.bootstrap(jm.LogisticRegression(alpha=0), x, y, n_resamples=30)
    separable = [x[train][y[train] == 0].max() < x[train][y[train] == 1].min() for train, _ in result.splits]
    assert len(caught) == 1 and result.n_failed == sum(separable) > 0
    assert_array_equal(np.isnan(result.coef[:, 0]), separable)
    assert np.isfinite(result.to_frame()).all(axis=None) and np.isfinite(result.score)
    assert f"Failed resamples: {result.n_failed}" in repr(result) and "Only 12 rows" in repr(result)


@pytest.mark.parametrize("model", [jm.LinearRegression(), peers.on_host(linear_model.LinearRegression())])
def test_a_resample_without_a_rare_category_says_nothing_about_its_coefficient(model):
    X, y = peers.regression()
    X[:, 0] = np.arange(120) < 2
    with pytest.warns(jm.FitWarning, match="do not determine every coefficient"):
        result = jm.bootstrap(model, X, y, n_resamples=30)
    assert_array_equal(np.isnan(result.coef[:, 0]), [train.min() > 1 for train, _ in result.splits])
    assert result.n_failed == 0 < result.n_undetermined and np.isfinite(result.test["mse"]).all()


@pytest.mark.parametrize("wrap", [lambda model: model, jm.Tabular])
def test_a_coefficient_that_tied_counts_make_zero_is_determined(wrap):
    row, model = np.arange(40), wrap(jm.PoissonRegression(alpha=0))
    y = 1 + (row % 4 < 2) * (row > 0)
    result = jm.bootstrap(model, row[:, None] % 2, y, n_resamples=200)
    assert result.n_undetermined == 0 and (abs(result.coef) < 1e-12).any()
    with pytest.warns(jm.FitWarning, match="do not determine every coefficient"):
        result = jm.bootstrap(model, 1 * (row[:, None] < 2), y, n_resamples=200)
    assert_array_equal(np.isnan(result.coef[:, 0]), [train.min() > 1 for train, _ in result.splits])


def test_results_name_what_they_cover_and_keep_the_users_text():
    X, y = peers.regression()
    X = pd.DataFrame(X, columns=["<b>", "$a$", "intercept"])
    result = jm.bootstrap(jm.Ridge(), X, y, n_resamples=40)
    expected, X.iloc[:], y[:] = jm.bootstrap(jm.Ridge(), X, y, n_resamples=40).predict_interval(X), 0, 0
    result, X = pickle.loads(pickle.dumps(result)), pd.DataFrame(peers.regression()[0], columns=X.columns)
    assert_allclose(result.predict_interval(X).to_frame(), expected.to_frame())
    assert "stability range" in repr(result) and "&lt;b&gt;" in result._repr_html_()
    assert "one new y" in repr(result.predict_interval(X, kind="prediction"))
    assert [label.get_text() for label in result.plot().get_yticklabels()][::2] == ["(intercept)", r"\$a\$"]
    assert result.plot("mse").get_xlabel() == "mse" and "95% confidence" in expected.plot().get_ylabel()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, X, y: jm.bootstrap(jm.Ridge(), X, y, n_resamples=1), "n_resamples must be"),
        (lambda r, X, y: jm.bootstrap(jm.Ridge(), X, y, groups=np.ones(120)), "at least 2 groups"),
        (lambda r, X, y: r.coef_interval(level=95), "between 0 and 1"),
        (lambda r, X, y: r.coef_interval(method="bc"), "Did you mean 'bca'"),
        (lambda r, X, y: r.predict_interval(X[:, :2]), "has 2 features"),
        (lambda r, X, y: r.predict_interval(X, kind="prediction", method="bca"), "has one method"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    X, y = peers.regression()
    with pytest.raises(ValueError, match=message):
        call(jm.bootstrap(jm.Ridge(), X, y, n_resamples=40), X, y)


def test_resamples_too_many_to_keep_are_drawn_once(monkeypatch):
    X, y = peers.regression(3000)
    kept = jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=400)
    drawn, draw = [], Draws.counts
    monkeypatch.setattr(lazy, "_KEPT_CELLS", 1)
    monkeypatch.setattr(Draws, "counts", lambda self, *run: drawn.append(run) or draw(self, *run))
    result = jm.bootstrap(jm.LinearRegression(), X, y, n_resamples=400)
    assert len(drawn) <= len(set(drawn)) + 1  # The first few also tell the cost.
    assert np.array_equal(result.splits.offsets, kept.splits.offsets)
    assert np.diff(result.splits.offsets).tolist() == [len(test) for _, test in kept.splits]


def test_polynomials_of_standardised_columns():
    X, y = peers.regression(60, 2)
    model = jm.Ridge(degree=2, standardize="columns")
    result = jm.bootstrap(model, X, y, n_resamples=10)
    train, _ = list(result.splits)[3]
    assert_allclose(result.coef[3], clone(model).fit(X[train], y[train]).coef_, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_metrics_interval_follows_the_unit(unit):
    y, prediction = np.random.default_rng(0).normal(size=(2, 80))
    plain, scaled = (jm.metrics.interval("mse", y * each, prediction * each) for each in (1, unit))
    assert_allclose([scaled.low, scaled.high], np.array([plain.low, plain.high]) * unit**2, rtol=1e-9)
