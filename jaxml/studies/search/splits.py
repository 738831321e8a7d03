"""A search's splits, drawn once, for the engine and for scikit-learn alike."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut

from jaxml.core.plan import Pair, Plan
from jaxml.resampling import leave_one_out
from jaxml.resampling.splitter import group_codes


class SearchSplits(NamedTuple):
    pairs: Iterable[Pair]
    """As the splitter gave them, since some estimators depend on the order of their rows."""
    plan: Plan

    @classmethod
    def of(cls, cv: Any, X: Any, y: Any, metadata: dict[str, Any]) -> "SearchSplits":
        rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        by_row = type(cv) is LeaveOneOut or cv == leave_one_out()
        if by_row and len(rows) > 1 and metadata.get("groups") is None:
            plan = leave_one_out().plan(len(rows), None, None)  # Without n lists of n rows.
            return cls(plan, plan)
        pairs = list(cv.split(X, y, **metadata))
        plan = Plan.from_pairs(len(rows), ((rows[train], rows[test]) for train, test in pairs))
        with suppress(ValueError):  # A splitter may read its groups in a way of its own.
            plan = plan.with_groups(group_codes(metadata.get("groups"), len(rows)))
        return cls(pairs, plan)

    def split(self, *data: Any, **metadata: Any) -> Iterator[Pair]:
        return iter(self.pairs)
