"""Linear models in polynomial terms, and the choice of how to fit them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import round_up
from jaxml.core.plan import TRAIN
from jaxml.core.protocol import Cost, Fit, Hyper, Job, Output, Path, Route
from jaxml.core.tiles import Rows, largest_tile, products
from jaxml.features import Terms
from jaxml.models.basis import Coefficients, Design, Frame, expand, own_frame, wide_frame
from jaxml.models.l1 import proximal
from jaxml.models.l1.lasso import LassoFromMoments, WideLasso
from jaxml.models.l1.terms import widths
from jaxml.models.objective import Objective
from jaxml.models.outputs import from_eta
from jaxml.models.plain.fits import fit_in_row_space, fit_iteratively, fit_least_squares
from jaxml.models.ridge.dual import RidgeDual, RidgeDualByLeverage
from jaxml.models.ridge.from_moments import RidgeFromMoments
from jaxml.models.ridge.leverage import RidgeByLeverage, RidgeByQrLeverage
from jaxml.models.ridge.resampled import RidgeByConjugateGradients, suits_conjugate_gradients
from jaxml.models.ridge.streamed import RidgeByStreamedQr
from jaxml.models.ridge.tridiagonal import RidgeByTridiagonal, suits_tridiagonal
from jaxml.models.smooth.paths import DualSharedCurvature, SharedCurvature
from jaxml.models.smooth.resampled_newton import ResampledNewton, resamples_lie_close

MAX_RANK = 10_000
MAX_COEFFICIENTS = 30_000
MAX_WIDE_CELLS = 200_000_000
_REFIT_EACH_ROW = 200
"""Up to this many rows, refitting those that leverage declines is quicker than compiling another path."""
_MANY_TERMS = 256
"""From here on, it pays to try first a method that serves only terms far from collinear."""
_ALWAYS_TALL = 64
"""Up to this many terms, matrices of terms by terms are cheap, and their basis is the more accurate."""


@dataclass(frozen=True)
class Linear:
    design: Design
    objective: Objective | None = None
    """None for least squares without an L1 penalty."""
    inverse_link: Callable[[Any], Any] | None = None
    lasso: bool = False
    """Whether it is least squares with alpha on the scale of the mean loss."""
    wide: bool = False
    only_l1: bool = False
    predicts_in_numpy = True

    @property
    def shared(self) -> tuple[str, ...]:
        of_loss = self.objective.parameters if self.objective else ()
        return "degree", *(("l1_ratio",) if self.design.termwise else ()), *of_loss

    def prepare(self, rows: Rows) -> Frame:
        as_asked = self.wide or self.design.termwise
        return wide_frame(self.design, rows) if as_asked else own_frame(rows, self.design.centred)

    def fit(self, basis: Frame, rows: Rows, **hyper: Any) -> Fit:
        if not (self.objective and self.objective.of_residual and self.design.fit_intercept):
            return self._fit(basis, rows, hyper)
        # An offset in y would round eta too coarsely to find a kink. This origin makes no |y| larger.
        y = jnp.where(rows.weight > 0, rows.y[:, 0], jnp.nan)
        origin = jnp.clip(0.0, jnp.nanmin(y), jnp.nanmax(y))
        fit = self._fit(basis, rows._replace(y=rows.y - origin), hyper)
        return fit._replace(params=Coefficients(fit.params.coef.at[:, 0].add(origin)))

    def _fit(self, basis: Frame, rows: Rows, hyper: Hyper) -> Fit:
        alpha = hyper["alpha"] * (rows.weight.sum() if self.lasso else 1)
        if self.design.termwise:
            return self._fit_sparse(basis, rows, hyper | {"alpha": alpha[None]})
        solve: Callable[..., Fit] = fit_least_squares
        if self.objective is not None:
            solve = partial(fit_iteratively, self.objective.at(hyper))
        if self.wide:
            return fit_in_row_space(solve, self.design, basis, rows, alpha)
        return solve(self.design, basis, rows, hyper["degree"], alpha)

    def _fit_sparse(self, frame: Frame, rows: Rows, line: Hyper) -> Fit:
        objective, width = cast(Objective, self.objective), self.rooms(len(rows.y))[-1]

        def of_target(y: Any) -> Fit:
            return proximal.along_alphas(
                objective, self.design, frame, rows._replace(y=y[:, None]), line, width, careful=True
            )

        coef, *rest = jax.lax.map(of_target, rows.y.T)
        return Fit(
            Coefficients(coef.coef.reshape(-1, self.design.terms.size)), *(each.max() for each in rest)
        )

    def rooms(self, n_rows: int) -> list[int]:
        """A lasso's steps are exact, so they never keep more terms than there are rows."""
        return widths(self.design, n_rows, cast(Objective, self.objective), self.lasso and self.only_l1)

    def predict(self, basis: Frame, params: Coefficients, X: Any) -> Any:
        return products(params.coef, expand(self.design.terms, basis, X, axis=1)).mT

    def output(self, kind: Output, eta: Any) -> Any:
        return from_eta(kind, eta, self.inverse_link)

    def cost(self, job: Job, n_lines: int) -> Cost:
        n, size, outputs = job.length, self.design.terms.size, job.data.n_outputs
        rank, tile = min(n, size) if self.wide else size, min(n, largest_tile())
        stored = 6 * n * size * (self.wide or self.design.termwise)
        split_bytes = 8 * (2 * n * job.data.X.shape[1] + 4 * (tile + rank) * (rank + outputs) + stored)
        held, order, fit_flops = 0, rank, 0.0
        if self.objective is not None:
            order = rank * self.objective.n_outputs
            if self.design.termwise:
                order = self.rooms(n)[-1]
            held = n if self.objective.lacks_curvature or self.design.termwise else tile
            fit_flops = 50.0 * n * order * (order + 20)
        fit_bytes = (
            96 * order**2 + 32 * held * order + (32 + 8 * order * self.design.termwise) * size * outputs
        )
        return Cost(
            split_bytes + 48 * n_lines * rank**2,
            fit_bytes,
            30 * n * size * rank,
            fit_flops + 100.0 * order**3,
            order,
        )


def routes(model: Linear, job: Job, hyper: Hyper, *, fast: bool) -> list[Route]:
    """Group candidates by how they are best fitted: by kind of penalty, and where it pays by degree."""
    n_columns, plan = job.data.X.shape[1], job.plan
    n_train = plan.n_rows - plan.usual_test_size
    degrees, line = np.unique(hyper["degree"], return_inverse=True)
    wide = np.array(
        [Terms(n_columns, degree).size > max(n_train, _ALWAYS_TALL) for degree in degrees.tolist()]
    )
    ratio = hyper.get("l1_ratio", 0.0) * (hyper["alpha"] > 0)
    # A lower degree would iterate at the cost of the highest, which only saves compiling.
    steps_on_host = fast and model.objective is not None and model.objective.shape != "kinked" and job.on_host
    apart = wide[line] | ((ratio == 0) & steps_on_host & (not model.lasso))
    kind = 3 * degrees[line] * apart + (ratio > 0) + (ratio == 1)
    found = []
    for members in (np.flatnonzero(kind == each) for each in np.unique(kind)):
        first = members[0]
        terms, termwise = Terms(n_columns, int(hyper["degree"][members].max())), bool(ratio[first] > 0)
        chosen = replace(
            model,
            design=replace(model.design, terms=terms, termwise=termwise),
            objective=None if model.lasso and not termwise else model.objective,
            wide=bool(wide[line[first]]),
            only_l1=bool(ratio[first] == 1),
        )
        _check_size(chosen, plan.n_rows)
        own = {name: hyper[name][members] for name in (*chosen.shared, "alpha")}
        found.append(Route(members, own, chosen, _fast_paths(chosen, job, own, int(n_train)) if fast else ()))
    return found


def _fast_paths(model: Linear, job: Job, hyper: Hyper, n_train: int) -> tuple[Path, ...]:
    design, objective = model.design, model.objective
    if objective is None:
        return () if model.lasso else _ridge_paths(model, job, hyper)
    if objective.shape == "kinked":
        return ()
    if not design.termwise:
        shared = (DualSharedCurvature if model.wide else SharedCurvature)(job, design, objective)
        if len(hyper["alpha"]) == 1 and resamples_lie_close(job, design, objective):
            return ResampledNewton(job, design, objective, {name: v[0] for name, v in hyper.items()}), shared
        return (shared,) if model.wide else (*_in_float32(SharedCurvature, job, design, objective), shared)
    rooms = model.rooms(round_up(n_train))
    if model.lasso:
        if not model.wide and design.terms.size >= _MANY_TERMS:
            rooms.insert(0, 0)
        return tuple(
            (WideLasso if model.wide else LassoFromMoments)(job, design, objective.tol, w) for w in rooms
        )
    if len(rooms) == 1 and not model.wide:
        return (SharedCurvature(job, design, objective),)
    return tuple(proximal.ProximalNewton(job, design, objective, width) for width in rooms)


def _ridge_paths(model: Linear, job: Job, hyper: Hyper) -> tuple[Path, ...]:
    design, plan = model.design, job.plan
    by_leverage = plan.is_leave_one_out and job.squared_errors_suffice[TRAIN] and not design.standardize
    if model.wide:
        return *([RidgeDualByLeverage(job, design)] if by_leverage else []), RidgeDual(job, design)
    first: list[Path] = []
    if by_leverage:
        first.append(RidgeByLeverage(job, design))
        first += [RidgeByQrLeverage(job, design)] if plan.n_rows > _REFIT_EACH_ROW else []
    else:
        first += (
            [RidgeByConjugateGradients(job, design, hyper)]
            if suits_conjugate_gradients(job, design, hyper)
            else []
        )
        first += _in_float32(RidgeFromMoments, job, design)
        first += [RidgeByTridiagonal(job, design)] if suits_tridiagonal(job, design, hyper) else []
    return *first, RidgeFromMoments(job, design), *([RidgeByStreamedQr(job, design)] if job.streams else [])


def _in_float32(path: Callable[..., Path], job: Job, design: Design, *more: Any) -> tuple[Path, ...]:
    """Where asked for, it goes before its float64 twin, which redoes the fits that conditioning spoils."""
    return (path(job, replace(design, single=True), *more),) if job.execution.dtype == "float32" else ()


def _check_size(model: Linear, n_rows: int) -> None:
    terms = model.design.terms
    too_many = model.wide and terms.degree > 1 and n_rows * terms.size > MAX_WIDE_CELLS
    if too_many or min(n_rows, terms.size - 1) > MAX_RANK:
        raise ValueError(
            f"degree {terms.degree} on {terms.n_columns:,} columns makes {terms.size - 1:,} terms, too many "
            f"for {n_rows:,} rows: rows or terms must be at most {MAX_RANK:,}, and with more terms than rows "
            f"their product at most {MAX_WIDE_CELLS:,}. Lower the degree or use fewer columns."
        )
    if model.objective and (size := model.objective.n_outputs * min(n_rows, terms.size)) > MAX_COEFFICIENTS:
        raise ValueError(
            f"{model.objective.n_outputs:,} classes times the smaller of rows and terms is {size:,}; the "
            f"limit is {MAX_COEFFICIENTS:,}. If y is a quantity, use a regressor; else use fewer columns."
        )
