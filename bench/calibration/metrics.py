"""How often ``jm.metrics``' default 95% intervals cover the population's value, on simulated test sets."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

import jaxml as jm

N_DATA_SETS, N_BAND_DATA_SETS = 5000, 1000
BAND_POINTS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)
POPULATION = 4_000_000
"""Rows in the test set whose metric stands for the population's."""


class Rows(NamedTuple):
    y: np.ndarray
    prediction: np.ndarray
    baseline: np.ndarray
    """A second, slightly worse model on the same rows."""
    groups: np.ndarray | None


def noise(random: np.random.Generator, n_rows: int, groups: np.ndarray | None) -> np.ndarray:
    """Standard normal. Rows of one group share 30% of its variance."""
    own = random.normal(size=n_rows)
    return own if groups is None else 0.7**0.5 * own + 0.3**0.5 * random.normal(size=groups.max() + 1)[groups]


def regression(random: np.random.Generator, n_rows: int, groups: Any, heavy: bool = False) -> Rows:
    """R2 is near 0.7. Heavy errors are Laplace, whose squares have a skewness of 6.6."""
    signal, error, other = (noise(random, n_rows, groups) for _ in range(3))
    error = error * np.sqrt(random.exponential(size=n_rows)) if heavy else error
    return Rows(1.5 * signal + error, 1.5 * signal, 1.5 * signal + 0.5 * other, groups)


def scores(
    random: np.random.Generator, n_rows: int, groups: Any, share: float = 0.3, gap: float = 1.5
) -> Rows:
    """Probabilities for a ``share`` of positives, whose scores are ``gap`` standard deviations higher."""
    y = noise(random, n_rows, groups) < ndtri(share)
    score = noise(random, n_rows, groups) + gap * y
    rival = score + 0.6 * noise(random, n_rows, groups)
    return Rows(
        y, *(expit(gap * (s - gap / 2) + np.log(share / (1 - share))) for s in (score, rival)), groups
    )


def labels(random: np.random.Generator, n_rows: int, groups: Any, **options: float) -> Rows:
    y, first, second, _ = scores(random, n_rows, groups, **options)
    return Rows(y, first > 0.5, second > 0.5, groups)


class Line(NamedTuple):
    metric: str
    make: Callable[..., Rows]
    n_rows: int
    note: str = ""
    n_groups: int | None = None
    paired: bool = False
    weighted: bool = False

    def draw(self, random: np.random.Generator) -> Rows:
        """Groups have random sizes, and each row is as likely as any other to stand for the population."""
        groups = None if self.n_groups is None else random.integers(self.n_groups, size=self.n_rows)
        return self.make(random, self.n_rows, groups)

    def truth(self) -> float:
        y, prediction, baseline, _ = self.make(np.random.default_rng(0), POPULATION, None)
        metric = getattr(jm.metrics, self.metric)
        return metric(y, prediction) - (metric(y, baseline) if self.paired else 0)

    def __str__(self) -> str:
        size = f"{self.n_rows} {'weighted ' * self.weighted}rows" + f" in {self.n_groups} groups" * bool(
            self.n_groups
        )
        return ", ".join(filter(None, [self.metric + " difference" * self.paired, size, self.note]))


LINES = {
    "metrics-regression": [
        Line("mse", regression, 100),
        Line("mse", partial(regression, heavy=True), 200, "Laplace errors"),
        Line("mse", regression, 100, weighted=True),
        Line("mse", regression, 200, n_groups=20),
        Line("r2", regression, 100),
        Line("r2", regression, 200, n_groups=20),
        Line("mse", regression, 100, paired=True),
        Line("mse", regression, 200, n_groups=10, paired=True),
    ],
    "metrics-labels": [
        Line("accuracy", labels, 100),
        Line("accuracy", partial(labels, gap=3.6), 100, "97% right"),
        Line("accuracy", labels, 200, n_groups=20),
        Line("f1", labels, 100),
        Line("f1", labels, 200, n_groups=20),
        Line("precision", labels, 100),
        Line("balanced_accuracy", partial(labels, share=0.04, gap=3.6), 200, "4% positive"),
        Line("accuracy", labels, 200, paired=True),
    ],
    "metrics-ranking": [
        Line("roc_auc", scores, 100),
        Line("roc_auc", partial(scores, share=0.1), 200, "10% positive"),
        Line("roc_auc", scores, 200, n_groups=20),
        Line("roc_auc", scores, 100, paired=True),
        Line("average_precision", scores, 100),
        Line("average_precision", scores, 200, n_groups=20),
    ],
}


def coverage(line: Line, n_data_sets: int = N_DATA_SETS) -> tuple[float, float, float]:
    random, truth, ends = np.random.default_rng(1), line.truth(), np.empty((n_data_sets, 2))
    for seed in range(n_data_sets):
        rows = line.draw(random)
        found = jm.metrics.interval(
            line.metric,
            rows.y,
            rows.prediction,
            baseline=rows.baseline if line.paired else None,
            groups=rows.groups,
            sample_weight=random.gamma(4, size=line.n_rows) if line.weighted else None,
            seed=seed,
        )
        ends[seed] = found.low, found.high
    too_low, too_high = np.mean(ends[:, 1] < truth), np.mean(ends[:, 0] > truth)
    return 1 - too_low - too_high, too_low, too_high


def print_row(*cells: Any, heading: bool = False) -> None:
    print(f"| {' | '.join(map(str, cells))} |" + ("\n" + "| --- " * len(cells) + "|") * heading, flush=True)


def print_table(lines: list[Line]) -> None:
    print_row("Interval", "Covers", "Too low", "Too high", heading=True)
    for line in lines:
        print_row(line, *(f"{share:.1%}" for share in coverage(line)))


def print_bands(n_data_sets: int = N_BAND_DATA_SETS) -> None:
    """A band costs many intervals' time, so this has fewer data sets and resamples."""
    print_row("Band, 200 rows", *(f"x = {x}" for x in BAND_POINTS), heading=True)
    for curve in (jm.metrics.roc_curve, jm.metrics.pr_curve, jm.metrics.cost_curve):
        random, hits = np.random.default_rng(1), []
        truth = curve(*scores(np.random.default_rng(0), POPULATION, None)[:2]).at(BAND_POINTS)
        for seed in range(n_data_sets):
            y, score = scores(random, 200, None)[:2]
            band = curve(y, score, n_resamples=200, seed=seed).band
            low, high = (np.interp(BAND_POINTS, band.x, end) for end in (band.low, band.high))
            hits.append((low <= truth) & (truth <= high))
        print_row(curve.__name__, *(f"{share:.1%}" for share in np.mean(hits, axis=0)))


STUDIES = {name: partial(print_table, lines) for name, lines in LINES.items()} | {
    "metrics-bands": print_bands
}
