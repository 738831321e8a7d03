"""The plain path: a model's own ``fit`` under ``vmap``. It takes whatever fast paths decline."""

from functools import partial
from typing import Any

import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.cores import THREADED_MATRIX, across_cores, over_batch, vmapped
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job, Model
from jaxml.core.tiles import Rows


class Vmapped:
    name = "vmap"

    def __init__(self, job: Job, model: Model) -> None:
        self.job, self.model = job, model

    def cost(self, n_lines: int) -> Cost:
        return self.model.cost(self.job, n_lines)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        cost = self.cost(1)
        in_turn = cost.fit_flops > cost.split_flops
        fit = partial(_fit, self.job.rows, hyper=hyper, model=self.model, in_turn=in_turn, small=small)
        return across_cores(
            fit, self.job.weights(splits), threads=not small and cost.matrix_size < THREADED_MATRIX
        )


@kernel
def _fit(rows: Rows, weights: Any, hyper: Hyper, *, model: Model, in_turn: bool) -> Fits:
    """Nested axes let ``vmap`` share whatever does not read the inner hyperparameters.

    Fits that cost more than what they would share are long loops, which are better taken ``in_turn``.
    """
    shared = {name: values for name, values in hyper.items() if name in model.shared}
    own = {name: values for name, values in hyper.items() if name not in model.shared}
    along = over_batch if in_turn else vmapped

    def of_split(weight: Any) -> Fits:
        resample = rows._replace(weight=weight)
        basis = model.prepare(resample)

        def of_line(line: tuple[Hyper, Hyper]) -> Fit:
            return along(lambda point: model.fit(basis, resample, **line[0], **point), line[1])

        return Fits(basis, along(of_line, (shared, own)))

    return over_batch(of_split, weights)
