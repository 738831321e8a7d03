"""``compare_solvers``. Each point of a curve is a run of its own, so that no record is on the clock."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from jaxml.core.compiling import float64
from jaxml.core.cores import THREADED_MATRIX, serial_lapack
from jaxml.core.data import check_data
from jaxml.core.status import Status
from jaxml.estimators.linear_solvers import general, is_named
from jaxml.estimators.parameters import check_numbers
from jaxml.estimators.solved import UNSET, Solved
from jaxml.plots.axes import label_of
from jaxml.solvers.loop import is_worse
from jaxml.solvers.stochastic import is_optax
from jaxml.studies.race.course import Course
from jaxml.studies.race.entrants import enter, is_estimator, settings_of
from jaxml.studies.race.result import Point, Record, SolverComparison

_SETTINGS = ("solver", "tol", "max_iter", "seed", *UNSET)
_GROWTH = 1.5
_RESOLUTION = 1.05
"""The steps that reach the target are found to within this factor."""
_PATIENCE = 16
"""A solver may reject this many first steps before it counts as being at rest."""
_REPEATS, _ENOUGH_SECONDS = 5, 0.02


def compare_solvers(
    model: Any,
    X: Any,
    y: Any,
    solvers: Any = None,
    *,
    sample_weight: Any = None,
    target: float = 1e-10,
    time_limit: float = 1.0,
) -> SolverComparison:
    """Race solvers to the optimum of one linear model's objective.

    The distance is the objective's excess over its minimum, divided by that minimum or, if it is more, by
    what the minimum gains on a constant. The minimum comes from ``solver="auto"`` at a tight tolerance.

    Args:
        model: One of jaxml's linear estimators. Its ``learning_rate``, ``batch_size``, ``schedule`` and
            ``seed`` go to each solver that uses them, and its ``epochs`` or ``max_iter`` caps the steps.
        solvers: A dict by name, or a list; by default every named solver that accepts the model. An entrant
            is anything that ``solver=`` takes, a dict such as ``{"solver": "sgd", "batch_size": 8}``, or a
            scikit-learn linear estimator. That is fitted to the model's terms, with the race's own
            ``max_iter`` and ``tol``, and scored on the model's objective whatever its own is.
        target: The distance that counts as having arrived.
        time_limit: An entrant gives up after a run that lasts more than this many seconds.

    >>> import jaxml as jm
    >>> x = np.linspace(0, 1, 20)[:, None]
    >>> compare_solvers(jm.Ridge(), x, 3 * x, ["normal_equations", "lbfgs"]).to_frame()["status"].to_dict()
    {'normal_equations': 'OK', 'lbfgs': 'OK'}
    """
    if not isinstance(model, Solved):
        raise TypeError(f"model must be one of jaxml's linear estimators, such as jm.Ridge(), not {model!r}.")
    for name, value in (("target", target), ("time_limit", time_limit)):
        check_numbers(name, [value], ends=False)
    entries = None if solvers is None else _entries(solvers)
    course = Course(model, check_data(X, y, sample_weight, classifier=is_classifier(model)))
    entries = entries or {name: name for name in course.kind.names()}
    with float64():
        # All start before the reference is fitted, which would otherwise compile for "auto" unseen.
        lanes = {name: _Lane(course, entry, target) for name, entry in entries.items()}
        optimum = course.optimum
        records = {name: lane.run(time_limit) for name, lane in lanes.items()}
    return SolverComparison(model, course.job.data.X.shape, optimum, target, records)


def _entries(solvers: Any) -> dict[str, Any]:
    """A slip in an entry is the caller's to mend, while a solver that fails only loses."""
    if isinstance(solvers, Mapping):
        named = [(str(name), entry) for name, entry in solvers.items()]
    elif isinstance(solvers, Iterable) and not isinstance(solvers, str) and not is_optax(solvers):
        named = [(_name_of(each), each) for each in solvers]
    else:
        raise TypeError(f"solvers must be a list or a dict by name, such as ['lbfgs'], not {solvers!r}.")
    if not named or len(dict(named)) < len(named):
        raise ValueError("solvers must hold at least one entrant, and each name once: name them in a dict.")
    for settings in (settings_of(entry) for _, entry in named if not is_estimator(entry)):
        if strangers := [key for key in settings if key not in _SETTINGS]:
            raise ValueError(
                f"An entrant may set {', '.join(_SETTINGS)}, but not {strangers[0]!r}: "
                "all must solve the model's problem."
            )
        if not is_named(settings["solver"], "auto"):
            general(settings["solver"])
    return dict(named)


def _name_of(entry: Any) -> str:
    if isinstance(entry, Mapping):
        return " ".join(map(_name_of, entry.values()))
    return (
        label_of(entry) if isinstance(entry, str | Real) else getattr(entry, "__name__", type(entry).__name__)
    )


class _Lap(NamedTuple):
    asked: int
    point: Point
    status: Status


class _Lane:
    """One entrant's runs. Whatever it raises ends its own race alone."""

    def __init__(self, course: Course, entry: Any, target: float) -> None:
        self.course, self.target, self.error = course, target, ""
        self.laps: list[_Lap] = []
        self.compile_seconds = np.nan
        # As in a fit. Other libraries keep their threads.
        small = course.linear.design.terms.size < THREADED_MATRIX and not is_estimator(entry)
        self.threads = serial_lapack if small else nullcontext()
        with self._guarded():
            self.entrant = entrant = enter(course, entry)
            first, second = (_timed(entrant.call(1))[0] for _ in range(2))
            self.compile_seconds = max(first - second, 0.0) * entrant.compiles

    def run(self, time_limit: float) -> Record:
        if not self.error:
            with self._guarded():
                self._advance(time_limit)
        laps = sorted(self.laps, key=lambda lap: lap.asked)
        arrived = [lap.asked for lap in laps if self._arrived(lap)]
        points = [lap.point for lap in laps if not arrived or lap.asked <= arrived[0]]
        status, note = (Status.OK, "") if arrived else self._verdict(time_limit)
        if not self.error:
            note = "; ".join(filter(None, [note, self.entrant.remark]))
        return Record(points, self.compile_seconds, status, note)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self.threads:
                yield
        except Exception as error:
            self.error = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"

    def _advance(self, time_limit: float) -> None:
        lap = self._lap(1)
        while not (self._arrived(lap) or self._obstacle(time_limit)):
            lap = self._lap(min(int(_GROWTH * lap.asked) + 1, self.entrant.limit))
        if self._arrived(lap) and len(self.laps) > 1:
            low, high = self.laps[-2].asked, lap.asked
            while high > max(low + 1, _RESOLUTION * low):
                middle = (low + high) // 2
                low, high = (low, middle) if self._arrived(self._lap(middle)) else (middle, high)

    def _lap(self, count: int) -> _Lap:
        times: list[float] = []
        while len(times) < _REPEATS and sum(times) < _ENOUGH_SECONDS:
            seconds, result = _timed(self.entrant.call(count))
            times.append(seconds)
        finish = self.entrant.read(result)
        value = self.course.objective(finish.solution)
        point = Point(
            finish.steps, finish.passes, float(np.median(times)), value, self.course.distance(value)
        )
        self.laps.append(_Lap(count, point, finish.status))
        return self.laps[-1]

    def _arrived(self, lap: _Lap) -> bool:
        return lap.point.distance <= self.target

    def _obstacle(self, time_limit: float) -> str:
        """Why the entrant goes no further than its last run, if it does not."""
        count, point, status = self.laps[-1]
        if status > Status.NOT_CONVERGED or not np.isfinite(point.objective):
            return "failed"
        unmoved = [lap.point.objective for lap in self.laps[-3:]] == [point.objective] * 3
        if (unmoved and count > _PATIENCE) or self.entrant.limit == 1:
            return f"came to rest away from the optimum; {self.entrant.excuse}"
        if count >= self.entrant.limit:
            return f"had not arrived after {count:,} steps"
        return f"had not arrived within time_limit={time_limit:g} s" if point.seconds > time_limit else ""

    def _verdict(self, time_limit: float) -> tuple[Status, str]:
        if self.error:
            return Status.RAISED, self.error
        (_, last, status), first = self.laps[-1], self.laps[0].point.objective
        if status == Status.NOT_FINITE:
            return status, "gave NaN or infinity"
        start = self.course.baseline if np.isnan(first) else max(self.course.baseline, first)
        if status == Status.DIVERGED or is_worse(last.objective, start):
            return Status.DIVERGED, "diverged; lower its learning rate, or use standardize=True"
        obstacle = self._obstacle(time_limit)
        return Status.NOT_CONVERGED, obstacle + self._suspicion(obstacle)

    def _suspicion(self, obstacle: str) -> str:
        """A run that has levelled off will not arrive with more steps either."""
        distances = [lap.point.distance for lap in self.laps[-3:]]
        level = len(distances) == 3 and np.ptp(distances) < 0.05 * distances[-1]
        return f"; {self.entrant.excuse}" if level and self.entrant.excuse not in obstacle else ""


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = perf_counter()
    result = call()
    return perf_counter() - began, result
