"""The compiled runner: each route's paths in turn, block by block, until no fit is pending."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml.core.compiling import float64
from jaxml.core.cores import in_order
from jaxml.core.devices import placed_on
from jaxml.core.protocol import Fit, Model, Route
from jaxml.core.status import Status
from jaxml.core.tiles import as_slice
from jaxml.engine.blocks import Block
from jaxml.engine.checkpoint import Checkpoint
from jaxml.engine.cluster import Workers, workers_for
from jaxml.engine.outcome import Outcome
from jaxml.engine.progress import progress_bar
from jaxml.engine.schedule import schedule
from jaxml.engine.tasks import Record, Task
from jaxml.engine.vmapped import Vmapped
from jaxml.storage.archive import CannotStore


class Fitted(NamedTuple):
    """One model fitted to all rows, in NumPy."""

    model: Model
    basis: Any
    fit: Fit


class Refits:
    """The all-rows fits that came with the blocks, kept until the winner is known."""

    def __init__(self, budget: float) -> None:
        self._room = budget
        self._blocks: list[tuple[np.ndarray, Fitted]] = []

    def keep(self, model: Model, candidates: np.ndarray, basis: Any, fit: Fit) -> None:
        if self._room > 0 or candidates.size == 1:
            self._room -= sum(array.nbytes for array in jax.tree.leaves(fit))
            self._blocks.append((candidates, Fitted(model, basis, fit)))

    def find(self, candidate: int) -> Fitted | None:
        for candidates, fitted in self._blocks:
            for cell in map(
                tuple, np.argwhere((candidates == candidate) & (fitted.fit.status != Status.PENDING))
            ):
                return fitted._replace(
                    fit=jax.tree.map(lambda array, cell=cell: np.array(array[cell]), fitted.fit)
                )
        return None


def run_compiled(routes: list[Route], outcome: Outcome) -> Refits:
    job, request, n_splits = outcome.job, outcome.request, outcome.job.plan.n_splits
    routes = [route._replace(paths=(*route.paths, Vmapped(job, route.model))) for route in routes]
    # ``keep`` is applied to the records, so a task needs to know only whether there is one.
    task = Task(job, replace(request, keep=bool) if request.keep else request, routes)
    checkpoint = Checkpoint.of(outcome, task.request, (route._replace(paths=()) for route in routes))
    refits = Refits(job.budget / 4)
    with (
        float64(),
        placed_on(job.execution.device),
        workers_for(job, task) as workers,
        progress_bar(outcome) as advance,
    ):
        run = _Run(task, outcome, refits, checkpoint, workers, advance)
        for number, route in enumerate(routes):
            splits, members = np.arange(n_splits + request.refit), np.arange(len(route.candidates))
            for attempt in range(len(route.paths)):
                run.path(number, attempt, splits, members)
                # A sweep needs one refit only, so it does not retry the others. A lone fit does.
                if n_splits:
                    status = outcome.status[:, as_slice(route.candidates)]
                    if status.max() != Status.PENDING:
                        break
                    pending = status == np.int8(Status.PENDING)
                    splits, members = np.flatnonzero(pending.any(axis=1)), np.flatnonzero(pending.any(axis=0))
                elif refits.find(route.candidates[0]) is not None:
                    break
    return refits


@dataclass(frozen=True, eq=False)
class _Run:
    task: Task
    outcome: Outcome
    refits: Refits
    checkpoint: Checkpoint | None
    workers: Workers | None
    advance: Callable[[int], None]

    def path(self, number: int, attempt: int, splits: np.ndarray, members: np.ndarray) -> None:
        route, n_workers = self.task.routes[number], self.workers.count if self.workers else 1
        stage, waiting, refits, n_threads, long = schedule(
            self.task, number, attempt, splits, members, n_workers
        )
        self.outcome.note_path(path := route.paths[attempt].name)
        name = f"{number}-{attempt}-{path}"
        left = self._resume(name, route.model, waiting, refits)
        if self.workers:
            found = self.workers.map(partial(Task.run, stage=stage), left)
        else:
            found = _run_here(partial(self.task.run, stage=stage), left, n_threads, long)
        with closing(found):
            for record in found:
                self._write(name, record)
                self._take(route.model, record)

    def _resume(self, name: str, model: Model, waiting: Iterator[Block], refits: bool) -> Iterator[Block]:
        """Take what the checkpoint has of this stage, and give the blocks that are left."""
        if self.checkpoint is None:
            return waiting
        n_splits, n_candidates = self.outcome.status.shape
        done = np.zeros((n_splits + 1, n_candidates), bool)
        done[-1] = not refits
        for record in self.checkpoint.read(name):
            done[np.ix_(record.splits, record.candidates)] = True
            done[-1, record.candidates] |= record.refit is not None
            self._take(model, record)
        return (left for block in waiting if (left := block.without(done)) is not None)

    def _write(self, name: str, record: Record) -> None:
        if self.checkpoint is None:
            return
        try:
            self.checkpoint.write(name, record)
        except CannotStore:  # The parameters are in a class of the user's, so the refit will be made again.
            self.checkpoint.write(name, replace(record, refit=None))

    def _take(self, model: Model, record: Record) -> None:
        if record.refit is not None:
            self.refits.keep(model, *record.refit)
        if len(record.splits):
            self.advance(_store(model, record, self.outcome))


def _run_here(
    run: Callable[[Block], Record], waiting: Iterator[Block], n_threads: int, long: bool
) -> Generator[Record, None, None]:
    if long and n_threads == 1:
        # XLA's compiler is deaf to Ctrl-C, so the block that compiles gets a thread. Later ones stop sooner
        # without, since a thread would go on to the end of its block.
        yield from in_order(run, islice(waiting, 1), 1, ahead=1)
    yield from in_order(run, waiting, n_threads, ahead=n_threads if n_threads > 1 else 0)


def _store(model: Model, record: Record, outcome: Outcome) -> int:
    """Enter the fits that were pending and no longer are. Returns their number."""
    splits, candidates, request = record.splits, record.candidates, outcome.request
    index: Any = as_slice(splits), as_slice(candidates)
    if not any(isinstance(part, slice) for part in index):
        index = np.ix_(splits, candidates)
    pending = outcome.status[index] == np.int8(Status.PENDING)
    settled, first_try = pending & (record.solver["status"] != np.int8(Status.PENDING)), pending.all()

    @np.errstate(over="ignore")  # The error of a declined fit may be beyond the range of its float32.
    def store(target: np.ndarray, values: np.ndarray) -> None:
        mask = settled.reshape(*settled.shape, *[1] * (values.ndim - 2))
        target[index] = values if first_try else np.where(mask, values, target[index])

    for name, values in record.solver.items():
        store(getattr(outcome, name), values)
    if not (n_settled := int(np.count_nonzero(settled))):
        return 0
    if request.keep and record.lone:
        positions = np.flatnonzero(settled[:, 0])
        outcome.kept.append((splits[positions], positions, request.keep(Fitted(model, *record.lone))))
    for side, term, means in record.means:
        store(outcome.means[side][request.terms[side][term]], means)
    for kind, values in record.held_out.items():
        ends = np.cumsum(np.diff(outcome.job.plan.offsets)[splits])
        for split, own, rows in zip(splits, settled, np.split(values, ends[:-1]), strict=True):
            outcome.keep_held_out(kind, split, candidates[own], rows[:, own])
    return n_settled
