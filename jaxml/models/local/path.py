"""Local regression's fast path: it fits nothing, and predicts a split's rows for all candidates at once."""

from functools import cache, cached_property

import numpy as np

from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.models.local.queries import Local
from jaxml.models.local.smoother import Smoother


class LocalMoments:
    name = "local moments"

    def __init__(self, job: Job, model: Local) -> None:
        self.job, self.model = job, model

    def cost(self, n_lines: int) -> Cost:
        job, size, targets = self.job, self.model.terms.size, self.job.data.n_targets
        n_queries = job.plan.usual_test_size
        # One pass serves every line, so its cost is shared out among them.
        flops = n_queries * job.length * (40 + size * (size + 2 * targets)) / n_lines
        return Cost(64 * self.model.n_columns, 96 * n_queries * targets, 0, flops, size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        plan, degrees = self.job.plan, hyper["degree"][:, None]
        negated, which = np.unique(-hyper["bandwidth"], return_inverse=True)

        def predict(position: int, side: int) -> np.ndarray:
            smoother = self._smoother(self.job.weights(splits[position, None], TRAIN)[0])
            queries = self.job.data.X[plan.rows(splits[position], side)]
            return smoother.at(queries, -negated).mean[:, which, degrees]

        held_out = None
        if plan.is_leave_one_out:
            rows = plan.test_rows[splits[splits < plan.n_splits]]
            held_out = self._leave_out(rows, -negated)[:, which, degrees]
        on_test_rows = cache(lambda position: predict(position, TEST))
        return Fits(
            None,
            Fit(None, None, None, np.full((len(splits), *which.shape), Status.OK, np.int8)),
            held_out=held_out,
            predict=lambda position, side: (
                on_test_rows(position) if side == TEST else predict(position, side)
            ),
        )

    def _smoother(self, weight: np.ndarray) -> Smoother:
        data, live = self.job.data, np.flatnonzero(weight)
        return Smoother(self.model, Rows(data.X[live], data.y[live], weight[live]), data.n_rows)

    @cached_property
    def _on_all_rows(self) -> Smoother:
        return self._smoother(self.job.data.weight)

    def _leave_out(self, rows: np.ndarray, bandwidths: np.ndarray) -> np.ndarray:
        data, smoother = self.job.data, self._on_all_rows
        live = data.weight[rows] > 0
        mean = np.empty((len(rows), len(bandwidths), self.model.degree + 1, data.n_targets))
        if live.any():
            mean[live] = smoother.leaving_out(np.searchsorted(data.live_rows, rows[live]), bandwidths).mean
        if not live.all():
            mean[~live] = smoother.at(data.X[rows[~live]], bandwidths).mean
        return mean
