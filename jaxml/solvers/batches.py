"""Shuffled mini-batches of the rows that have weight.

The order depends on the seed, the epoch and the number of such rows alone, so rows without weight change
nothing, wherever they are. It comes from a swap-or-not shuffle (Hoang, Morris and Rogaway, 2012): unlike a
sort, that takes a traced length and is quick on a CPU.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.data import check_count
from jaxml.core.tiles import gather
from jaxml.solvers.objectives import Objective, Problem, RowLoss

_ROUNDS = 18


class Batches:
    """An epoch's batches: as few as hold the rows, and equal in size to within one row."""

    def __init__(self, problem: Problem, batch_size: int | None, seed: Any) -> None:
        self.problem, self.seed = problem, seed
        self.count: Any = 1
        self.rows: RowLoss | None = None
        if batch_size is None:
            return
        rows = problem.objective
        if not (isinstance(rows, RowLoss) and rows.arrays):
            raise TypeError(
                f"{problem.solver} draws batches of rows, which this objective does not show. "
                "Pass RowLoss(loss, X, y) or LeastSquares(residuals, X, y), or use gradient_descent."
            )
        n_rows = len(rows.arrays[0])
        if check_count("batch_size", batch_size, 1) >= n_rows:
            return
        self.rows, self.size = rows, batch_size
        self.weight = problem.cast(jnp.ones(n_rows) if rows.weight is None else rows.weight)
        self.live = jnp.flatnonzero(self.weight > 0, size=n_rows)
        self.n_live = jnp.count_nonzero(self.weight).astype(jnp.int32)
        self.count = -(-self.n_live // batch_size)

    def fold(self, update: Callable[[Any, Objective, Any], Any], carried: Any, epoch: Any) -> Any:
        """Carry a value through ``update(carried, estimate, number of updates so far)`` for one epoch.

        ``estimate(params)`` is the batch's unbiased estimate of the objective per unit of weight.
        """
        problem, rows = self.problem, self.rows
        if rows is None:
            return update(carried, lambda p: problem.cast(problem.objective(p)) / problem.mass, epoch)
        order = gather(self.live, shuffle(len(self.live), self.n_live, self.seed, epoch))
        least, extra = jnp.divmod(self.n_live, self.count)

        def on_batch(number: Any, carried: Any) -> Any:
            length, slots = least + (number < extra), jnp.arange(self.size)
            index = gather(
                order, number * least + jnp.minimum(number, extra) + jnp.minimum(slots, length - 1)
            )
            weight = jnp.where(slots < length, gather(self.weight, index), 0) * problem.cast(self.count)
            arrays = tuple(gather(array, index) for array in rows.arrays)

            def estimate(params: Any) -> Any:
                return problem.cast(rows.on_rows(params, arrays, weight)) / problem.mass

            return update(carried, estimate, epoch * self.count + number)

        return jax.lax.fori_loop(jnp.int32(0), self.count, on_batch, carried)


def shuffle(length: int, n: Any, seed: Any, epoch: Any) -> Any:
    """``length`` positions below ``n``, of which the first ``n`` are a random permutation."""
    n, seed, epoch = (jnp.asarray(number).astype(jnp.uint32) for number in (n, seed, epoch))
    keys = _mix(_mix(_mix(seed + 1) + epoch) + jnp.arange(_ROUNDS, dtype=jnp.uint32))
    # Always 31. A compiler that knew so would branch on a random bit, which takes four times as long.
    top_bit = 31 + (n >> 31)

    def swap_or_not(position: Any, key: Any) -> tuple[Any, None]:
        pivot, salt = key
        partner = jnp.minimum(pivot - position, pivot + n - position)
        swaps = _mix(jnp.maximum(position, partner) ^ salt) >> top_bit
        return position + swaps * (partner - position), None

    positions = jnp.minimum(jnp.arange(length, dtype=jnp.uint32), n - 1)
    return jax.lax.scan(swap_or_not, positions, (keys % n, _mix(keys)))[0].astype(jnp.int32)


def _mix(bits: Any) -> Any:
    """MurmurHash3's finaliser: each bit of the result depends on all of the input's."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
