"""A quadratic plus an L1 penalty, solved exactly by following the solution as the problem changes.

While the linear term and the penalty move along a straight line, the solution is piecewise linear, with a
knot wherever a coefficient leaves or reaches zero. Each knot is one pivot of the swept Hessian. Pivots are
stored rather than applied, so a knot costs a few vector operations, and the Hessian is swept anew after
each segment of knots, which also clears their rounding. With very many variables, a path's segment works on
those nearest to entering, and is cut short where another would have entered.

Variables must be scaled so that the Hessian's diagonal is about 1.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxml.core.tiles import gather
from jaxml.models.l1.tableau import RIDGE, Quadratic, Swept, sweep

_SLACK = 1e-11
"""The relative excess that it takes to enter, so that a copy of an active column stays out."""
_EXTREME_PIVOT = 1e7
_DOUBTFUL_CONDITION = 1e10


class Course(NamedTuple):
    """At time t, the linear term has moved by ``t * drift`` and the penalty is ``penalty + t * rate``."""

    drift: Any
    penalty: Any
    rate: Any
    allowed: Any
    """The other variables stay zero."""

    @property
    def unpenalised(self) -> Any:
        return self.allowed & (self.penalty == 0) & (self.rate == 0)


class Solutions(NamedTuple):
    x: Any
    """NaN where the solution was not reached."""
    condition: Any
    """A lower bound on the inverse of the smallest eigenvalue that was met on the way."""


class _Place(NamedTuple):
    time: Any
    x: Any
    sign: Any
    pull: Any
    """Minus the quadratic's gradient at x, without the drift."""
    pressing: Any = False
    """The variables that the last segment left out, and that would have entered on its way."""


class _Knots(NamedTuple):
    """``sign[j]`` holds from knot j to the next."""

    last: Any
    time: Any
    x: Any
    sign: Any
    condition: Any


def path(quadratic: Quadratic, pull: Any, rate: Any, allowed: Any, times: Any) -> Solutions:
    """The minima of ``x @ H @ x / 2 - pull @ x + t * rate @ |x|`` for each t of ``times``."""
    start = jnp.maximum(jnp.where(allowed, jnp.abs(pull) / rate, 0).max(), times.max())
    zeros = jnp.zeros_like(pull)
    return _follow(
        quadratic, Course(zeros, zeros, rate, allowed), _Place(start, zeros, zeros, pull), times, eager=True
    )


def minimise(quadratic: Quadratic, x: Any, gradient: Any, penalty: Any, allowed: Any) -> Solutions:
    """The minimum of the quadratic with this gradient at x, plus ``penalty @ |x|``.

    With very many variables, each round minimises over those nearest to entering, until no other would.
    If they fill the width before that, it gives the minimum so far, with an infinite condition.
    """
    # Without damping, a round may end with a term for every row, and each further one is then a zero pivot.
    if (width := quadratic.width) == len(x) or quadratic.rooted:
        return _from_here(quadratic, x, gradient, penalty, allowed)
    slack, unpenalised = _slack(gradient, allowed), allowed & (penalty == 0)

    def improve(state: tuple[Solutions, Any, Any, Any]) -> tuple[Solutions, Any, Any, Any]:
        (x, _), gradient, rounds, _ = state
        index = _nearest((jnp.abs(gradient) - penalty) / slack, (x != 0) | unpenalised, allowed, width)
        inside = [gather(array, index) for array in (x, gradient, penalty, allowed)]
        found = _from_here(Quadratic.dense(quadratic.block(index), width), *inside)
        gradient += quadratic.times(index, (found.x - inside[0])[None])[0]
        pulled = allowed & (jnp.abs(gradient) > penalty + slack)
        x, entering = x.at[index].set(found.x), pulled.sum() > gather(pulled, index).sum()
        stuck = (jnp.count_nonzero((x != 0) | unpenalised) >= width) | (rounds > width)
        return (
            Solutions(x, jnp.where(entering, jnp.inf, found.condition)),
            gradient,
            rounds + 1,
            entering & ~stuck,
        )

    state = Solutions(x, jnp.float64(1)), gradient, jnp.int32(0), jnp.bool(True)
    return jax.lax.while_loop(lambda state: state[-1], improve, state)[0]


def _from_here(quadratic: Quadratic, x: Any, gradient: Any, penalty: Any, allowed: Any) -> Solutions:
    """It starts from a problem that x solves, so a good x makes for few knots."""
    sign, resting = jnp.sign(x) * (penalty > 0), allowed & (x == 0) & (penalty > 0)
    excess = jnp.where(resting, jnp.abs(gradient) / penalty, 1).max(initial=1) - 1
    drift = jnp.where(resting | ~allowed, 0, gradient + penalty * sign)
    course = Course(drift, penalty, resting * excess * penalty, allowed)
    found = _follow(quadratic, course, _Place(jnp.float64(1), x, sign, -gradient), jnp.zeros(1), eager=False)
    return Solutions(found.x[0], found.condition[0])


def step(
    quadratic: Quadratic, x: Any, gradient: Any, penalty: Any, allowed: Any, scale: Any
) -> tuple[Any, Any]:
    """From x to that minimum, for a ``quadratic`` in variables that are ``scale`` times x.

    Also gives a factor for the gradient. Where the curvature is too slight for a Hessian to show, a step
    falls short, and only a gradient that is small even when so magnified means that x is near the minimum.
    The factor is infinite if the width had no room for that minimum.
    """
    found = minimise(quadratic, x * scale * allowed, gradient / scale, penalty / scale, allowed)
    doubtful = (found.condition > _DOUBTFUL_CONDITION) & (not quadratic.rooted)
    crowded = jnp.isinf(found.condition) & (quadratic.width < len(x))
    magnifier = jnp.select([crowded, doubtful], [jnp.inf, RIDGE**-0.5], 1.0)
    return jnp.where(allowed, found.x / scale - x, 0), magnifier


def violation(x: Any, gradient: Any, penalty: Any) -> Any:
    """The shortest subgradient, which is zero at the minimum."""
    shrunk = jnp.sign(gradient) * jnp.maximum(jnp.abs(gradient) - penalty, 0)
    return jnp.where(x == 0, shrunk, gradient + penalty * jnp.sign(x))


def _follow(quadratic: Quadratic, course: Course, place: _Place, stops: Any, *, eager: bool) -> Solutions:
    size, width, end = len(place.x), quadratic.width, stops.min()
    slack = _slack(place.pull, course.allowed)

    def advance(state: tuple[_Place, Solutions, Any, Any]) -> tuple[_Place, Solutions, Any, Any]:
        place, found, condition, work = state
        excess = jnp.abs(place.pull + place.time * course.drift) - course.penalty - place.time * course.rate
        # Copies of an active column are as near as can be, and must not crowd out those that will enter.
        excess = excess / slack + place.pressing / _SLACK
        index = _nearest(excess, (place.sign != 0) | course.unpenalised, course.allowed, width)

        def part(array: Any) -> Any:
            return array if width == size else gather(array, index)

        def whole(array: Any) -> Any:
            return array if width == size else jnp.zeros((*array.shape[:-1], size)).at[..., index].set(array)

        start = _Place(place.time, *map(part, place[1:4]))
        inside = Course(*map(part, course))
        swept = sweep(quadratic, index, (start.sign != 0) | inside.unpenalised, eager)
        knots = _segment(swept, inside, start, end, slack)
        if width == size:
            time, x, sign = (array[knots.last] for array in knots[1:4])
            pull = place.pull - quadratic.times(index, (x - start.x)[None])[0]
            pressing = place.pressing
        else:
            pulls = place.pull - quadratic.times(index, knots.x - start.x)
            outside = course._replace(allowed=course.allowed.at[index].set(False))
            time, x, sign, pull, pressing = _last_valid(knots, pulls, outside, slack)
        passed, condition = (time <= stops) & (stops <= place.time), jnp.maximum(condition, knots.condition)
        found = Solutions(
            jnp.where(passed[:, None], whole(_interpolate(knots, stops)), found.x),
            jnp.where(passed, condition, found.condition),
        )
        return _Place(time, whole(x), whole(sign), pull, pressing), found, condition, work + knots.last + 4

    def unfinished(state: tuple[_Place, Solutions, Any, Any]) -> Any:
        place, _, _, work = state
        has_room = (width == size) | (jnp.count_nonzero((place.sign != 0) | course.unpenalised) < width)
        return ((place.time > end) | (work == 0)) & has_room & (work < 50 * width + 500)

    blank = Solutions(jnp.full((len(stops), size), jnp.nan), jnp.ones(len(stops)))
    place = place._replace(pressing=jnp.zeros(size, bool))
    return jax.lax.while_loop(unfinished, advance, (place, blank, jnp.float64(1), jnp.int32(0)))[1]


def _slack(pull: Any, allowed: Any) -> Any:
    return _SLACK * jnp.where(allowed, jnp.abs(pull), 0).max()


def _nearest(excess: Any, active: Any, allowed: Any, width: int) -> Any:
    """The active variables, and those whose pull most exceeds their penalty, or least falls short of it."""
    if width == len(excess):
        return jnp.arange(width)
    rank = jnp.where(active, jnp.inf, jnp.where(allowed, excess, -jnp.inf))
    # Only in float32 does the CPU select without sorting.
    return jax.lax.top_k(rank.astype(jnp.float32), width)[1]


def _segment(swept: Swept, course: Course, start: _Place, end: Any, slack: Any) -> _Knots:
    width, was_active = len(start.x), (start.sign != 0) | course.unpenalised
    length, position = min(max(width // 4, 64), width + 8), jnp.arange(width)
    limit = jnp.stack([course.penalty, course.rate])
    # A line in time for each variable: its value if it is active, and otherwise the pull on it.
    lines = jnp.stack([start.pull, course.drift]) - limit * start.sign
    lines = jnp.where(was_active, 0, lines) - swept.times(jnp.where(was_active, lines, 0))
    lines = lines.at[0].add(start.x)
    movable = course.allowed & ~course.unpenalised

    def to_next_knot(state: Any) -> Any:
        knots, time, lines, sign, pivots, scales, _ = state

        def margin(time: Any) -> Any:
            value = lines[0] + time * lines[1]
            return jnp.where(sign == 0, limit[0] + time * limit[1] - side * value, sign * value)

        side = jnp.where(sign == 0, jnp.sign(lines[0] + end * lines[1]), sign)
        now, last = jnp.maximum(margin(time), 0), margin(end)
        left = jnp.where(movable & (last < -slack * (sign == 0)), last / (last - now), -1)
        k = left.argmax()
        here, found, entering = position == k, left[k] > 0, sign[k] == 0
        time = jnp.where(found, jnp.minimum(end + (time - end) * left[k], time), end)
        x = lines[0] + time * lines[1]
        x = jnp.where(course.unpenalised | ((sign * x > 0) & ~(here & found)), x, 0)

        # In this form of the sweep, one rank-one term does all but move the pivot's diagonal entry by 2.
        column = (
            swept.column(k) - (pivots[:, k] * scales) @ pivots - 2 * here * (1.0 * ~entering - was_active)
        )
        pivot, bound = column[k], limit[:, k] * side[k]
        change = (lines[:, k] - entering * bound) / pivot
        lines = jnp.where(
            here, jnp.where(entering, change, bound - change)[:, None], lines - jnp.outer(change, column)
        )
        sign = jnp.where(here & found, entering * side, sign)
        pivots = pivots.at[knots.last].set(column + here * jnp.where(entering, -1, 1))
        scales = scales.at[knots.last].set(1 / pivot)
        extremity, count = jnp.where(entering, 1 / jnp.abs(pivot), jnp.abs(pivot)), knots.last + 1
        knots = _Knots(
            count,
            knots.time.at[count].set(time),
            knots.x.at[count].set(x),
            knots.sign.at[count].set(sign),
            jnp.maximum(knots.condition, jnp.where(found, extremity, 0)),
        )
        return (
            knots,
            time,
            lines,
            sign,
            pivots,
            scales,
            found & (count < length) & (extremity < _EXTREME_PIVOT),
        )

    time, x, sign = (jnp.broadcast_to(array, (length + 1, *array.shape)) for array in start[:3])
    knots = _Knots(jnp.int32(0), time, x, sign, swept.condition)
    state = (
        knots,
        start.time,
        lines,
        start.sign,
        jnp.zeros((length, width)),
        jnp.zeros(length),
        jnp.bool(True),
    )
    return jax.lax.while_loop(lambda state: state[-1], to_next_knot, state)[0]


def _last_valid(knots: _Knots, pulls: Any, outside: Course, slack: Any) -> _Place:
    """The segment's end, or the point at which a variable that it left out would have entered."""
    time, number = knots.time[:, None], jnp.arange(len(knots.time))
    pulled, limit = pulls + time * outside.drift, outside.penalty + time * outside.rate
    broken = outside.allowed & (jnp.abs(pulled) > limit + slack)
    broken &= ((number > 0) & (number <= knots.last))[:, None]
    invalid = broken.any(axis=1)
    after = jnp.where(invalid.any(), invalid.argmax(), knots.last)
    now, last = (limit[j] - jnp.sign(pulled[after]) * pulled[j] for j in (after - 1, after))
    left = jnp.where(broken[after], last / (last - jnp.maximum(now, 0)), 0).max()
    time, x, pull = (
        array[after] + left * (array[after - 1] - array[after]) for array in (*knots[1:3], pulls)
    )
    return _Place(time, x, knots.sign[after - invalid.any()], pull, broken.any(axis=0))


def _interpolate(knots: _Knots, times: Any) -> Any:
    number = jnp.arange(len(knots.time))
    after = 1 + ((knots.time > times[:, None]) & (number > 0) & (number < knots.last)).sum(axis=1)
    late, early = knots.time[after], knots.time[after - 1]
    left = jnp.where(early > late, (times - late) / (early - late), 0)[:, None]
    return (1 - left) * knots.x[after] + left * knots.x[after - 1]
