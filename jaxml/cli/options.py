"""The options that the commands share, and the data set that they describe."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxml.cli.table import read_table
from jaxml.studies.report.dataset import Dataset, make_dataset


def option(text: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, **settings)


class Task(StrEnum):
    auto = "auto"
    regression = "regression"
    classification = "classification"


Folds = Annotated[int | None, option("The number of folds. By default 5.", "N", min=2, max=1000)]
Metrics = Annotated[str | None, option("Such as rmse,r2. The first chooses the model.", "LIST")]
Metric = Annotated[str | None, option("Such as mae or roc_auc. By default rmse or log_loss.", "NAME")]
Degrees = Annotated[str | None, option("Such as 1,2,3. By default as high as the rows allow.", "LIST")]
Alphas = Annotated[str | None, option("Such as 0,0.1,10. By default from faint to overwhelming.", "LIST")]


@dataclass(frozen=True)
class Common:
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or Excel file with a header.")
    ]
    target: Annotated[str, option("The column to predict.", "COLUMN")]
    task: Annotated[Task, option("auto classifies text, two values, or a few codes such as 0, 1, 2.")] = (
        Task.auto
    )
    groups: Annotated[
        str | None,
        option("Rows of one value stay on one side. By default an identifier that repeats.", "COLUMN"),
    ] = None
    weights: Annotated[str | None, option("Row weights.", "COLUMN")] = None
    time: Annotated[str | None, option("Dates or numbers: always test on later rows.", "COLUMN")] = None
    drop: Annotated[list[str] | None, option("A column to leave out. May be repeated.", "COLUMN")] = None
    keep: Annotated[
        list[str] | None, option("A feature that only looks like an identifier. May be repeated.", "COLUMN")
    ] = None
    sheet: Annotated[str | None, option("Of a workbook. By default the one with the target.", "NAME")] = None
    decimal: Annotated[str | None, option("The decimal mark, if the file leaves it in doubt.", "MARK")] = None
    encoding: Annotated[str | None, option("If not UTF-8, UTF-16, Windows-1252 or GBK.", "NAME")] = None
    seed: Annotated[int, option("For the shuffling.", "N", min=0, max=2**32 - 1)] = 0
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")] = False

    def dataset(self) -> Dataset:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        table = read_table(self.file, self.target, self.encoding, self.sheet)
        data = make_dataset(
            table.cells,
            self.target,
            groups=self.groups,
            weights=self.weights,
            time=self.time,
            drop=self.drop or (),
            keep=self.keep or (),
            task=self.task.value,
            decimal=self.decimal,
            usual_mark=table.mark,
        )
        return replace(data, notes=table.notes + data.notes)


def with_common(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of ``Common`` in place of the command's first parameter."""
    shared = inspect.signature(Common).parameters
    file, target, *others = shared.values()
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def call(**given: Any) -> None:
        command(Common(**{name: given.pop(name) for name in shared}), **given)

    parameters = [file, target, *own, *others]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def parse(name: str, text: str | None, kind: Callable[[str], Any]) -> list[Any] | None:
    """A list option's entries, or None if it was not given."""
    try:
        return [kind(part.strip()) for part in text.split(",")] if text else None
    except ValueError:
        raise ValueError(f"{name} takes numbers separated by commas, such as 1,2,3, not {text!r}.") from None
