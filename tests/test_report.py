import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model, metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import jaxml as jm

N, TARGET = 100, "房价 $a$ <script>alert(1)</script>"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N, 3))
Y = X @ [1, -2, 0] + RANDOM.normal(size=N)
WEIGHT = RANDOM.uniform(0.5, 2, N)
GRID = {"alpha": [0.1, 10, 1000]}


@pytest.fixture(scope="module")
def plain():
    return jm.report(X, Y, grid=GRID, sample_weight=WEIGHT)


def reference(rows, alpha):
    model = make_pipeline(StandardScaler(), linear_model.Ridge(alpha))
    weight = WEIGHT[rows]
    return model.fit(X[rows], Y[rows], standardscaler__sample_weight=weight, ridge__sample_weight=weight)


def test_scores_and_refit_agree_with_scikit_learn(plain):
    train, test, alpha = plain.train_rows, plain.test_rows, plain.best_params["alpha"]
    assert sorted([*train, *test]) == list(range(N)) and len(test) == 20
    predictions = (
        reference(train, alpha).predict(X[test]),
        np.full(20, np.average(Y[train], weights=WEIGHT[train])),
    )
    for name, metric, sign in (("rmse", metrics.root_mean_squared_error, -1), ("r2", metrics.r2_score, 1)):
        ours, trivial = (metric(Y[test], each, sample_weight=WEIGHT[test]) for each in predictions)
        found = plain.scores.loc[name]
        assert found[["test", "baseline", "gain"]].tolist() == pytest.approx(
            [ours, trivial, sign * (ours - trivial)]
        )
        assert found["low"] < ours < found["high"] and found["gain_low"] < found["gain"] < found["gain_high"]
    assert plain.beats_baseline
    np.testing.assert_allclose(plain.best_model.predict(X), reference(slice(None), alpha).predict(X))
    assert json.loads(json.dumps(plain.to_dict(), allow_nan=False))["best_params"] == plain.best_params


def test_the_test_rows_have_no_say(plain):
    features, y = X.copy(), Y.copy()
    features[plain.test_rows], y[plain.test_rows] = 1e3 * RANDOM.normal(size=(20, 3)), RANDOM.normal(size=20)
    spoilt = jm.report(features, y, grid=GRID, sample_weight=WEIGHT)
    pd.testing.assert_frame_equal(spoilt.sweep.to_frame(), plain.sweep.to_frame(), check_exact=True)
    assert spoilt.diagnosis.to_dict() == plain.diagnosis.to_dict() and not spoilt.beats_baseline


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([12, 60]))
def test_the_default_ridge_agrees_with_scikit_learn(seed, n_rows):
    random = np.random.default_rng(seed)
    x, weight = random.normal(size=(n_rows, 2)), random.integers(1, 4, n_rows)
    features = np.column_stack(
        [1e-4 * x[:, 0], 1e6 + x[:, 1], x[:, 0] > 0, x[:, 0] <= 0, np.full(n_rows, 0.1)]
    )
    y, grid = x[:, 0] * x[:, 1] + random.normal(size=n_rows), {"degree": [1, 3], "alpha": [0.01, 10]}
    result = jm.sweep(
        jm.Ridge(standardize=True), features, y, grid, cv=2, metrics=["mse", "mae"], sample_weight=weight
    )

    def predictions(rows, degree, alpha):
        steps = StandardScaler(), PolynomialFeatures(degree), StandardScaler(), linear_model.Ridge(alpha)
        repeated = np.repeat(rows, weight[rows])
        return make_pipeline(*steps).fit(features[repeated, :4], y[repeated]).predict(features[:, :4])

    for fit in result.to_frame(splits=True).itertuples():
        train, test = list(result.splits)[fit.split]
        errors = predictions(train, fit.degree, fit.alpha) - y
        expected = [np.average(abs(errors[r]) ** p, weights=weight[r]) for r in (train, test) for p in (1, 2)]
        assert [fit.train_mae, fit.train_mse, fit.test_mae, fit.test_mse] == pytest.approx(expected, rel=1e-6)
    expected = predictions(np.arange(n_rows), **result.best_params)
    np.testing.assert_allclose(result.best_model.predict(features), expected, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_default_classifier_agrees_with_scikit_learn(n_classes):
    y, weight = pd.qcut(Y, n_classes, labels=False), np.arange(N) % 3
    grid, names = {"degree": [1, 3], "alpha": [0.01, 30]}, ["log_loss", "accuracy"]
    result = jm.sweep(
        jm.LogisticRegression(standardize=True), X, y, grid, cv=2, metrics=names, sample_weight=weight
    )

    def fitted(rows, degree, alpha):
        model = peers.logistic_regression(alpha, solver="newton-cholesky", tol=1e-12)
        rows = np.repeat(rows, weight[rows])
        return make_pipeline(StandardScaler(), PolynomialFeatures(degree), StandardScaler(), model).fit(
            X[rows], y[rows]
        )

    for fit in result.to_frame(splits=True).itertuples():
        train, test = list(result.splits)[fit.split]
        model, test = fitted(train, fit.degree, fit.alpha), np.repeat(test, weight[test])
        expected = metrics.log_loss(y[test], model.predict_proba(X[test])), model.score(X[test], y[test])
        assert (fit.test_log_loss, fit.test_accuracy) == pytest.approx(expected, rel=1e-5)
    expected = fitted(np.arange(N), **result.best_params).predict_proba(X)
    np.testing.assert_allclose(result.best_model.predict_proba(X), expected, atol=1e-6)


def test_a_small_regression_report_compiles_nothing_and_a_singular_fit_is_passed_on(compilations):
    jm.report(X[:77], Y[:77])
    assert not compilations
    twins = np.array([[1.0, 1], [2, 2], [3, 3], [4, 4]])
    assert jm.Ridge(0, standardize=True).fit(twins, 2 * twins[:, 0]).coef_ == pytest.approx([1, 1])


def test_a_few_groups_support_no_claim():
    result = jm.report(X, Y, groups=np.arange(N) % 4, grid=GRID)
    assert result.n_test_units == 2 and result.scores["gain_low"].iloc[0] > 0 and not result.beats_baseline
    with pytest.raises(ValueError, match="2 to test on"):
        jm.report(X, Y, groups=np.arange(N) % 3)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.in_plots = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.in_plots += [data] * (self.tags[-1:] == ["text"])


def test_a_raw_table_and_its_page(tmp_path):
    patient = np.arange(N) // 2
    frame = pd.DataFrame({"Patient": patient, "<b>x</b>": X[:, 0], "town": ["NA", "北京"] * 50, TARGET: Y})
    frame.loc[3, "<b>x</b>"] = np.nan
    before, result = frame.copy(), jm.report(frame, target=TARGET, grid=GRID)
    assert frame.equals(before) and "host" not in result.sweep.path
    assert not set(patient[result.train_rows]) & set(patient[result.test_rows])
    assert all(
        not set(patient[result.train_rows[a]]) & set(patient[result.train_rows[b]])
        for a, b in result.sweep.splits
    )
    assert np.isfinite(result.best_model.predict(frame.assign(town="Lima"))).all()

    page = Page(result.to_html(tmp_path / "page.html"))
    assert (tmp_path / "page.html").read_text("utf-8").count("<svg") == page.tags.count("svg") >= 3
    assert not {"script", "b", "link"} & {*page.tags, *Page(result._repr_html_()).tags}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert f"true {TARGET}" in page.in_plots


def test_a_classifier_with_a_class_that_only_the_future_has():
    labels = np.where(Y > 0, "None", "NA")
    labels[-1] = "A"
    model = DecisionTreeClassifier(max_depth=2, random_state=0)
    result = jm.report(X, labels, model=model, time=np.arange(N), metrics=["accuracy", "log_loss"], cv=2)
    assert result.test_rows.tolist() == list(range(80, N)) and "'A' has 0" in " ".join(result.notes)
    model.fit(X[:80], labels[:80])
    probability = np.column_stack([np.zeros(20), model.predict_proba(X[80:])])
    expected = model.score(X[80:], labels[80:]), metrics.log_loss(labels[80:], probability)
    assert result.scores["test"].tolist() == pytest.approx(expected)
    assert result.best_model.classes_.tolist() == ["A", "NA", "None"]
    assert "None" in Page(result.to_html()).in_plots


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "either y"),
        ((X[:, 0], Y), "reshape"),
        ((X, X), "one value per row"),
        ((X, 0 * Y), "nothing to predict"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        jm.report(*arguments)


def test_the_manuals_example(tmp_path, monkeypatch):
    text, names = (Path(__file__).parents[1] / "docs/command.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["result"].beats_baseline and names["result"].best_params["degree"] > 1


def test_a_good_fit_to_pure_noise_says_so():
    random = np.random.default_rng(0)
    assert "X may say little about y" in repr(
        jm.report(random.normal(size=(200, 2)), random.normal(size=200))
    )
