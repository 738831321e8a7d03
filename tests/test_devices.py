"""Where and in what precision a study runs must not change its answer."""

import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxml as jm
from jaxml.core import devices, matrices, sorting
from jaxml.resampling import on_device

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)) + np.array([0, 5, 1e6])
Y = X[:, 0] * X[:, 1] + RANDOM.normal(size=120)
ALPHAS = {"alpha": [0.01, 1.0, 30.0]}
STUDIES = {
    "moments": (jm.Ridge(degree=2, standardize=True), Y, ALPHAS, {"metrics": ["mse", "mae"]}),
    "counts": (jm.Ridge(), Y, ALPHAS, {"cv": jm.out_of_bag(10)}),
    "curvature": (jm.LogisticRegression(tol=1e-9), Y > 0, ALPHAS, {}),
    "lasso": (jm.Lasso(), Y, ALPHAS, {}),
    "plain": (jm.Ridge(solver="qr"), Y, ALPHAS, {}),
}


def run(name, X=X, **options):
    model, y, grid, more = STUDIES[name]
    return jm.sweep(model, X, y, grid, **{"cv": 4} | more, **options)


def assert_same(result, expected, rtol=1e-7):
    for side in ("test", "train"):
        for metric, values in getattr(expected, side).items():
            assert_allclose(getattr(result, side)[metric], values, rtol=rtol)
    assert_allclose(result.best_model.coef_, expected.best_model.coef_, rtol=100 * rtol, atol=100 * rtol)


@pytest.fixture
def placements(monkeypatch):
    """For each kernel that ran: the devices of its results, and whether each held only a part."""
    seen, wait = set(), jax.block_until_ready

    def note(found):
        for array in jax.tree.leaves(found):
            seen.add((frozenset(array.devices()), not array.sharding.is_fully_replicated))
        return wait(found)

    monkeypatch.setattr(jax, "block_until_ready", note)
    return seen


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.sampled
def test_several_devices_share_the_work_and_agree_with_one(name, placements):
    three = jax.devices("cpu")
    result = run(name, device=three)
    assert (frozenset(three), True) in placements
    assert_same(result, run(name))


def test_a_named_device_does_all_the_work(placements):
    run("lasso", device=(last := jax.devices("cpu")[-1]))
    assert placements == {(frozenset([last]), False)}
    assert devices.current() == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "abacus"}, "no 'abacus' device"),
        ({"device": 0}, "device must"),
        ({"dtype": "int8"}, "float32"),
    ],
)
def test_bad_options_name_the_cure(options, message):
    with pytest.raises(ValueError, match=message):
        run("moments", **options)


@pytest.mark.parametrize("name", ["moments", "counts", "curvature"])
def test_float32_is_close_despite_a_large_offset(name):
    result, expected = run(name, dtype="float32"), run(name)
    assert result.path == f"float32 {expected.path}"
    assert not np.array_equal(result.test[result.metric], expected.test[result.metric])
    assert_same(result, expected, 1e-4)


@pytest.mark.slow
def test_float32_is_refined_where_columns_are_nearly_collinear():
    close = np.column_stack([X[:, 0], X[:, 0] + 1e-3 * X[:, 1], X[:, 2]])
    arguments = jm.Ridge(), close, X[:, 1] + 0.1 * Y, {"alpha": [1e-9, 1e-8, 1e-7]}
    result = jm.sweep(*arguments, cv=4, dtype=np.float32)
    assert result.path.startswith("float32 moments + moments")
    assert_same(result, jm.sweep(*arguments, cv=4), 1e-6)


@pytest.fixture
def resident(monkeypatch):
    monkeypatch.setattr(matrices, "MIN_RESIDENT_CELLS", 1)
    with jax.enable_x64(True):
        return jax.numpy.asarray(X)


@pytest.mark.parametrize("name", ["moments", "curvature"])
def test_an_array_on_the_device_is_never_fetched_and_keeps_float64(name, resident, monkeypatch):
    monkeypatch.setattr(matrices.Resident, "__array__", None)
    assert_same(run(name, resident), run(name), 1e-12)


@pytest.mark.slow
def test_other_studies_take_an_array_on_the_device(resident):
    nested = [jm.nested_cv(jm.Ridge(), each, Y, ALPHAS, cv=2, inner_cv=2).score for each in (resident, X)]
    assert_allclose(*nested, rtol=1e-12)
    found = pickle.loads(pickle.dumps(jm.bootstrap(jm.Ridge(), resident, Y, n_resamples=10)))
    assert_allclose(found.coef, jm.bootstrap(jm.Ridge(), X, Y, n_resamples=10).coef, rtol=1e-12)


def test_a_gap_on_the_device_is_named(resident):
    with jax.enable_x64(True):
        spoilt = resident.at[7, 1].set(np.nan)
    with pytest.raises(ValueError, match="NaN at column 1, row 7"):
        run("moments", spoilt)


@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
@pytest.mark.slow
def test_resamples_drawn_on_the_device_are_those_that_the_result_lists(groups, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(on_device, "MIN_UNITS", 1)
    result = jm.bootstrap(jm.LinearRegression(), X, Y, n_resamples=10, groups=groups)
    assert "device" in result.generator
    design = np.column_stack([X - X.mean(axis=0), np.ones(120)])
    for number, (train, test) in enumerate(result.splits):
        assert len(train) == 120
        assert len(test) == np.diff(result.splits.offsets)[number]
        assert_allclose(result.coef[number], np.linalg.lstsq(design[train], Y[train])[0][:3], rtol=1e-7)


def test_draws_on_the_device_are_multinomial_and_numbered():
    draws = on_device.DeviceDraws(7, seed=3)
    counts = draws.counts(0, 4000)
    assert (counts.sum(axis=1) == 7).all()
    assert_allclose(np.cov(counts.T), np.eye(7) - 1 / 7, atol=0.06)
    assert_allclose(counts.mean(axis=0), 1, atol=0.05)
    assert_array_equal(draws.counts(5, 9), counts[5:9])


def test_sorting_on_the_device_changes_neither_folds_nor_ranks(as_on_a_gpu, monkeypatch):
    values = RANDOM.integers(5, size=101).astype(np.uint8)
    monkeypatch.setattr(sorting, "MIN_ON_DEVICE", 1)
    assert not sorting.sorts_on_device(values)
    with devices.placed_on(()):
        assert sorting.sorts_on_device(values)
        for each in (values, np.where(values == 4, np.inf, values - 2.0)):
            assert_array_equal(sorting.argsort(each), each.argsort(stable=True))
