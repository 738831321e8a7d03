"""Cut splits x candidates into equal blocks that fit the memory budget."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxml.core.compiling import next_power_of_two
from jaxml.core.devices import on_cpu
from jaxml.core.protocol import Cost, Hyper
from jaxml.core.tiles import equal_part

UNUSED = -1


class Lattice(NamedTuple):
    """Candidates arranged in lines that share their costly work, each line in rising order."""

    candidate: np.ndarray
    """(lines, points). Short lines repeat their last point, marked ``UNUSED``."""
    hyper: Hyper

    def window(self, start: int, width: int) -> "Lattice":
        points = start + np.arange(width)
        inside = np.minimum(points, self.candidate.shape[1] - 1)
        hyper = {
            name: values[:, inside] if values.ndim == 2 else values for name, values in self.hyper.items()
        }
        return Lattice(np.where(points == inside, self.candidate[:, inside], UNUSED), hyper)

    def band(self, start: int, height: int) -> "Lattice":
        """Some of the lines. Any beyond the last repeat it, marked ``UNUSED``."""
        lines = start + np.arange(height)
        inside = np.minimum(lines, len(self.candidate) - 1)
        hyper = {name: values[inside] for name, values in self.hyper.items()}
        return Lattice(np.where((lines == inside)[:, None], self.candidate[inside], UNUSED), hyper)


class Block(NamedTuple):
    splits: np.ndarray
    """Padded with the refit's number."""
    lattice: Lattice

    def without(self, done: np.ndarray) -> "Block | None":
        """The least block that holds the fits not ``done``, which has the axes (split, candidate)."""
        candidate = self.lattice.candidate
        finished = done[self.splits[:, None, None], candidate]
        left = ~finished & (candidate != UNUSED)
        if not left.any():
            return None
        # Padding stays, and with it the block's shape, unless some of the real work can be spared.
        if not (finished & (candidate != UNUSED))[self.splits != len(done) - 1].any():
            return self
        splits, lines, points = (left.any(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
        hyper = {
            name: values[lines][:, points] if values.ndim == 2 else values[lines]
            for name, values in self.lattice.hyper.items()
        }
        return Block(self.splits[splits], Lattice(candidate[lines][:, points], hyper))


def arrange(candidates: np.ndarray, hyper: Hyper, shared: tuple[str, ...]) -> Lattice:
    order = np.lexsort(
        [values for name, values in hyper.items() if name not in shared] + [hyper[n] for n in shared]
    )
    new_line = np.arange(len(order)) == 0
    for name in shared:
        new_line[1:] |= np.diff(hyper[name][order]) != 0
    starts = np.flatnonzero(new_line)
    lengths = np.diff(starts, append=len(order))[:, None]
    points = np.arange(lengths.max())
    position = order[starts[:, None] + np.minimum(points, lengths - 1)]
    return Lattice(
        np.where(points < lengths, candidates[position], UNUSED),
        {name: values[position[:, 0] if name in shared else position] for name, values in hyper.items()},
    )


def bands(
    lattice: Lattice, n_splits: int, one_line: Cost, budget: float, n_workers: int = 1
) -> list[Lattice]:
    """Equal groups of lines that each fit a block with all the splits, for lines that share no work."""
    n_lines, n_points = lattice.candidate.shape
    room = min(
        limit / max(n_splits * (split + n_points * fit), 1) for limit, split, fit in _limits(one_line, budget)
    )
    height = equal_part(n_lines, room, n_workers)
    return [lattice.band(start, height) for start in range(0, n_lines, height)]


def blocks(
    splits: np.ndarray,
    lattice: Lattice,
    cost: Cost,
    budget: float,
    *,
    padding: int,
    round_shapes: bool,
    n_workers: int = 1,
) -> Iterator[Block]:
    """Splits are divided first, because a split's candidates share most of its work."""
    n_lines, n_points = lattice.candidate.shape
    limits = _limits(cost, budget)
    # Where a split alone is over a limit, fewer points would repeat its work and save next to nothing.
    room = min(max(limit - split, split) / max(n_lines * fit, 1) for limit, split, fit in limits)
    idle = max(n_workers // max(len(splits), 1), 1)
    width = equal_part(next_power_of_two(n_points) if round_shapes else n_points, room, idle)
    room = min(limit / max(split + n_lines * width * fit, 1) for limit, split, fit in limits)
    height = equal_part(next_power_of_two(len(splits)) if round_shapes else len(splits), room, n_workers)
    for point in range(0, n_points, width):
        window = lattice.window(point, width)
        if (window.candidate == UNUSED).all():
            return
        for start in range(0, len(splits), height):
            part = splits[start : start + height]
            yield Block(np.append(part, np.full(height - len(part), padding)), window)


def max_flops() -> float:
    """A few seconds' work, so that the progress bar moves and a checkpoint keeps up."""
    return 3e11 if on_cpu() else 6e13


def _limits(cost: Cost, budget: float) -> list[tuple[float, float, float]]:
    return [(budget, cost.split_bytes, cost.fit_bytes), (max_flops(), cost.split_flops, cost.fit_flops)]
