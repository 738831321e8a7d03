"""How a fit ended, and what to tell the user about it."""

import warnings
from enum import IntEnum
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

import numpy as np
from sklearn.exceptions import ConvergenceWarning


class Status(IntEnum):
    """The outcome of one fit. Only ``OK`` fits have scores."""

    OK = 0
    NOT_CONVERGED = 1
    NO_FINITE_OPTIMUM = 2
    NOT_FINITE = 3
    RAISED = 4
    DIVERGED = 5
    IMPRECISE = 6
    PENDING = 7
    """Not fitted yet, or declined by a fast path that could not vouch for it. Never in a result.

    It has the highest number, so the maximum of an array of statuses tells whether any is pending.
    """


class FitWarning(ConvergenceWarning):
    """Some fits failed or did not converge."""


class FitError(ValueError):
    """No usable fit is left."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Point at the user's own line, however many of jaxml's calls lie between."""
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in walk_stack(currentframe())
    )
    depth = len(list(takewhile(("jaxml", "contextlib").__contains__, packages)))
    warnings.warn(message, category, stacklevel=depth + 1)


_ADVICE = {
    Status.NOT_CONVERGED: "did not converge (raise max_iter or alpha, standardize, or try another solver)",
    Status.NO_FINITE_OPTIMUM: "had no finite optimum, as when the classes are separable (use alpha > 0)",
    Status.NOT_FINITE: "gave NaN or infinity (check where the loss is defined, or rescale the data)",
    Status.RAISED: "raised an exception",
    Status.DIVERGED: "diverged (lower learning_rate; unscaled columns also need standardize=True)",
    Status.IMPRECISE: (
        "lost their digits to an outlier in X or to far scales (correct it, take logs, standardize, or lower "
        "the degree)"
    ),
}


def describe_failures(status: np.ndarray, first_error: str = "") -> str:
    """Count each kind of failure and give its remedy."""
    counts = {kind: np.count_nonzero(status == kind) for kind in _ADVICE}
    parts = [f"{count:,} of {status.size:,} fits {_ADVICE[kind]}" for kind, count in counts.items() if count]
    return "; ".join(parts) + (f". The first was {first_error.rstrip('.:')}" if first_error else "")
