"""Least squares with an L1 penalty: each split's exact path, from its moments or, if wide, from its rows."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.cores import across_cores, over_batch
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import Rows, gather, products
from jaxml.models.basis import Coefficients, Design, Frame, wide_frame, with_constant, with_level
from jaxml.models.l1 import homotopy, thresholding
from jaxml.models.l1.tableau import Quadratic
from jaxml.models.l1.terms import target_mean, to_model_terms, unit_terms, working_bytes
from jaxml.models.moments.path import MomentPath
from jaxml.models.moments.sums import Moments, geometry
from jaxml.models.plain.outliers import swamping
from jaxml.models.ridge.spectrum import squared_error, status_from

_SMALL_WORK = 10**6


class LassoFromMoments(MomentPath):
    """By homotopy with room for ``width`` coefficients, or without a width by thresholding."""

    def __init__(self, job: Job, design: Design, tol: float, width: int = 0) -> None:
        super().__init__(job, design)
        self.tol, self.width, self.name = tol, width, "homotopy" if width else "thresholding"

    def cost(self, n_lines: int) -> Cost:
        size, targets, plan = self.design.terms.size, self.job.data.n_targets, self.job.plan
        rows_per_split = self.job.length * plan.n_repeats / max(plan.n_splits, 1)
        split_bytes = max(
            64 * size**2 + 8 * rows_per_split + working_bytes(0, size, self.width, n_lines * targets),
            self.job.budget / 256,
        )
        split_flops = 2 * rows_per_split * size**2 + 20 * n_lines * targets * self.width**3
        return Cost(split_bytes, 48 * size * targets, split_flops, targets * (6 * size**2 + 1e5), size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        moments = self.moments(splits, small)
        # Given the moments, a job on few terms is small however many rows it has.
        n_paths = len(splits) * len(hyper["alpha"]) * self.job.data.n_targets
        small = small or 0 < n_paths * self.width**3 <= _SMALL_WORK
        solve = partial(
            _from_moments,
            frame=self.frame,
            y_shift=self.y_shift,
            hyper=hyper,
            design=self.design,
            width=self.width,
            pure=bool((hyper["l1_ratio"] == 1).all()),
            small=small,
        )
        coef, errors, error = across_cores(solve, moments, threads=not small)
        errors, error = np.asarray(errors), np.asarray(error)
        fit = Fit(Coefficients(coef), None, error, status_from(error, self.tol))
        return Fits(self.frames(len(splits)), fit, (errors[:, 0], errors[:, 1]))


class WideLasso:
    name = "wide homotopy"

    def __init__(self, job: Job, design: Design, tol: float, width: int) -> None:
        self.job, self.design, self.tol, self.width = job, design, tol, width

    def cost(self, n_lines: int) -> Cost:
        n, size, targets = self.job.length, self.design.terms.size, self.job.data.n_targets
        split_flops = n_lines * targets * self.width * n * (4 * size + 30 * self.width)
        # An order below LAPACK's threshold leaves the cores to the splits.
        return Cost(
            working_bytes(n, size, self.width, n_lines * targets),
            48 * size * targets,
            split_flops,
            4 * n * size * targets,
            0,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        pure = bool((hyper["l1_ratio"] == 1).all())
        solve = partial(
            _from_rows,
            rows=self.job.rows,
            hyper=hyper,
            design=self.design,
            width=self.width,
            pure=pure,
            small=small,
        )
        weights = self.job.weights(splits)
        frames, coef, error = across_cores(solve, weights, threads=not small)
        error = np.asarray(error)
        return Fits(frames, Fit(Coefficients(coef), None, error, status_from(error, self.tol)))


def _solve(
    gram: Quadratic | jax.Array,
    times: Any,
    cross: Any,
    spread: Any,
    varies: Any,
    hyper: Hyper,
    design: Design,
    pure: bool,
) -> tuple[Any, Any]:
    """Slopes of unit terms by (line, point, target), and estimates of their errors in eta.

    ``gram`` and ``cross`` are means over the rows, and ``times(x)`` is the whole Gram matrix's product.
    A ``Quadratic`` goes by homotopy, and a matrix by thresholding.
    """

    def of_line(line: Hyper, cross: Any) -> tuple[Any, Any]:
        allowed = varies & (design.terms.degrees[1:] <= line["degree"])
        l2, l1 = (1 - line["l1_ratio"]) / spread**2, line["l1_ratio"] / spread

        alphas = line["alpha"][:, None]
        if not isinstance(gram, Quadratic):
            x, condition = thresholding.minimise(gram, cross, alphas * l1, alphas * l2, allowed)
        elif pure:
            x, condition = homotopy.path(gram, cross, l1, allowed, line["alpha"])
        else:
            at_alpha = partial(_from_last, gram, times, cross, l1, l2, allowed)
            x, condition = jax.lax.scan(at_alpha, jnp.zeros_like(cross), line["alpha"], reverse=True)[1]
        left = homotopy.violation(x, times(x) - cross + alphas * l2 * x, alphas * l1) * allowed
        return x, jnp.sqrt(condition) * (jnp.abs(left).max(axis=1) + EPS * jnp.abs(x).sum(axis=1))

    found = over_batch(lambda line: over_batch(partial(of_line, line), cross), hyper)
    return found[0].swapaxes(1, 2), found[1].swapaxes(1, 2)


def _from_last(
    gram: Quadratic, times: Any, cross: Any, l1: Any, l2: Any, allowed: Any, x: Any, alpha: Any
) -> tuple[Any, homotopy.Solutions]:
    """An elastic net's solution, from that at the alpha before."""
    scale, gradient = jnp.sqrt(1 + alpha * l2), times(x) - cross + alpha * l2 * x
    quadratic = gram.plus_diagonal(alpha * l2).divided(scale)
    found = homotopy.minimise(quadratic, x * scale, gradient / scale, alpha * l1 / scale, allowed)
    return jnp.nan_to_num(found.x / scale), found._replace(x=found.x / scale)


def _relative(error: Any, mean_square: Any) -> Any:
    return jnp.where(error == 0, 0, error / jnp.sqrt(mean_square)).max(axis=-1)


@kernel
def _from_moments(
    moments: Moments, frame: Frame, y_shift: Any, hyper: Hyper, *, design: Design, width: int, pure: bool
) -> Any:
    def of_split(sides: Moments) -> Any:
        train = jax.tree.map(lambda array: array[0], sides)
        shape = geometry(design, frame, train.gram)
        own, y_mean = to_model_terms(design, shape), train.cross[:, 0] / shape.mass
        cross = products(train.cross[:, 1:] / shape.mass - jnp.outer(y_mean, shape.means), own.basis)
        gram = Quadratic.dense(own.gram, width) if width else own.gram
        x, error = _solve(gram, lambda x: x @ own.gram, cross, own.spread, own.varies, hyper, design, pure)
        coef = with_constant(y_mean if design.fit_intercept else -y_shift, x @ own.basis, shape.means)
        mse, precise = jax.vmap(squared_error, (None, 0))(coef, sides)
        error = _relative(error, train.squares / shape.mass - y_mean**2 * design.centred)
        mse, error = jnp.where(precise, mse, jnp.nan), jnp.where(own.trusted, error, jnp.nan)
        return with_level(coef, y_shift), mse, error

    return over_batch(of_split, moments)


@kernel
def _from_rows(weights: Any, rows: Rows, hyper: Hyper, *, design: Design, width: int, pure: bool) -> Any:
    def of_split(weight: Any) -> Any:
        resample = rows._replace(weight=weight)
        frame, root = wide_frame(design, resample), jnp.sqrt(weight / weight.sum())
        terms, y_mean = unit_terms(design, frame, resample), target_mean(design, resample)
        matrix, y = terms.matrix * root, jnp.where(weight > 0, (rows.y - y_mean).T, 0.0) * root

        def block(index: Any) -> Any:
            return products(gather(matrix, index), gather(matrix, index))

        width_here = min(width, len(matrix))
        gram = Quadratic(block, lambda i, x: products(x @ gather(matrix, i), matrix), width_here)
        x, error = _solve(
            gram,
            lambda x: products(x @ matrix, matrix),
            products(y, matrix),
            terms.spread,
            terms.varies,
            hyper,
            design,
            pure,
        )
        error = _relative(error, (y**2).sum(axis=1))
        if not design.standardize:  # Terms that one row rules pass for copies, and products square the loss.
            error = jnp.maximum(error, swamping(frame, resample, design.terms.degree) ** 2 / EPS)
        return frame, terms.coefficients(y_mean, x), error

    return over_batch(of_split, weights)
