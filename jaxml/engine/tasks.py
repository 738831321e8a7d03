"""A block as a pure task, whose result is a plain record.

Running the task here, running it on a worker and reading a checkpoint are three ways to get that record.
"""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml.core.compiling import float64
from jaxml.core.cores import serial_lapack
from jaxml.core.devices import placed_on
from jaxml.core.plan import TEST
from jaxml.core.protocol import Fit, Fits, Job, Model, Output, Route
from jaxml.core.status import Status
from jaxml.core.tiles import as_slice
from jaxml.engine.blocks import UNUSED, Block
from jaxml.engine.outcome import Request
from jaxml.engine.scoring import BlockScores


class Stage(NamedTuple):
    """One path's turn at one route."""

    route: int
    attempt: int
    small: bool
    serial: bool
    """Whether LAPACK is held to one thread."""


@dataclass(eq=False)
class Record:
    """What a block found. Arrays start with the axes (split, candidate), and leave out the padding."""

    splits: np.ndarray
    candidates: np.ndarray
    solver: dict[str, np.ndarray] = field(default_factory=dict)
    """The "status" of each fit, and its "steps" and "residual" if the path tells them."""
    means: list[tuple[int, int, np.ndarray]] = field(default_factory=list)
    """A side, the position of a term among that side's, and its means."""
    held_out: dict[Output, np.ndarray] = field(default_factory=dict)
    """(test row, candidate, column), the splits' rows end to end."""
    lone: tuple[Any, Fit] | None = None
    """The basis and the fits of a lone candidate, if the request keeps them."""
    refit: tuple[np.ndarray, Any, Fit] | None = None
    """The lattice's candidates, and their basis and fits on all rows."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that the blocks of one run have in common."""

    job: Job
    request: Request
    routes: list[Route]

    def run(self, block: Block, stage: Stage) -> Record:
        route, refit, lattice = self.routes[stage.route], self.job.plan.n_splits, block.lattice.candidate
        used = np.flatnonzero(lattice != UNUSED)
        used = used[np.argsort(lattice.flat[used])]
        record = Record(block.splits[block.splits != refit], lattice.flat[used])
        with float64(), placed_on(self.job.execution.device):
            with serial_lapack if stage.serial else nullcontext():
                fits = route.paths[stage.attempt].run(block.splits, block.lattice.hyper, stage.small)
            if block.splits[-1] == refit:
                basis, fit = jax.tree.map(lambda a: np.array(np.asarray(a)[-1]), (fits.basis, fits.fit))
                record.refit = lattice, basis, fit
            if len(record.splits):
                self._score(record, route.model, block, fits, as_slice(used), stage.small)
        return record

    def _score(self, record: Record, model: Model, block: Block, fits: Fits, used: Any, small: bool) -> None:
        job, request, count = self.job, self.request, len(record.splits)

        def by_candidate(values: np.ndarray) -> np.ndarray:
            return values.reshape(len(values), -1, *values.shape[3:])[:, used]

        for name in ("status", "steps", "residual"):
            if (values := getattr(fits.fit, name)) is not None:
                record.solver[name] = by_candidate(np.asarray(values)[:count])
        if record.solver["status"].min() == Status.PENDING:
            return
        if request.keep:
            lone = jax.tree.map(lambda array: np.asarray(array)[:, 0, 0], fits.fit)
            record.lone = jax.tree.map(np.asarray, fits.basis), lone
        ok = np.asarray(fits.fit.status)[:count] == np.int8(Status.OK)
        scores = BlockScores(job, model, block.splits, fits, ok & (block.lattice.candidate != UNUSED), small)
        for side, term, means in scores.means(request):
            means = means.mean(axis=-1, keepdims=True) if job.pools_targets and means.shape[-1] > 1 else means
            record.means.append((side, request.terms[side].index(term), by_candidate(means[:count])))
        for kind in request.held_out:
            outputs = [by_candidate(scores.outputs(kind, position, TEST)) for position in range(count)]
            record.held_out[kind] = np.concatenate(outputs)
