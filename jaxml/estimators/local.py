"""Locally weighted regression."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import MultiOutputMixin, RegressorMixin

from jaxml.core.data import unknown
from jaxml.core.intervals import check_level
from jaxml.core.plan import Plan
from jaxml.core.protocol import Job, Route
from jaxml.core.tiles import Rows
from jaxml.engine.compiled import Fitted
from jaxml.estimators.base import Estimator
from jaxml.estimators.parameters import check_counts, check_numbers
from jaxml.models.local.path import LocalMoments
from jaxml.models.local.queries import Local
from jaxml.models.local.smoother import Smoother

MAX_TERMS = 1000
_TRAINING_PAIRS = 2e7
_NOISE_ROWS = 10_000
"""This many residuals give the noise to under 1%, and each takes a pass over the rows."""


@dataclass(eq=False, repr=False)
class LocalRegression(MultiOutputMixin, RegressorMixin, Estimator):
    """At each query x0, a polynomial fitted with the weights ``exp(-|x - x0|**2 / (2 * bandwidth**2))``.

    In directions that the rows near x0 cannot determine, the fit has a lower degree. So as the bandwidth
    shrinks, or x0 moves far from the data, the prediction becomes the nearest row's y.

    Args:
        bandwidth: In the units of X, or in standard deviations with ``standardize``.
        degree: 0 for a weighted mean, 1 for a plane, 2 for a quadratic.
        standardize: Measure distances in each column's standard deviation over the training rows.

    >>> model = LocalRegression(bandwidth=1.0).fit([[0], [1], [2], [3]], [0, 1, 4, 9])
    >>> model.predict([[1.5], [1000]]).round(3).tolist()
    [3.038, 9.0]
    """

    bandwidth: float = 1.0
    _: KW_ONLY
    degree: int = 1
    standardize: bool = False

    @property
    def batched(self) -> tuple[str, ...]:
        return "degree", "bandwidth"

    def scores_training_rows(self, plan: Plan) -> bool:
        """Whether to by default. Each split takes a pass over all pairs of its training rows."""
        n_train = plan.n_rows - plan.usual_test_size
        return plan.n_splits * n_train**2 <= _TRAINING_PAIRS

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        if self.standardize not in (False, True):
            raise ValueError(f"standardize must be True or False, not {self.standardize!r}.")
        degrees = check_counts("degree", swept.get("degree", [self.degree]), 0)
        if degrees.max() > 2:
            raise ValueError(
                f"degree must be 0, 1 or 2, not {degrees.max()}. For a closer fit, lower the bandwidth."
            )
        model = Local(job.data.X.shape[1], int(degrees.max()), bool(self.standardize))
        if model.terms.size > MAX_TERMS:
            raise ValueError(
                f"degree {model.degree} on {model.n_columns:,} columns makes {model.terms.size:,} terms to "
                f"fit at each query; the limit is {MAX_TERMS:,}. Lower the degree or use fewer columns."
            )
        bandwidths = check_numbers("bandwidth", swept.get("bandwidth", [self.bandwidth]), ends=False)
        hyper = {"degree": degrees, "bandwidth": bandwidths}
        hyper = {name: np.broadcast_to(values, len(candidates)) for name, values in hyper.items()}
        return [Route(candidates, hyper, model, (LocalMoments(job, model),))]

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        data, live = job.data, job.data.live_rows
        model = Local(self.n_features_in_, int(self.degree), bool(self.standardize))
        self._smoother = Smoother(model, Rows(data.X[live], data.y[live], data.weight[live]), data.n_rows)
        self._bandwidths = np.array([self.bandwidth], float)
        self._cache: dict[str, tuple[np.ndarray, float]] = {}

    def predict(self, X: Any) -> np.ndarray:
        matrix = self._features(X)
        mean = self._smoother.at(matrix, self._bandwidths).mean[:, 0, -1]
        return mean[:, 0] if self._one_column else mean

    def predict_interval(self, X: Any, *, level: float = 0.95, kind: str = "confidence") -> np.ndarray:
        """(rows, 2): low and high ends of pointwise t intervals. With several targets, (rows, targets, 2).

        They assume independent noise with variance ``sigma**2 / weight``, the same sigma everywhere. They
        allow for that noise alone: smoothing bias, which grows with bandwidth and curvature, is not in them.

        Args:
            kind: "confidence" is for the smoothed mean of y at a row, and "prediction" for one new y there,
                whose weight is the training rows' mean.
        """
        matrix, level = self._features(X), check_level(level)
        if kind not in ("confidence", "prediction"):
            raise unknown("kind", kind, ["confidence", "prediction"])
        if "noise" not in self._cache:
            self._cache["noise"] = self._noise()
        noise, freedom = self._cache["noise"]
        mean, variance = (
            part[:, 0, -1] for part in self._smoother.at(matrix, self._bandwidths, variance=True)
        )
        variance = variance + (kind == "prediction") / self._smoother.rows.weight.mean()
        margin = stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance[:, None] * noise)
        ends = np.stack([mean - margin, mean + margin], axis=-1)
        return ends[:, 0] if self._one_column else ends

    def _noise(self) -> tuple[np.ndarray, float]:
        """``sigma**2`` and its degrees of freedom. At a wide bandwidth they are those of least squares.

        Leave-one-out residuals still show the noise when the fit passes through every row.
        """
        _, y, weight = self._smoother.rows
        if len(y) < 2:
            raise ValueError("Intervals need at least 2 rows with weight, to estimate the noise from.")
        rows = np.random.default_rng(0).permutation(len(y))[:_NOISE_ROWS]
        found = self._smoother.leaving_out(rows, self._bandwidths, variance=True)
        share = 1 / (1 + weight[rows] * found.variance[:, 0, -1])
        squares = np.einsum("r,rt->t", weight[rows] * share**2, (y[rows] - found.mean[:, 0, -1]) ** 2)
        return squares / share.sum(), max(share.sum(), 1.0)
