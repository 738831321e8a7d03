"""The result of ``report``."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.display import Shown, counted
from jaxml.estimators.tabular import Tabular
from jaxml.metrics import confusion_matrix
from jaxml.plots.axes import settings_label
from jaxml.plots.predictions import against_truth
from jaxml.studies.diagnosis import Diagnosis
from jaxml.studies.report import page, summaries
from jaxml.studies.result import SweepResult

_FEW_UNITS = 10
"""On fewer, a bootstrap interval is too narrow to support a claim."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Shown):
    """The chosen model, its scores on rows that had no say, and what to try next.

    Attributes:
        best_model: The choice, fitted on all rows. It finds a frame's columns by name.
        scores: A row per metric: the "test" score from "low" to "high", the "baseline", and the paired
            "gain" over it from "gain_low" to "gain_high". The intervals are at 95%.
        sweep, diagnosis: Of the training rows.
        train_rows, test_rows: Positions in the table.
        n_test_units: The number of test rows, or of their groups.
        predictions: The "true" and "predicted" value of each test row.
        about: The columns' roles, and those that were left out.
        notes: Each decision about the table, and what to know before trusting the result.
    """

    best_model: Tabular
    scores: pd.DataFrame
    sweep: SweepResult
    diagnosis: Diagnosis
    train_rows: np.ndarray
    test_rows: np.ndarray
    n_test_units: int
    predictions: pd.DataFrame
    title: str
    about: dict[str, Any]
    notes: list[str]

    @property
    def task(self) -> str:
        return self.about["task"]

    @property
    def best_params(self) -> dict[str, Any]:
        return self.sweep.best_params

    @property
    def beats_baseline(self) -> bool:
        """Whether the first metric's whole interval shows a gain, on 10 rows or groups or more."""
        return self.n_test_units >= _FEW_UNITS and bool(self.scores["gain_low"].iloc[0] > 0)

    def to_frame(self) -> pd.DataFrame:
        return self.scores.copy()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        own = {
            "best_params": self.best_params,
            "metric": self.sweep.metric,
            "n_train": len(self.train_rows),
            "n_test": len(self.test_rows),
            "scores": self.scores.to_dict("index"),
            "beats_baseline": self.beats_baseline,
            "verdict": self.diagnosis.verdict,
            "notes": self.notes,
            "diagnosis": self.diagnosis.to_dict(),
            "sweep": summaries.of_sweep(self.sweep),
        }
        return summaries.plain(self.about | own | summaries.of_model(self.best_model))

    def plot(self, *, ax: Any = None) -> Any:
        """The test rows: true against predicted values, or the confusion matrix. Returns the axes."""
        true, predicted = (self.predictions[name].to_numpy() for name in ("true", "predicted"))
        if self.task == "classification":
            return confusion_matrix(true, predicted).plot(ax=ax)
        return against_truth(true, predicted, str(self.about["target"]), ax)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page with the plots, which needs no other file. It is also written to ``path``."""
        body = [
            page.lead([self._choice(), self._against_baseline(), self._advice()]),
            page.section("The table", page.bullets([self._sizes(), *self.notes])),
            page.section(
                "How good is it?",
                page.paragraph(
                    "Scores on the test rows, which had no say in any choice, with 95% intervals."
                ),
                page.table(self._shown_table()),
                page.figure(self.plot),
            ),
            page.section(
                "What to try next",
                self.diagnosis._repr_html_(),
                page.figure(partial(self.diagnosis.plot, "curve")),
            ),
            page.section(
                "How it was chosen",
                page.figure(self.sweep.plot),
                page.folded("The best candidates", self.sweep._repr_html_()),
                page.folded(
                    "The model",
                    page.lines(summaries.equation(summaries.of_model(self.best_model), self.about)),
                ),
            ),
        ]
        html = page.document(f"Report on {self.about['target']}", self.title, body)
        if path is not None:
            Path(path).write_text(html, "utf-8", "backslashreplace")
        return html

    def _sizes(self) -> str:
        return (
            f"Set {counted(len(self.test_rows), 'row')} aside for the test, and chose on "
            f"{self.sweep.splits.n_splits} folds of {len(self.train_rows):,} others."
        )

    def _choice(self) -> str:
        model, size = self.best_model.model_, len(self.sweep.to_frame())
        settings = settings_label(self.best_params)
        name = "standardised " * bool(getattr(model, "standardize", False)) + type(model).__name__
        choice = f" with {settings}, the best of {size:,} by {self.sweep.metric}" if settings else ""
        return f"Model: {name}{choice}, refitted on all rows."

    def _against_baseline(self) -> str:
        first = self.scores.iloc[0]
        if self.n_test_units < _FEW_UNITS:
            verb = "rests on too little to be told from"
        elif self.beats_baseline:
            verb = "beats"
        else:
            verb = "is worse than" if first["gain_high"] < 0 else "is not clearly better than"
        baseline = "the classes' shares" if self.task == "classification" else "the mean"
        score, low, high, trivial = first[["test", "low", "high", "baseline"]].map(_number)
        return (
            f"Test: {first.name} {score} ({low} to {high}), which {verb} predicting {baseline} ({trivial})."
        )

    def _advice(self) -> str:
        return " ".join(
            [f"Diagnosis: {self.diagnosis.verdict}.", self.diagnosis.advice, *self.diagnosis.notes]
        )

    def _headline(self) -> list[str]:
        return [self.title, self._sizes(), "", self._choice(), self._against_baseline(), self._advice(), ""]

    def _shown_table(self) -> pd.DataFrame:
        text = self.scores.map(_number)
        spans = {
            "95% interval": text["low"] + " to " + text["high"],
            "gain over it": text["gain"] + " (" + text["gain_low"] + " to " + text["gain_high"] + ")",
        }
        return text.assign(**spans)[["test", "95% interval", "baseline", "gain over it"]].rename_axis(None)

    def _footnotes(self) -> list[str]:
        return ["", *self.notes] if self.notes else []


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
