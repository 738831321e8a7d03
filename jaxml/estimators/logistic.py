"""Logistic regression, for two classes or more."""

from dataclasses import dataclass
from typing import Any

from jaxml import losses
from jaxml.core.data import Data
from jaxml.core.protocol import Hyper
from jaxml.estimators.iterative import IterativeClassifier, built_in
from jaxml.models.basis import Design
from jaxml.models.linear import Linear


def _softmax(y: Any, eta: Any) -> Any:
    return losses.softmax(y, eta, axis=0)[None]


@dataclass(eq=False, repr=False)
class LogisticRegression(IterativeClassifier):
    """Logistic regression, multinomial for more than two classes. ``alpha`` is scikit-learn's ``1 / C``.

    ``l1_ratio=1`` makes the penalty L1. ``class_weight`` is a dict by class, or "balanced".

    >>> LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
    ['yes']
    """

    alpha: float = 1.0

    @property
    def _family(self) -> str:
        return "binomial"

    def _model(self, design: Design, data: Data, hyper: Hyper) -> Linear:
        return Linear(
            design, self._objective(_softmax if data.n_outputs > 1 else built_in(losses.logistic), data)
        )
