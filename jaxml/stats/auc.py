"""DeLong's variance of the area under the ROC curve, from one sort per model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jaxml.core.data import check_choice, check_length, encode
from jaxml.core.intervals import effective_count
from jaxml.stats.counts import FITTED_ONLY
from jaxml.stats.inputs import ROUNDING, Units, as_scores
from jaxml.stats.means import Estimate, student
from jaxml.stats.result import HypothesisTest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AucTest(HypothesisTest):
    """Also has each model's ``auc``, and their ``covariance`` matrix."""

    auc: np.ndarray
    covariance: np.ndarray

    @property
    def variance(self) -> float:
        """Of the effect."""
        return (self.standard_error or 0.0) ** 2


def delong(
    y: Any,
    a: Any,
    b: Any = None,
    *,
    scale: str = "logit",
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
) -> AucTest:
    """Whether the scores ``a`` and ``b`` have the same AUC (DeLong et al., 1988), in n log n time.

    Higher scores speak for y's second class in sorted order, and ties count a half. Without ``b``, a's AUC
    is tested against 0.5, on the logit scale: the usual ``scale="plain"`` gives intervals that cover too
    rarely near 1. ``groups`` are taken whole (Obuchowski, 1997).

    >>> test = delong([0, 0, 1, 1], [1, 3, 2, 4])
    >>> test.effect, round(test.variance, 9)
    (0.75, 0.125)
    """
    check_choice("scale", scale, ("logit", "plain"))
    labels = encode("y", y)[1]
    units = Units.of(len(labels), groups, sample_weight)
    shares = _class_shares(labels[units.rows], units)
    found = []
    for name, values in [("a", a)] if b is None else [("a", a), ("b", b)]:
        scores = as_scores(name, values)
        check_length(name, scores, len(labels))
        found.append(_auc_and_influence(scores[units.rows], shares, units))
    auc, influence = (np.array(part) for part in zip(*found, strict=True))
    effect, pull = (auc[0], influence[0]) if b is None else (auc[0] - auc[1], influence[0] - influence[1])
    null, error = 0.5 if b is None else 0.0, float(np.linalg.norm(pull))
    if error <= ROUNDING * units.count**0.5:
        effect, error = null if abs(effect - null) <= ROUNDING else effect, 0.0
    # The rarer class sets the precision.
    df = max(min(effective_count(units.totals(share)) for share in shares) - 1, 1.0)
    estimate = Estimate(float(effect), error, np.inf if units.are_plain else df)
    numbers = student(estimate, level, null)
    if b is None and scale == "logit" and error:
        numbers |= _on_logit_scale(estimate, level)
    lowest = 0.0 if b is None else -1.0
    numbers |= {end: float(np.clip(numbers[end], lowest, 1.0)) for end in ("low", "high")}
    return AucTest(
        method=f"DeLong's test{units.description}",
        quantity="AUC" if b is None else "difference in AUC a - b",
        notes=(FITTED_ONLY,),
        auc=auc,
        covariance=influence @ influence.T,
        **numbers,
    )


def _on_logit_scale(estimate: Estimate, level: float) -> dict[str, float]:
    auc, error, df = estimate
    numbers = student(Estimate(float(special.logit(auc)), error / (auc * (1 - auc)), df), level)
    ends = {end: special.expit(numbers[end]) for end in ("low", "high")}
    return ends | {name: numbers[name] for name in ("statistic", "pvalue")}


def _class_shares(labels: np.ndarray, units: Units) -> list[np.ndarray]:
    """For each class, every row's part of its weight."""
    classes = np.unique(labels)
    if len(classes) != 2:
        raise ValueError(f"An AUC needs two classes, but y has {len(classes)} among the rows with weight.")
    shares = [units.share * (labels == label) for label in classes]
    if min(np.count_nonzero(units.totals(share)) for share in shares) < 2:
        raise ValueError("The variance of an AUC needs each class in at least 2 rows, or 2 groups.")
    return [share / share.sum() for share in shares]


def _auc_and_influence(
    scores: np.ndarray, shares: list[np.ndarray], units: Units
) -> tuple[float, np.ndarray]:
    place = np.unique(scores, return_inverse=True)[1]
    negative, positive = shares
    beaten, unbeaten = _share_below(place, negative), 1 - _share_below(place, positive)
    auc = min(float((positive * beaten).sum()), 1.0)
    return auc, units.influence(positive, beaten - auc) + units.influence(negative, unbeaten - auc)


def _share_below(place: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Per row, the part of one class that scores lower, and half of what scores the same."""
    mass = np.bincount(place, share / share.max())  # Equal weights become ones, which add up exactly.
    total = np.cumsum(mass)
    return ((total - mass / 2) / total[-1])[place]
