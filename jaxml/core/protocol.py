"""What the engine asks of a model, and what a model may offer to be fitted faster.

A block is some splits crossed with a lattice of candidates. The lattice has one line for each setting of
the hyperparameters that change the costly shared work (degree), and along each line the values of those
that do not (alpha). Arrays of a block start with the axes (split, line, point).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import Sharded, next_power_of_two, pad_to_device, round_up
from jaxml.core.cores import in_threads
from jaxml.core.data import Data
from jaxml.core.devices import n_devices, on_cpu, on_one_cpu
from jaxml.core.execution import Execution
from jaxml.core.matrices import Resident, Stored
from jaxml.core.plan import TEST, TRAIN, Plan
from jaxml.core.tiles import Rows, Tiles, cut, tile_size

Output = Literal["value", "eta", "score", "probability", "label"]
"""What a metric reads: a regressor's prediction, the loss's argument, or one of a classifier's three."""

Hyper = dict[str, np.ndarray]
"""Hyperparameters by name. In a block, shared ones have shape (lines,) and the rest (lines, points)."""

_MANY_ROWS = 2**17


class Fit(NamedTuple):
    params: Any
    steps: Any
    residual: Any
    """The estimated relative distance from the exact solution."""
    status: Any


class Fits(NamedTuple):
    """A fitted block. Where its squared errors suffice, ``basis`` and ``params`` may be the refit's only."""

    basis: Any
    """What each split's candidates share: ``Model.prepare``'s result."""
    fit: Fit
    squared_errors: Any = None
    """Train and test mean squared error per target, where they come cheaply. NaN asks for a rescoring."""
    held_out: Any = None
    """Leave-one-out predictions. A path that gives them keeps ``basis`` and ``params`` of the refit only."""
    predict: Callable[[int, int], np.ndarray] | None = None
    """From a split's position in the block and a side to eta, with the axes (row, line, point, target).

    It stands in for ``Model.predict``, for a path whose candidates share the work of predicting.
    """


class Cost(NamedTuple):
    """What one more split, or one more fit, adds to a block."""

    split_bytes: float
    fit_bytes: float
    split_flops: float
    fit_flops: float
    matrix_size: int
    """The order of the matrices that are decomposed."""


@dataclass(frozen=True, eq=False)
class Job:
    """The part of a study that is the same for all its blocks."""

    data: Data
    plan: Plan
    execution: Execution = field(default_factory=Execution)
    squared_errors_suffice: tuple[bool, bool] = (True, True)
    """Per side: whether everything asked for follows from the mean squared error."""
    pools_targets: bool = False
    """Whether every score is a plain mean over the targets, so that a path may give that mean alone."""

    @property
    def budget(self) -> float:
        return self.execution.memory_budget

    @cached_property
    def length(self) -> int:
        return round_up(self.data.n_rows)

    @cached_property
    def rows(self) -> Rows:
        X, y, weight = self.data.X, self.data.y, self.data.weight
        on_device = X.padded(self.length) if isinstance(X, Resident) else pad_to_device(X, self.length)
        return Rows(on_device, pad_to_device(y, self.length), pad_to_device(weight, self.length))

    @property
    def on_host(self) -> bool:
        """Whether X is an array in the memory of the one CPU that runs the job, so that NumPy may read it."""
        return on_one_cpu() and type(self.data.X) is np.ndarray

    @property
    def streams(self) -> bool:
        """Whether X is a file larger than the budget. Paths that can, then go by ``pieces``, not ``rows``."""
        return isinstance(self.data.X, Stored) and 8 * self.data.X.size > self.budget

    def pieces(self) -> Iterator[tuple[int, Rows]]:
        """All the rows, in runs of one padded length, each with the position of its first."""
        if not self.streams:
            yield 0, self.rows
            return
        data, size = self.data, next_power_of_two(max(self.budget / (256 * self.data.X.shape[1]), 64))
        for start, X in data.X.read(size):
            parts = X, data.y[start : start + len(X)], data.weight[start : start + len(X)]
            yield start, Rows(*(pad_to_device(part, size) for part in parts))

    def sum_over(self, tiles: Tiles, call: Callable[[Rows, Tiles], Any], n_threads: int = 1) -> Any:
        """A kernel's sums over tiles of rows, added up over the pieces, and over the devices or threads."""
        total, sets = None, tiles.sets() if self.streams else None
        for start, rows in self.pieces():
            own = tiles if sets is None else _within(sets, start, len(rows.y), self.length, tiles)
            for sums in _shared_out(partial(call, rows), own, n_threads):
                total = sums if total is None else jax.tree.map(np.add, total, sums)
        return total

    def weights(self, splits: np.ndarray, side: int = TRAIN) -> np.ndarray:
        """(splits, padded rows): the resamples as row weights."""
        weights = self.plan.counts(splits, side, self.length)
        weights[:, : self.data.n_rows] *= self.data.weight
        return weights

    def resident_weights(self, splits: np.ndarray) -> Any:
        """The training side's, made on the device from a byte for each where that is much less to send."""
        if on_cpu() or n_devices() > 1 or self.length < _MANY_ROWS or self.plan.train_rows:
            return self.weights(splits)
        tested = np.zeros((len(splits), self.length), bool)
        for mask, split in zip(tested, splits, strict=True):
            mask[self.plan.rows(split, TEST)] = True
        return jnp.where(tested, 0.0, self.rows.weight)


def _within(sets: list[np.ndarray], start: int, length: int, n_rows: int, like: Tiles) -> Tiles:
    """The tiles of a piece."""
    size = min(like.rows.shape[1], tile_size(length / 16))
    parts = [rows[slice(*rows.searchsorted([start, start + length]))] - start for rows in sets]
    return cut(parts, size, like.rows.size * length // (n_rows * size) + len(sets))


def _shared_out(call: Callable[[Any], Any], tiles: Tiles, n_threads: int) -> list[Any]:
    if (count := n_devices()) == 1:
        return in_threads(call, tiles.deal(n_threads) if n_threads > 1 else [tiles])
    joined = jax.tree.map(lambda *hands: np.concatenate(np.atleast_1d(*hands)), *tiles.deal(count))
    return [jax.tree.map(lambda sums: sum(np.split(np.asarray(sums), count)), call(Sharded(joined)))]


class Model(Protocol):
    """Pure functions of one resample. Hashable, since it is a static argument of kernels."""

    @property
    def shared(self) -> tuple[str, ...]:
        """The hyperparameters that change the work that other candidates can share."""

    def prepare(self, rows: Rows) -> Any: ...

    def fit(self, basis: Any, rows: Rows, **hyper: Any) -> Fit: ...

    def predict(self, basis: Any, params: Any, X: Any) -> Any:
        """eta, with shape (rows, targets).

        A model that ``predicts_in_numpy`` also takes NumPy's arrays, and ``params`` with leading axes.
        """

    def output(self, kind: Output, eta: Any) -> Any: ...

    def cost(self, job: Job, n_lines: int) -> Cost: ...


class Path(Protocol):
    """A way to fit a whole block. It marks fits that it cannot vouch for ``PENDING``, and never warns."""

    @property
    def name(self) -> str: ...

    def cost(self, n_lines: int) -> Cost: ...

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        """``small`` is for the kernels: the whole job is quicker to run than to compile."""


class Route(NamedTuple):
    """Candidates that one model serves, and the fast paths to try for them, in order."""

    candidates: np.ndarray
    hyper: Hyper
    """One value per candidate."""
    model: Model
    paths: tuple[Path, ...]
