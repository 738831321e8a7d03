"""The model and its variants on the same splits. What a variant chooses, it chooses from training rows."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.devices import on_one_cpu, placed_on
from jaxml.core.execution import Execution, RunOptions
from jaxml.core.plan import TEST
from jaxml.engine.host_fit import configure
from jaxml.estimators.tabular import Tabular
from jaxml.studies.diagnosis.columns import Columns
from jaxml.studies.diagnosis.evidence import Judge, Trial
from jaxml.studies.diagnosis.fits import Fitter, Table
from jaxml.studies.diagnosis.knobs import BARE, Family, Knob
from jaxml.studies.diagnosis.splits import FRACTIONS

OWN = 0
"""The number of the candidate that is the model itself."""
SIMPLER, SAME, RICHER = -1, 0, 1

_ONE_SHAPE_FLOPS, _ONE_SHAPE_CELLS = 5e9, 1e6
"""Beyond these per split, fits that nobody wants cost more than further programs would."""
_INNER_ROWS, _COSTLY_INNER_ROWS = 300, 120
_DEGREE_TOLL = 0.02
"""By this share each further degree must beat the one before, as high ones go wild on rare rows."""
_HOST_CELLS = 50_000
"""Up to here, scikit-learn's own fits are done before their compiled twins would be ready."""


class Choice(NamedTuple):
    by_split: np.ndarray
    overall: int
    """The best over all the splits' inner scores, which is the one to use."""


class Trials:
    """Candidates are the family's values of degree and alpha: in all pairs if cheap, else one by one."""

    def __init__(
        self, model: Any, family: Family, X: Any, judge: Judge, metric: Any, options: RunOptions
    ) -> None:
        self.family, self.X, self.judge, self.splits = family, X, judge, judge.splits
        self.model = model
        data, size, alpha = judge.splits.data, family.n_terms, family.alpha
        pairs = list(product(_values(family.degree), _values(alpha)))
        pairs = [(a, b) for a, b in pairs if family.direct or SAME in (a[0], b[0])]
        self._sides = np.array([[a[0], b[0]] for a, b in pairs])
        self.candidates = [a[1] | b[1] for a, b in pairs]
        higher = [] if family.degree is None else [{family.degree.key: v} for v in family.degree.richer]
        self._rise = np.array([1 + higher.index(a[1]) if a[0] == RICHER else 0 for a, _ in pairs])
        flops = data.n_rows * size**2 + 40 * min(size, data.n_rows) ** 3
        flops += 0 if family.direct else 100 * len(pairs) * data.n_outputs * data.n_rows * (size + 100)
        cells = math.prod(getattr(X, "shape", [data.n_rows]))
        with placed_on(Execution.of(options).device):
            compiles = not (family.portable and on_one_cpu() and 1.5 * size < len(self.splits.outer[0][0]))
        self.one_shape = compiles and size > 0 and flops <= _ONE_SHAPE_FLOPS and cells <= _ONE_SHAPE_CELLS
        self._fitter = Fitter(
            family.model,
            self.candidates,
            data,
            metric,
            options,
            self.one_shape,
            recognise=family.is_ours or cells > _HOST_CELLS,
            idle={alpha.key: alpha.simpler[-1]} if alpha and alpha.simpler else {},
            costly_key=family.degree.key if size and family.degree else None,
        )
        self.n_splits = len(self.splits.outer)

    def _members(self, degree: int, alpha: int) -> np.ndarray:
        """The candidates that lie on these sides of the model's own values, the nearest first."""
        return np.flatnonzero((self._sides == [degree, alpha]).all(axis=1))

    def turning(self, name: str) -> np.ndarray:
        """The candidates of a remedy. Less depth or width is a penalty; a lower degree is fewer terms."""
        lower = self._members(SIMPLER, SAME)
        fewer = lower if self.family.has_terms else lower[:0]
        return {
            "fewer features": fewer,
            "higher degree": self._members(RICHER, SAME),
            "larger alpha": np.append(self._members(SAME, SIMPLER), lower[len(fewer) :]),
            "smaller alpha": self._members(SAME, RICHER),
        }[name]

    def advice(self, candidate: int) -> tuple[dict[str, Any], Any]:
        """What a candidate changes, and a model with that change: the user's own if it has the parameter."""
        own = self.candidates[OWN]
        params = {key: value for key, value in self.candidates[candidate].items() if value is not own[key]}
        known = set(self.model.get_params())
        known |= set(self.model.model.get_params()) if type(self.model) is Tabular else set()
        plain = {
            key if key in known else key.replace(f"{BARE}__", ""): value for key, value in params.items()
        }
        if known.issuperset(plain):
            return plain, configure(self.model, plain)
        return params, configure(self.family.model, params)

    def choose(self, members: np.ndarray) -> Choice:
        errors = self._inner_errors[:, members]
        errors = errors + abs(errors) * (_DEGREE_TOLL * self._rise[members] + np.finfo(float).tiny)
        informed = errors[np.isfinite(errors).any(axis=1)]
        return Choice(members[errors.argmin(axis=1)], int(members[informed.sum(axis=0).argmin()]))

    def run(self, choices: dict[str, np.ndarray]) -> dict[str, Trial]:
        """For each name, a candidate per split."""
        every = np.arange(self.n_splits)
        table = self._table(
            self._fitter, self.X, self.splits.outer, [(every, each) for each in choices.values()]
        )
        return {name: self.judge.of_fits(table, every, each) for name, each in choices.items()}

    def alone(self) -> Trial:
        """The user's model, where the family's only stands in for it."""
        fitter, every = replace(self._fitter, model=self.model, candidates=[{}]), np.arange(self.n_splits)
        table = self._table(fitter, self.X, self.splits.outer, [(every, 0 * every)])
        return self.judge.of_fits(table, every, 0 * every)

    def curve(self) -> list[tuple[float, Trial]]:
        """On each of ``FRACTIONS`` of the training rows, with their mean number."""
        pairs = [pair for split in range(self.n_splits) for pair in self.splits.subsets(split)]
        numbers, choices = np.arange(len(pairs)), np.full(len(pairs), OWN)
        table = self._table(self._fitter, self.X, pairs, [(numbers, choices)])
        steps = [slice(step, None, len(FRACTIONS)) for step in range(len(FRACTIONS))]
        return [
            (
                float(np.mean([len(train) for train, _ in pairs[s]])),
                self.judge.of_fits(table, numbers[s], choices[s]),
            )
            for s in steps
        ]

    def with_columns(self, columns: Columns, kept: np.ndarray, choices: np.ndarray, fixed: bool) -> Trial:
        """``kept`` is a mask of the columns for each split. With ``fixed``, none may change its place."""
        fitter, every, merged = self._fitter, np.arange(self.n_splits), None
        if columns.X.shape[1] != np.shape(self.X)[1]:  # It needs a program of its own, so a small one.
            fitter, choices = replace(fitter, candidates=[self.candidates[choices[0]]]), 0 * choices
        masks, number = np.unique(kept, axis=0, return_inverse=True)
        for n, mask in enumerate(masks):
            own = np.flatnonzero(number.ravel() == n)
            X = columns.only(mask, in_place=fixed or self.one_shape)
            table = self._table(fitter, X, self.splits.outer, [(own, choices[own])])
            merged = merged or table
            merged.scores[:, own], merged.status[own] = table.scores[:, own], table.status[own]
            merged.outputs |= table.outputs
            merged.first_error = merged.first_error or table.first_error
        assert merged is not None
        return self.judge.of_fits(merged, every, choices)

    def _table(self, fitter: Fitter, X: Any, pairs: list[Any], cells: list[Any]) -> Table:
        wanted = np.zeros((len(pairs), len(fitter.candidates)), bool)
        for each in cells:
            wanted[each] = True
        return fitter.run(X, pairs, wanted, outputs=self.judge.by_rows)

    @cached_property
    def _inner_errors(self) -> np.ndarray:
        """(split, candidate). Infinite after a failure, or where there is nothing to choose by."""
        enough = _INNER_ROWS if self.family.direct else _COSTLY_INNER_ROWS
        inner = [self.splits.inner(split, enough) for split in range(self.n_splits)]
        pairs = [pair for each in inner for pair in each]
        errors = np.full((self.n_splits, len(self.candidates)), np.inf)
        if not pairs:
            return errors
        table = self._fitter.run(self.X, pairs, np.ones((len(pairs), len(self.candidates)), bool))
        owner = np.repeat(np.arange(self.n_splits), [len(each) for each in inner])
        for split in np.unique(owner[table.defined]):
            errors[split] = self.judge.as_error(table.scores[TEST][table.defined & (owner == split)]).mean(
                axis=0
            )
        return np.where(np.isfinite(errors), errors, np.inf)


def _values(knob: Knob | None) -> list[tuple[int, dict[str, Any]]]:
    if knob is None:
        return [(SAME, {})]
    sides = {SAME: [knob.own], SIMPLER: knob.simpler, RICHER: knob.richer}
    return [(side, {knob.key: value}) for side, values in sides.items() for value in values]
