"""Least squares from a file gives what it gives from memory, and never holds the file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import ShuffleSplit

import jaxml as jm
from jaxml.core import matrices, parquet, protocol

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(9000, 3)) + np.array([0, 3, 1e5])
Y = X[:, 0] * X[:, 1] + RANDOM.normal(size=9000)
GRID, BUDGET = {"degree": [1, 2], "alpha": np.logspace(-2, 3, 20)}, 200_000


@pytest.fixture(params=["mapped", "parquet"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "MIN_MAPPED_CELLS", 1)

    def store(X):
        if request.param == "mapped":
            np.save(tmp_path / "X.npy", X)
            return np.load(tmp_path / "X.npy", mmap_mode="r")
        frame = pd.DataFrame(X, index=RANDOM.permutation(len(X))).add_prefix("x").assign(y=Y)
        frame.to_parquet(tmp_path / "X.parquet", row_group_size=1234)
        columns, y = jm.scan_parquet(tmp_path / "X.parquet", "y")
        assert np.array_equal(y, Y)
        return columns

    return store


def streamed(monkeypatch, *arguments, **options):
    """The result, and the number of passes."""
    passes, pieces = [], protocol.Job.pieces
    with monkeypatch.context() as patch:
        patch.setattr(protocol.Job, "rows", property(lambda job: pytest.fail("The file was loaded.")))
        patch.setattr(protocol.Job, "pieces", lambda job: passes.append(1) or pieces(job))
        return jm.sweep(*arguments, memory_budget=BUDGET, **options), len(passes)


def assert_same(result, expected):
    for metric in expected.test:
        assert_allclose(result.test[metric], expected.test[metric], rtol=1e-8)
        assert_allclose(result.train[metric], expected.train[metric], rtol=1e-8)
    assert_allclose(result.best_model.coef_, expected.best_model.coef_, rtol=1e-6, atol=1e-9)


def test_one_pass_serves_every_block(stored, monkeypatch):
    model, options = jm.Ridge(standardize=True), {"cv": jm.kfold(3, repeats=2), "sample_weight": Y > -3}
    result, n_passes = streamed(monkeypatch, model, stored(X), Y, GRID, **options)
    assert (result.path, n_passes) == ("moments", 1)
    assert_same(result, jm.sweep(model, X, Y, GRID, **options))


def test_any_metric_on_rows_in_any_order(stored, monkeypatch):
    options = {"cv": ShuffleSplit(2, random_state=0), "metrics": ["mae"], "predictions": True}
    result, _ = streamed(monkeypatch, jm.Ridge(), stored(X), Y, {}, **options)
    expected = jm.sweep(jm.Ridge(), X, Y, {}, **options)
    assert_same(result, expected)
    assert_allclose(result.predictions, expected.predictions, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
def test_collinear_columns_are_streamed_too(stored, monkeypatch):
    twice = X[:, [0, 0, 2]]
    result, _ = streamed(monkeypatch, jm.LinearRegression(), stored(twice), Y, {}, cv=2)
    assert result.path == "moments + streamed QR"
    assert_same(result, jm.sweep(jm.LinearRegression(), twice, Y, {}, cv=2))
    assert "streamed" in str(result.best_model.summary())


def test_a_file_within_the_budget_serves_any_model(stored):
    assert_allclose(jm.Lasso(0.1).fit(stored(X), Y).coef_, jm.Lasso(0.1).fit(X, Y).coef_, rtol=1e-12)


def test_a_gap_is_named_by_its_row_in_the_file(stored, monkeypatch):
    spoilt = X.copy()
    spoilt[8001, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN at column '?x?1'?, row 8001"):
        streamed(monkeypatch, jm.Ridge(standardize=True), stored(spoilt), Y, GRID)


def test_changes_to_a_copy_on_write_mapping_survive(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="c")
    mapped[0] = 7
    assert (np.asarray(matrices.Mapped(mapped))[0] == 7).all()
    assert (mapped[0] == 7).all()


def test_parquet_errors_name_the_cause(tmp_path):
    path = tmp_path / "houses.parquet"
    pd.DataFrame({"town": ["a", "b"], "rooms": [1, 2], "price": [1.0, 2.0]}).to_parquet(path)
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        jm.scan_parquet(path, "prize")
    with pytest.raises(ValueError, match="'town' holds"):
        jm.scan_parquet(path, "price")
    columns = parquet.scan_parquet(path, "price", columns=["rooms"])[0]
    assert np.asarray(columns).tolist() == [[1], [2]]
    pd.DataFrame({"rooms": [1, 2, 3]}).to_parquet(path)
    with pytest.raises(ValueError, match="has changed"):
        np.asarray(columns)


def test_a_far_row_fails_the_fits_that_it_drowns_and_no_others(stored, monkeypatch):
    far = X.copy()
    far[5, :2] = 1e9
    cv = [(np.arange(start, 6000), np.arange(6000, 9000)) for start in (0, 9)]
    with pytest.warns(jm.FitWarning, match="outlier"):
        result, _ = streamed(monkeypatch, jm.LinearRegression(), stored(far), Y, {"degree": [1, 2]}, cv=cv)
    assert result.status.values.tolist() == [[jm.Status.OK] * 2, [jm.Status.IMPRECISE, jm.Status.OK]]
