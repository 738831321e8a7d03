"""Results come back from their files whole, and no file can run code."""

import errno
import json
import re
import sys
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import saved_results
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from saved_results import ALPHAS, FOLDER, KINDS, X, Y, readings
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeRegressor

import jaxml as jm
from jaxml.core.display import Shown
from jaxml.storage.trusted import class_name


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.jaxml"


def again(value, path):
    jm.save([value], path)
    return jm.load(path)[0]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.jaxml")), ids=lambda file: file.stem)
def test_every_file_of_every_format_still_opens(file):
    name, result, expected = jm.load(file)
    for found, wanted in zip(readings(result, KINDS[name][1]), expected, strict=True):
        (assert_allclose if wanted.dtype == float else assert_array_equal)(found, wanted)
    assert repr(result)
    if isinstance(result, Shown):
        assert result._repr_html_() and result.plot() is not None
        plt.close("all")


def test_every_kind_of_result_has_a_file():
    stored = {type(jm.load(file)[1]) for file in FOLDER.glob("*.jaxml")}
    public = {
        each for module in (jm, jm.metrics, jm.stats) for each in vars(module).values() if callable(each)
    }
    missing = {each for each in public if isinstance(each, type) and issubclass(each, Shown)} - stored
    assert not missing, "Add each to KINDS in tests/saved_results.py, and run that file."


def test_a_class_is_named_by_its_layer_alone():
    modules = [each for name, each in sys.modules.items() if re.match(r"jaxml\.(?!cli)", name)]
    own = {v for each in modules for v in vars(each).values() if isinstance(v, type)}
    own = {kind for kind in own if re.match(r"jaxml\.", kind.__module__) and kind.__name__[0] != "_"}
    assert not {kind for kind in own if not class_name(kind)}, "Two classes of one layer share a name."
    assert class_name(jm.Ridge) == "jaxml.estimators:Ridge"


@pytest.mark.parametrize("kind", [KINDS["sweep"], saved_results.PIPELINE, KINDS["bootstrap"]])
def test_a_result_comes_back_the_same(kind, path):
    make, read = kind
    loaded = again(result := make(), path)
    assert repr(loaded) == repr(result)
    assert_equal(readings(loaded, read), readings(result, read))


def test_a_loaded_result_pairs_with_a_new_one(path):
    (result := jm.sweep(jm.Ridge(), X, Y, ALPHAS, cv=3)).save(path)
    loaded = jm.load(path)
    other = jm.cross_validate(linear_model.Ridge(50), X, Y, cv=loaded.splits)
    assert jm.compare({"a": loaded, "b": other}).pvalue == jm.compare({"a": result, "b": other}).pvalue
    xr.testing.assert_identical(loaded.test["mse"], result.test["mse"])


def test_what_is_code_is_named_and_the_rest_is_kept(path):
    def mine(y, eta):
        return (y - eta) ** 2

    model = jm.load(saved_results.path_of("own loss"))[1].set_params(loss=mine)
    result = jm.sweep(DecisionTreeRegressor(random_state=0), X, Y, {"max_depth": [1, 2]})
    with pytest.warns(UserWarning, match="without the function mine, the DecisionTreeRegressor"):
        loaded_model, loaded = again([model, result], path)
    assert_array_equal(loaded_model.predict(X), model.predict(X))
    assert loaded.best_params == result.best_params and repr(loaded) == repr(result)
    with pytest.raises(AttributeError, match="could not hold the DecisionTreeRegressor"):
        loaded.best_model.predict(X)
    with pytest.raises(ValueError, match="could not hold the function mine"):
        loaded_model.fit(X, abs(Y))


_ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates()
_VALUES = st.recursive(
    _ATOMS
    | arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, max_side=3)
    ),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=6,
)


@given(value=_VALUES)
def test_plain_values_come_back(value, tmp_path_factory):
    assert repr(again(value, tmp_path_factory.getbasetemp() / "value.jaxml")) == repr(value)


def test_tables_keep_their_types(path):
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "mixed": [(1, 2), "x"],
            "objects": pd.Series(["a", "b"], dtype=object),
            "ranked": pd.Categorical(["hi", None], ["lo", "hi"], ordered=True),
            "bins": pd.cut([1, 5], 2),
            "gaps": pd.array([1, None], "Int64"),
            "when": pd.to_datetime(["2020-01-01", None]).tz_localize("Europe/Oslo"),
            7: [np.inf, 0.5],
        }
    ).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 1)], names=["p", "q"]))
    pd.testing.assert_frame_equal(again(frame, path), frame)
    matrix = again(sparse.csr_matrix(X), path)
    assert type(matrix) is sparse.csr_matrix and (matrix.toarray() == X).all()


def test_a_named_scorer_comes_back(path):
    model = linear_model.Ridge().fit(X, Y)
    assert (
        again(get_scorer("neg_mean_absolute_error"), path)(model, X, Y) == -abs(model.predict(X) - Y).mean()
    )


def _write(path, value, version=1):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("jaxml.json", json.dumps({"format": version, "value": value, "arrays": 0}))


@pytest.mark.parametrize(
    "name",
    [
        "subprocess:Popen",
        "jaxml.storage:ZipFile",
        "jaxml.__main__:main",
        "sklearn.utils:Bunch",
        "numpy:load",
    ],
)
@pytest.mark.parametrize("kind", ["object", "record", "constant"])
def test_a_file_can_name_only_trusted_things(kind, name, path):
    _write(path, {"kind": kind, "class": name, "name": name, "id": 0, "attributes": {}, "fields": {}})
    if (kind, name) == ("object", "sklearn.utils:Bunch"):  # As if a later scikit-learn had dropped it.
        assert "not saved" in repr(jm.load(path))
    else:
        with pytest.raises(ValueError, match=r"not written by jm\.save"):
            jm.load(path)


def test_bad_files_get_clear_errors(path):
    jm.save([X], path)
    assert_array_equal(np.load(path)["0"], X)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="is damaged"):
        jm.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("jaxml.json", '{"format": 1, "value": null, "arrays": 1}')
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([None]))
    with pytest.raises(ValueError, match="allow_pickle"):
        jm.load(path)
    _write(path, None, version=99)
    with pytest.raises(ValueError, match="upgrade jaxml"):
        jm.load(path)
    with pytest.raises(TypeError, match=r"jm\.save\(result, path\)"):
        jm.save(path, [X])
    with pytest.raises(ValueError, match="not a file"):
        jm.save([X], path.parent)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    jm.save([X], path)
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space left on device, so nothing was saved"):
        jm.save([Y], path)
    assert list(path.parent.iterdir()) == [path]
    assert_array_equal(jm.load(path)[0], X)
