"""The leading steps: fitted on each split's training rows alone, they give the last step its matrix."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.parallel import Parallel, delayed

from jaxml.core.data import Data, check_features
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Job
from jaxml.core.warning_traps import held_back
from jaxml.engine.host_fit import fit_on_rows, slice_rows
from jaxml.estimators.tabular.columns import Labels, Numbers
from jaxml.estimators.tabular.encoder import Encoder
from jaxml.studies.stages.twins import Unlike

_MAX_SPARSE_COLUMNS, _MAX_SPARSE_CELLS = 1000, 50_000_000
_COMPARED_ROWS = 500


class Stage(NamedTuple):
    split: int | None
    """None if the one matrix serves every split."""
    X: np.ndarray
    """A row for each of the data's. Those that the split does not use hold any finite numbers."""
    head: Any
    """The fitted steps, or None."""
    was_sparse: bool = False


def stages(head: list[Any], job: Job, splits: list[int], *, linear: bool) -> Iterator[Stage | Unlike]:
    """``linear`` says that the last step ignores a column that is zero in all its training rows."""
    data, plan = job.data, job.plan
    if is_encoder(head):
        yield from _encoded(clone(head[0]), job, splits, linear)
    elif not splits or all(type(step) is PolynomialFeatures for step in head):  # It learns nothing.
        yield _fit(head, data, None, data.live_rows, np.arange(data.n_rows))
    else:
        scored = (data.weight > 0) | (not job.squared_errors_suffice[TEST])
        tests = (rows[scored[rows]] for rows in (plan.rows(split, TEST) for split in splits))
        yield from Parallel(job.execution.n_jobs, return_as="generator")(
            delayed(_fit)(head, data, split, plan.rows(split, TRAIN), test)
            for split, test in zip(splits, tests, strict=True)
        )


def is_encoder(head: list[Any]) -> bool:
    return len(head) == 1 and type(head[0]) is Encoder


def features(head: Any, X: Any) -> np.ndarray:
    """New rows, as the last step reads them."""
    return _dense(X if head is None else head.transform(X))


def _encoded(encoder: Encoder, job: Job, splits: list[int], linear: bool) -> Iterator[Stage]:
    """The table is read once. Only means, and which categories exist, can differ between splits."""
    data, plan = job.data, job.plan
    columns = encoder.fit_columns(data.X, data.weight)
    labels = [column for column in columns if isinstance(column, Labels)]
    same_width = linear or not splits or all(_in_every_split(column, job) for column in labels)
    has_gaps = any(isinstance(column, Numbers) and len(column.gaps) for column in columns)
    if not splits or (same_width and not has_gaps):
        yield Stage(None, encoder.encode(columns), encoder)
        return
    matrix = encoder.encode(columns) if same_width else None
    for split in splits:
        weight = data.weight * np.bincount(plan.rows(split, TRAIN), minlength=data.n_rows)
        own = copy(encoder).learn_means(columns, weight)
        if matrix is None:
            yield Stage(split, own.learn_categories(columns, weight).encode(columns), own)
        else:
            yield Stage(split, own.fill(matrix, columns), own)


def _in_every_split(column: Labels, job: Job) -> bool:
    weights = (job.data.weight * (column.codes == code) for code in range(len(column.levels)))
    return all(job.plan.has_weight(weight)[TRAIN].all() for weight in weights if weight.any())


class _Last(BaseEstimator):
    """Stands in for the last step, so that the others are fitted and weighted just as they are before it."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.X_ = X
        return self


def _fit(head: list[Any], data: Data, split: int | None, train: np.ndarray, test: np.ndarray) -> Any:
    try:
        if not head:
            return Stage(None, _dense(data.X), None, sparse.issparse(data.X))
        steps = [(f"step{number}", step) for number, step in enumerate([*map(clone, head), _Last()])]
        with held_back(ConvergenceWarning) as stops:
            whole, seen = fit_on_rows(Pipeline(steps), data, train)
        if stops:
            raise stops[0]
        fitted, used = whole[:-1], np.flatnonzero(np.bincount(np.concatenate([seen, test])))
        found = fitted.transform(slice_rows(fitted, data.X, used, seen))
        matrix = rows = _dense(found)
        if len(used) < data.n_rows:
            matrix = np.zeros((data.n_rows, rows.shape[1]))
            matrix[used] = rows
        step = max(len(seen) // _COMPARED_ROWS, 1)
        taught, scored = _dense(whole[-1].X_)[::step], matrix[seen[::step]]
        if not np.allclose(taught, scored, rtol=0, atol=1e-9 * np.abs(scored).max(axis=0)):
            raise Unlike("the leading steps transform their training rows differently while being fitted")
        return Stage(split, matrix, fitted, sparse.issparse(found))
    except Unlike as reason:
        return reason
    except Exception as error:  # The host runner meets it again, and reports it as that fit's failure.
        return Unlike(f"the last step's rows could not be made ({type(error).__name__})")


def _dense(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        if X.shape[1] > _MAX_SPARSE_COLUMNS or X.shape[0] * X.shape[1] > _MAX_SPARSE_CELLS:
            raise Unlike("the last step's rows are sparse, and too large to make dense")
        X = X.toarray()
    return check_features(X)
