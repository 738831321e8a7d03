"""The plain QR fit for data in a file: it takes the fits that moments decline, in two passes per block."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.protocol import Cost, Fits, Hyper, Job
from jaxml.core.tiles import MAX_TILE, Rows
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import Design, Frame, own_frame, typical
from jaxml.models.plain.fits import least_squares_from
from jaxml.models.plain.outliers import exponent_sums, swamping_about
from jaxml.models.plain.qr import Triangle, absorb, factor_from, no_rows


class RidgeByStreamedQr:
    name = "streamed QR"

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design

    def cost(self, n_lines: int) -> Cost:
        size, targets = self.design.terms.size, self.job.data.n_targets
        held = 9 * self.job.length + 32 * (MAX_TILE + size) * (size + targets) + 48 * n_lines * size**2
        # Its passes are not counted as work, since smaller blocks would only make more of them.
        return Cost(held, 96 * size**2 + 32 * size * targets, 0, 100.0 * size**3, size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, design, weights = self.job, self.design, np.asarray(self.job.weights(splits))

        def pieces() -> Any:
            for start, rows in job.pieces():
                part = weights[:, start : start + len(rows.y)]
                yield rows, np.pad(part, [(0, 0), (0, len(rows.y) - part.shape[1])])

        centre = typical(job.data.X, job.data)
        seen = np.array([_survey(rows, part, centre, small=False) for rows, part in pieces()])
        low, high, sums = seen[:, :, 0].min(axis=0), seen[:, :, 1].max(axis=0), seen[:, :, 2:].sum(axis=0)
        frames = _frames(low, high, centre, design=design, small=True)
        y_mean = np.array([mean_and_variance(job.data.y, w[: job.data.n_rows])[0] for w in weights])
        found = jax.vmap(lambda mean: no_rows(design, mean * design.centred))(y_mean)
        swamped = np.zeros((len(splits), len(hyper["degree"])))
        for rows, part in pieces():
            found = _absorb(found, frames, rows, part, design=design, small=False)
            swamped = np.maximum(swamped, _swamping(centre, sums, rows, part, hyper["degree"], small=False))
        fits = _fit(found, frames, swamped, hyper, design=design, n_rows=job.length, small=False)
        return Fits(frames, fits)


@kernel
def _survey(rows: Rows, weights: Any, centre: Any) -> Any:
    """The least and the greatest value and the two ``exponent_sums``, by split and column."""

    def of_split(weight: Any) -> Any:
        own = rows._replace(weight=weight * rows.weight)
        live = own.weight[:, None] > 0
        ends = rows.X.min(0, where=live, initial=jnp.inf), rows.X.max(0, where=live, initial=-jnp.inf)
        return jnp.vstack([*ends, exponent_sums(centre, own)])

    return jax.lax.map(of_split, weights)


@kernel
def _swamping(centre: Any, sums: Any, rows: Rows, weights: Any, degrees: Any) -> Any:
    """By split and line."""

    def of_split(parts: Any) -> Any:
        own = rows._replace(weight=parts[1] * rows.weight)
        return jax.vmap(lambda degree: swamping_about(centre, parts[0], own, degree))(degrees)

    return jax.lax.map(of_split, (sums, weights))


@kernel
def _frames(low: Any, high: Any, centre: Any, *, design: Design) -> Frame:
    def of_split(low: Any, high: Any) -> Frame:
        # Three rows stand for all: a frame reads only their centre and their reach.
        corners = jnp.stack([jnp.clip(centre, low, high), low, high])
        return own_frame(Rows(corners, None, jnp.array([1, 1e-200, 1e-200])), design.centred)

    return jax.vmap(of_split)(low, high)


@kernel
def _absorb(found: Triangle, frames: Frame, rows: Rows, weights: Any, *, design: Design) -> Triangle:
    def of_split(parts: Any) -> Triangle:
        triangle, frame, weight = parts
        return absorb(design, frame, triangle, rows._replace(weight=weight * (rows.weight > 0)))

    return jax.lax.map(of_split, (found, frames, weights))


@kernel
def _fit(found: Triangle, frames: Frame, swamped: Any, hyper: Hyper, *, design: Design, n_rows: int) -> Any:
    def of_line(triangle: Triangle, frame: Frame, swamping: Any, line: Hyper) -> Any:
        factor = factor_from(design, frame, triangle, n_rows, line["degree"])._replace(swamping=swamping)
        return jax.vmap(lambda alpha: least_squares_from(design, factor, alpha / triangle.mass))(
            line["alpha"]
        )

    return jax.vmap(jax.vmap(of_line, (None, None, 0, 0)), (0, 0, 0, None))(found, frames, swamped, hyper)
