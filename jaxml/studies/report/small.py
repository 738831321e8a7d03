"""A report's default classifier, which fits a small table without compiling.

A report fits its model in about seven shapes, once each. On a thousand rows, tracing and compiling those
takes ten times as long as the arithmetic does in NumPy. Any fit in doubt goes on to the compiled paths.
"""

from collections.abc import Mapping

import numpy as np

from jaxml.core.protocol import Job, Route
from jaxml.estimators import logistic
from jaxml.models.in_numpy import InNumPy
from jaxml.models.linear import Linear

_MAX_COEFFICIENTS, _MAX_SPLITS, _MAX_CELLS = 600, 100, 500_000


class LogisticRegression(logistic.LogisticRegression):
    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        routes = super().routes(job, candidates, swept)
        usual = type(self)(self.alpha, degree=self.degree, standardize=True)
        return (
            [_with_path(job, route) for route in routes]
            if usual.get_params() == self.get_params()
            else routes
        )


def _with_path(job: Job, route: Route) -> Route:
    data, model = job.data, route.model
    if not isinstance(model, Linear) or model.design.termwise or type(data.X) is not np.ndarray:
        return route
    count = model.design.terms.size * data.n_outputs
    if count > _MAX_COEFFICIENTS or count * data.n_rows > _MAX_CELLS or job.plan.n_splits > _MAX_SPLITS:
        return route
    return route._replace(paths=(InNumPy(job, model.design.terms), *route.paths))
