import numpy as np
import peers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, KFold

import jaxml as jm


def held_out(splits):
    return [test.tolist() for _, test in splits]


@given(st.integers(2, 7), st.integers(7, 90), st.integers(0, 1000))
def test_stratified_folds_partition_the_rows_and_share_out_each_class(k, n_rows, seed):
    y = np.random.default_rng(seed).choice(3, n_rows, p=[0.7, 0.2, 0.1])
    splits = list(jm.kfold(k, stratify=True, seed=seed).split(y, y))
    assert sorted(np.concatenate(held_out(splits))) == list(range(n_rows))
    assert all(sorted([*train, *test]) == list(range(n_rows)) for train, test in splits)
    counts = np.array([np.bincount(y[test], minlength=3) for _, test in splits])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1


@given(st.integers(2, 5), st.integers(0, 1000))
def test_groups_stay_whole_and_a_rare_class_reaches_every_fold(k, seed):
    sizes = np.random.default_rng(seed).integers(1, 12, 30)
    groups = np.repeat([f"g{number}" for number in range(30)], sizes)
    y = np.repeat(np.arange(30) < 5, sizes)
    splits = list(jm.kfold(k, repeats=2, seed=seed).split(y, y, groups))
    assert all(not set(groups[train]) & set(groups[test]) and y[test].any() for train, test in splits)
    assert sorted(held_out(splits[:k])) != sorted(held_out(splits[k:]))


def test_unshuffled_folds_are_scikit_learns():
    X = np.zeros((11, 1))
    assert held_out(jm.kfold(3, shuffle=False).split(X)) == held_out(KFold(3).split(X))


def test_a_study_uses_the_splitters_own_folds():
    X, y = peers.classification()
    groups = np.arange(120) % 7
    for cv in (jm.kfold(3, repeats=2), GroupKFold(3), jm.leave_one_out()):
        result = jm.cross_validate(jm.Ridge(), X, y, cv=cv, groups=groups)
        assert held_out(result.splits) == held_out(cv.split(X, y, groups))
        assert result.splits.n_splits == cv.get_n_splits(X, y, groups)


def test_an_int_shuffles_by_seed_and_stratifies_for_classifiers():
    X, y = peers.regression()[0], np.arange(120) < 10
    first, again, other = (
        jm.cross_validate(jm.LogisticRegression(), X, y, seed=seed).splits for seed in (3, 3, 4)
    )
    assert held_out(first) == held_out(again) != held_out(other)
    assert_array_equal([y[test].sum() for _, test in first], 2)


def test_grouped_folds_are_balanced():
    groups = np.repeat(np.arange(41), [200] + [20] * 40)
    assert [len(test) for _, test in jm.kfold(5).split(groups, groups=groups)] == [200] * 5
