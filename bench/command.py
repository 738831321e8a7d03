"""``jaxml report`` as a whole process: its time beside a bare ``GridSearchCV``, and its peak memory.

Run ``python -m bench.command``, or name one part: ``time`` or ``memory``. A second word, ``regression`` or
``classification``, picks one task.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

from bench import data
from jaxml.studies.report.dataset import make_dataset
from jaxml.studies.report.defaults import default_grid
from jaxml.studies.report.splits import folds, set_aside

_RUNS, _MEMORY_LIMIT = 3, 4e9
_PEER = """
import json, sys
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

job = json.load(open("job.json"))
table = np.loadtxt("table.csv", delimiter=",", skiprows=1)[job["rows"]]
model, scoring, grid = Ridge(), "neg_root_mean_squared_error", {"ridge__alpha": job["alpha"]}
if job["classify"]:
    model, scoring = LogisticRegression(max_iter=10_000), "neg_log_loss"
    grid = {"logisticregression__C": 1 / np.array(job["alpha"])}
steps = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), StandardScaler(), model)
grid["polynomialfeatures__degree"] = job["degree"]
search = GridSearchCV(steps, grid, scoring=scoring, cv=job["cv"], n_jobs=int(sys.argv[1]))
print(-search.fit(table[:, :-1], table[:, -1]).best_score_)
"""


def write_table(folder: Path, task: str, shape: tuple[int, int]) -> pd.DataFrame:
    X, y = getattr(data, task)(*shape)
    frame = pd.DataFrame(X, columns=[f"x{i}" for i in range(shape[1])], copy=False).assign(y=y)
    csv.write_csv(pyarrow.Table.from_pandas(frame), folder / "table.csv")
    return frame


def run(folder: Path, *arguments: str) -> tuple[float, int, str]:
    """Seconds, peak bytes and output."""
    environment = {
        name: value for name, value in os.environ.items() if not re.search("_CACHE|BYTECODE|OPENBLAS", name)
    }
    environment["PYTHONPYCACHEPREFIX"] = os.environ.get("PYTHONPYCACHEPREFIX", str(folder / "bytecode"))
    environment |= {"MPLCONFIGDIR": str(folder / "matplotlib")}
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE
    )
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[:3]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output


def report(folder: Path) -> tuple[float, int, str]:
    return run(folder, "-m", "jaxml", "report", "table.csv", "--target", "y", "--json")


def compare_times(folder: Path, task: str) -> None:
    whole = make_dataset(write_table(folder, task, (1000, 10)), "y")
    train = whole.take(set_aside(whole, 0.2, 0)[0])
    grid, pairs = default_grid(train), folds(train, None, 0).split(train.X, train.y)
    job = grid | {"classify": train.classify, "rows": train.rows, "cv": list(pairs)}
    (folder / "job.json").write_text(json.dumps(job, default=np.ndarray.tolist))
    # Installing compiles the packages' bytecode, and matplotlib lists the fonts once for all programs.
    run(folder, "-c", "import jaxml.cli.app, matplotlib.backends.backend_svg, sklearn.linear_model")
    contenders = {
        "jaxml report": lambda: report(folder),
        "GridSearchCV, 1 job": lambda: run(folder, "-c", _PEER, "1"),
        "GridSearchCV, all cores": lambda: run(folder, "-c", _PEER, "-1"),
    }
    rounds = [[call() for call in contenders.values()] for _ in range(_RUNS)]
    seconds = [statistics.median(each[0] for each in runs) for runs in zip(*rounds, strict=True)]
    ours, theirs = json.loads(rounds[0][0][2])["sweep"]["best_score"], float(rounds[0][1][2])
    print(f"\n{task}, 1,000 x 10: degrees {grid['degree']}, {len(grid['alpha'])} alphas, 5 folds")
    for position, (name, taken) in enumerate(zip(contenders, seconds, strict=True)):
        ratio = min(seconds[1:]) / taken
        verdict = f"   ratio {ratio:.2f} (target 1: {'met' if ratio >= 1 else 'MISSED'})" * (position == 0)
        print(f"  {name:28} {taken:6.2f} s{verdict}")
    print(f"  The best scores differ by a relative {abs(ours / theirs - 1):.0e}", flush=True)


def measure_memory(folder: Path, task: str) -> None:
    write_table(folder, task, (1_000_000, 20))
    seconds, peak, _ = report(folder)
    size, verdict = (folder / "table.csv").stat().st_size, "met" if peak < _MEMORY_LIMIT else "MISSED"
    print(f"\n{task}, 1,000,000 x 20 in {size / 1e6:.0f} MB of CSV")
    print(f"  {seconds:.0f} s, peak {peak / 1e9:.2f} GB (limit 4: {verdict})", flush=True)


def main(words: list[str]) -> None:
    parts, tasks = {"time": compare_times, "memory": measure_memory}, ["regression", "classification"]
    if unknown := set(words) - {*parts, *tasks}:
        sys.exit(f"Unknown {', '.join(unknown)}. Choose from: {', '.join([*parts, *tasks])}.")
    for part in [name for name in parts if name in words] or parts:
        for task in [name for name in tasks if name in words] or tasks:
            with tempfile.TemporaryDirectory() as folder:
                parts[part](Path(folder), task)


if __name__ == "__main__":
    main(sys.argv[1:])
