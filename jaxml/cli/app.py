"""Parse, call, print."""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxml as jm
from jaxml.cli import lineup, process
from jaxml.cli.options import Alphas, Common, Degrees, Folds, Metric, Metrics, option, parse, with_common
from jaxml.core.display import printable
from jaxml.studies.report import defaults, summaries
from jaxml.studies.report.columns import find_column
from jaxml.studies.report.dataset import Dataset
from jaxml.studies.report.run import report_on
from jaxml.studies.report.splits import folds as make_folds
from jaxml.studies.report.splits import splitting_notes

NO_FIT, BAD_INPUT = 1, 2

app = typer.Typer(
    help="Find out which model to use, how good it is, and what to try next.",
    epilog="Start with: jaxml report FILE --target COLUMN.\n\n"
    "Exit codes: 0 done, 1 no model could be fitted, 2 bad input.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"jaxml {jm.__version__}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: jaxml report houses.csv --target price --time sold")
@with_common
def report(
    common: Common,
    output: Annotated[
        Path | None, option("The page. By default NAME-report.html, in this folder.", "FILE")
    ] = None,
    test_size: Annotated[float, option("The share of the rows or groups to set aside.", "SHARE")] = 0.2,
    metrics: Metrics = None,
    degrees: Degrees = None,
    alphas: Alphas = None,
    folds: Folds = None,
) -> None:
    """Choose a model, test it, diagnose it, and write an HTML page.

    Test rows are set aside first, and have no say in any choice.
    """
    page = _checked_output(output or Path(f"{common.file.stem}-report.html"), common.file)
    with _notes() as notes:
        data = common.dataset()
        result = report_on(
            data,
            axes=_axes(degrees, alphas),
            test_size=test_size,
            cv=folds,
            metrics=parse("--metrics", metrics, str),
            seed=common.seed,
        )
    result.notes.extend(note for note in notes if note not in result.notes)
    result.to_html(page)
    _print(common, result.to_dict() | {"page": str(page)}, [repr(result), "", f"Wrote {page}"])


@app.command(epilog="Example: jaxml sweep houses.csv --target price --metrics rmse,r2")
@with_common
def sweep(
    common: Common,
    metrics: Metrics = None,
    degrees: Degrees = None,
    alphas: Alphas = None,
    folds: Folds = None,
    repeats: Annotated[int, option("Rounds of folds, each shuffled anew.", "N", min=1)] = 1,
    standardize: Annotated[bool, option("Scale the columns and terms, within each fold.")] = True,
) -> None:
    """Cross-validate a linear model over degrees and alphas."""
    with _notes() as notes:
        data = common.dataset()
        result = jm.sweep(
            jm.Tabular((jm.LogisticRegression if data.classify else jm.Ridge)(standardize=standardize)),
            data.X,
            data.y,
            defaults.default_grid(data) | _axes(degrees, alphas),
            cv=make_folds(data, folds, common.seed, repeats),
            metrics=parse("--metrics", metrics, str) or defaults.default_metrics(data)[0],
            **data.keywords,
        )
    summary = summaries.of_sweep(result) | summaries.of_model(result.best_model)
    _print_study(
        common, data, summary, [repr(result), "", *summaries.equation(summary, data.to_dict())], notes
    )


@app.command(epilog="Example: jaxml diagnose houses.csv --target price --degree 3 --alpha 0.01")
@with_common
def diagnose(
    common: Common,
    degree: Annotated[int, option("Of the model's polynomial.", "N", min=1)] = 1,
    alpha: Annotated[float, option("The model's penalty.", "NUMBER", min=0)] = 1.0,
    goal: Annotated[float | None, option("The score that would be good enough.", "NUMBER")] = None,
    candidate: Annotated[
        list[str] | None, option("A column to try only as a further feature. May be repeated.", "COLUMN")
    ] = None,
    metric: Metric = None,
    folds: Folds = None,
) -> None:
    """Find underfitting or overfitting, and try the remedies."""
    with _notes() as notes:
        data = common.dataset()
        further = list(dict.fromkeys(find_column(name, data.X) for name in candidate or ()))
        candidates, data = data.X[further], replace(data, X=data.X.drop(columns=further))
        if data.X.empty:
            raise ValueError("Every feature is a --candidate: leave the model at least one.")
        result = jm.diagnose(
            defaults.default_model(data, degree=degree, alpha=alpha),
            data.X,
            data.y,
            cv=make_folds(data, folds, common.seed),
            metric=metric or defaults.default_metrics(data)[0],
            target=goal,
            candidates=candidates if further else None,
            seed=common.seed,
            **data.keywords,
        )
    _print_study(common, data, result.to_dict(), [repr(result)], notes)


@app.command(epilog="Example: jaxml compare houses.csv --target price --models linear,forest")
@with_common
def compare(
    common: Common,
    models: Annotated[str | None, option(f"Two or more of: {', '.join(lineup.NAMES)}.", "LIST")] = None,
    metric: Metric = None,
    folds: Annotated[
        int | None, option("Use 10 rounds of this many folds, not of halves.", "N", min=2, max=1000)
    ] = None,
) -> None:
    """Test whether one kind of model really beats another."""
    with _notes() as notes:
        data = common.dataset()
        names = parse("--models", models, str.lower) or lineup.usual_names(data)
        entrants = {name: lineup.entrant(name, data, common.seed) for name in names}
        if len(entrants) < 2:
            raise ValueError("--models needs at least two different names, such as linear,boosting.")
        settings: dict[str, Any] = data.keywords | {
            "cv": lineup.shared_splits(data, folds, common.seed),
            "metrics": metric or defaults.default_metrics(data)[0],
            "seed": common.seed,
        }
        sweeps = {
            name: jm.sweep(model, data.X, data.y, grid, train_scores=False, refit=False, **settings)
            for name, (model, grid) in entrants.items()
        }
        result = jm.compare(sweeps, same_rows=True)
    summary = summaries.of_comparison(result) | {
        "params": {name: sweeps[name].best_params if grid else {} for name, (_, grid) in entrants.items()}
    }
    _print_study(common, data, summary, [repr(result)], notes)


def _axes(degrees: str | None, alphas: str | None) -> dict[str, Any]:
    axes = {"degree": parse("--degrees", degrees, int), "alpha": parse("--alphas", alphas, float)}
    return {key: values for key, values in axes.items() if values}


def _checked_output(page: Path, file: Path) -> Path:
    """Before the work, so that none is lost."""
    if page.exists() and file.exists() and page.samefile(file):
        raise ValueError(f"The page {str(page)!r} would overwrite the input: pass another --output.")
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ValueError(f"--output must name a file that ends in .html, not {str(page)!r}.")
    if not (page.parent.is_dir() and os.access(page if page.exists() else page.parent, os.W_OK)):
        raise ValueError(
            f"Cannot write {str(page)!r}: its folder is missing or read-only. Pass another --output."
        )
    return page


@contextmanager
def _notes() -> Iterator[list[str]]:
    """Warnings become notes, so that they reach the page and the JSON."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes += dict.fromkeys(str(each.message) for each in caught if issubclass(each.category, UserWarning))


def _print_study(
    common: Common, data: Dataset, summary: dict[str, Any], lines: list[str], warned: list[str]
) -> None:
    notes = [*data.notes, *splitting_notes(data), *warned]
    whole = summary | data.to_dict() | {"notes": [*notes, *summary.get("notes", ())]}
    _print(common, whole, [data.describe(), *notes, "", *lines])


def _print(common: Common, summary: dict[str, Any], lines: list[str]) -> None:
    if common.as_json:
        typer.echo(json.dumps(summaries.plain(summary), indent=2, allow_nan=False))
    else:
        text = "\n".join(map(printable, "\n".join(lines).split("\n")))
        encoding = sys.stdout.encoding or "utf-8"
        typer.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def main() -> None:
    process.take_over()
    run()


def run() -> None:
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        message = str(error) or "Out of memory: use fewer rows, columns or degrees."
        typer.echo(f"Error: {printable(message)}", err=True)
        sys.exit(NO_FIT if isinstance(error, jm.FitError | MemoryError) else BAD_INPUT)
