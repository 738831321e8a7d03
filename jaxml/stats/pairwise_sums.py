"""Order statistics of the n (n + 1) / 2 sums of two of n values, without listing the sums.

Among ordered values, the partners that give a value a sum within some range are a run of neighbours. A sample
of the sums brackets each wanted place, the runs are cut down to the bracket, and so on until few are left.
"""

import numpy as np

from jaxml.core.compiling import EPS

_SAMPLE, _FEW = 2**13, 2**16
_MARGIN = 64
"""In places of the sample. A wanted place beyond it only costs another round."""


def pairwise_sums_at(ordered: np.ndarray, places: np.ndarray) -> list[float]:
    """The sums at some rising places, counted from 0. A value pairs with itself too.

    >>> pairwise_sums_at(np.array([1.0, 2.0, 10.0]), np.array([0, 3, 5]))
    [2.0, 11.0, 20.0]
    """
    n = len(ordered)
    return _select(ordered, ordered, np.arange(n), np.full(n, n), places)


def _select(
    ordered: np.ndarray, values: np.ndarray, first: np.ndarray, last: np.ndarray, places: np.ndarray
) -> list[float]:
    """Among the sums of each of ``values`` with its partners, ``ordered[first:last]``."""
    if not len(places):
        return []
    paired = first < last
    values, first, last = values[paired], first[paired], last[paired]
    ends = np.cumsum(last - first)
    step = 1 if ends[-1] <= _FEW else int(ends[-1]) // _SAMPLE
    picked = np.repeat(np.arange(len(values)), np.diff((ends + step - 1) // step, prepend=0))
    sample = np.sort(values[picked] + ordered[np.arange(0, ends[-1], step) + (last - ends)[picked]])
    if step == 1:
        return sample[places].tolist()

    found = []
    for pivot in sample.take(_brackets(places // step), mode="clip").tolist():
        below, up_to = _partners_around(pivot, ordered, values, first, last)
        n_below, n_up_to = (below - first).sum(), (up_to - first).sum()
        found += _select(ordered, values, first, below, places[places < n_below])
        found += [pivot] * np.count_nonzero((n_below <= places) & (places < n_up_to))
        first, places = up_to, places[places >= n_up_to] - n_up_to
    return found + _select(ordered, values, first, last, places)


def _brackets(guesses: np.ndarray) -> list[int]:
    """The ends of a margin about each guess. Margins that overlap are one."""
    ends: list[int] = []
    for guess in guesses.tolist():
        if ends and ends[-1] >= guess - _MARGIN:
            ends[-1] = guess + _MARGIN
        else:
            ends += [guess - _MARGIN, guess + _MARGIN]
    return ends


def _partners_around(
    pivot: float, ordered: np.ndarray, values: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each value's sums reach the pivot, and where they pass it."""
    # With the slack, rounding cannot keep the pivot itself in question.
    partner, slack = pivot - values, 4 * EPS * (abs(pivot) + abs(values))
    below, highest = ordered.searchsorted(partner - slack), partner + slack
    up_to, tied = below.copy(), np.flatnonzero(ordered.take(below, mode="clip") <= highest)
    up_to[tied] = ordered.searchsorted(highest[tied], side="right")
    return below.clip(first, last), up_to.clip(first, last)
