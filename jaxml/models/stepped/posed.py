"""A linear model's problem as the general solvers take it: an objective of one vector, on the mean loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxml import losses
from jaxml.core.protocol import Hyper
from jaxml.core.tiles import Rows, products
from jaxml.models.basis import Frame, ModelTerms, model_terms, with_constant
from jaxml.models.linear import Linear
from jaxml.models.objective import Objective, Start
from jaxml.solvers import LeastSquares, RowLoss, WithL1

_SQUARED = Objective(losses.squared, classifier=False, tol=0.0, max_iter=0)


class MeanObjective:
    """``share @ losses + l2 / 2 * |theta|**2 + l1 * |theta|_1``: the model's objective per unit of weight."""

    def __init__(self, linear: Linear, rows: Rows, line: Hyper) -> None:
        self.design, self.rows = linear.design, rows
        self.loss = (linear.objective or _SQUARED).at(line)
        weight = self.loss.weights(rows.y[:, 0], rows.weight)
        self.share, self.mass_ratio = weight / weight.sum(), rows.weight.sum() / weight.sum()
        alpha = line["alpha"] / (1 if linear.lasso else weight.sum())
        self.l1 = alpha * line["l1_ratio"] if self.design.termwise else 0.0
        self.l2 = alpha - self.l1

    def losses(self, y: Any, eta: Any) -> Any:
        """One per row, from y (rows, targets) and eta (outputs, rows)."""
        if y.shape[1] > 1:
            return self.loss.value(y.T, eta[None], 1.0).sum(axis=0)
        return self.loss.value(y[:, 0], eta, 1.0)

    def __call__(self, eta: Any, theta: Any) -> Any:
        fit = self.share @ jnp.where(self.share > 0, self.losses(self.rows.y, eta), 0)
        return fit + self.l2 / 2 * (theta**2).sum() + self.l1 * jnp.abs(theta).sum()

    def start(self) -> Start:
        """``intercept`` and ``fitted`` are per output, ``unit`` per target."""

        def of_target(y: Any) -> Start:
            start = self.loss.start(y, self.rows.weight, self.design.fit_intercept)
            eta, curvature = start.intercept[:, None] + jnp.zeros_like(y), start.curvature * self.mass_ratio
            if not self.loss.lacks_curvature:
                true = self.loss.curvature(y, eta, self.share).per_output.sum(axis=1).mean()
                curvature = jnp.where(true > 0, true, curvature)
            # A row's typical Newton step is in the unit of eta, which under a link is not that of y.
            unit = jnp.abs(self.loss.slope(y, eta, self.share)).sum(axis=1).mean() / curvature
            return start._replace(unit=jnp.where(unit > 0, unit, 1.0), curvature=curvature)

        each = jax.vmap(of_target)(self.rows.y.T)
        return Start(each.intercept.ravel(), each.fitted.ravel(), each.unit, each.curvature.max())


class OwnTerms(NamedTuple):
    """The terms that the user's model has coefficients for: ``centred.matrix + lift``."""

    centred: ModelTerms
    lift: Any

    def working(self, constant: Any, theta: Any) -> Any:
        """Coefficients in the frame, from those of the centred terms."""
        return with_constant(constant, theta * self.centred.multiplier, self.centred.means)


def own_terms(linear: Linear, frame: Frame, rows: Rows, degree: Any) -> OwnTerms:
    """For a ``wide_frame``. Terms above ``degree`` are zero, like those that do not vary."""
    design = linear.design
    matrix, means, multiplier = model_terms(design, frame, rows.X, rows.weight)
    used = (design.terms.degrees[1:] <= degree) & (multiplier != 0)
    raw_means = means * multiplier + design.terms.expand(frame.shift)[1:]
    matrix = jnp.where(used[:, None] & (rows.weight > 0), matrix, 0.0)
    lift = jnp.where(used & (not design.standardize), raw_means, 0.0)
    return OwnTerms(ModelTerms(matrix, means, multiplier * used), lift)


class Posed(NamedTuple):
    objective: Callable[[Any], Any]
    init: Any
    coefficients: Callable[[Any], Any]
    """From a solver's vector to (outputs, terms) in the frame."""


def pose(linear: Linear, frame: Frame, rows: Rows, line: Hyper, *, scaled: bool) -> Posed:
    """The vector holds each output's intercept and slopes in turn.

    They are the model's own and start at zero, as in a textbook. If ``scaled``, they belong to the centred
    terms instead, start at the best constant, and have units in which the first Hessian's diagonal is 1.
    """
    mean, terms = MeanObjective(linear, rows, line), own_terms(linear, frame, rows, line["degree"])
    start, matrix = mean.start(), terms.centred.matrix
    is_constant = jnp.arange(len(matrix) + 1) == 0
    free = jnp.append(linear.design.fit_intercept, terms.centred.multiplier != 0) & start.fitted[:, None]
    if scaled:
        unit = start.unit.max()
        height, lift = start.curvature * unit**2, 0 * terms.lift
        spread = jnp.append(1.0, jnp.sqrt(matrix**2 @ mean.share + mean.l2 / start.curvature))
        # A solver's tolerance is relative to its vector, which must not vanish if the constant is optimal.
        scale, init = jnp.where(free, unit / spread, 0.0), 1.0 * (free & is_constant)
        origin = jnp.outer(start.intercept, is_constant) - scale * init
    else:
        height, lift, scale, init = 1.0, terms.lift, 1.0 * free, jnp.zeros(free.shape)
        origin = jnp.outer(jnp.where(start.fitted, 0.0, start.intercept), is_constant)

    def theta(x: Any) -> Any:
        return origin + scale * x.reshape(free.shape)

    def residuals(x: Any, columns: Any, y: Any) -> Any:
        return (y - products(columns, theta(x))) / jnp.sqrt(height)

    def row_losses(x: Any, columns: Any, y: Any) -> Any:
        return mean.losses(y, products(theta(x), columns)) / height

    def coefficients(x: Any) -> Any:
        slopes = theta(x)[:, 1:]
        return terms.working(theta(x)[:, 0] + slopes @ lift, slopes)

    columns = jnp.column_stack([jnp.ones(len(rows.y)), matrix.T + lift])
    # An entry that is not fitted is held at zero by a penalty of its own, which keeps the Hessian regular.
    l2 = jnp.where(free, mean.l2 * scale**2 * ~is_constant / height, 1.0).ravel()
    kind, function = (LeastSquares, residuals) if linear.objective is None else (RowLoss, row_losses)
    objective: Callable[[Any], Any] = kind(function, columns, rows.y, weight=mean.share, alpha=l2)
    if linear.design.termwise:
        objective = WithL1(objective, (mean.l1 * scale * ~is_constant / height).ravel())
    return Posed(objective, init.ravel(), coefficients)
