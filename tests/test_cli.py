import json
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import peers
import pytest

import jaxml as jm
from jaxml.cli import app

X, Y = peers.regression(40, 2)
FRAME = pd.DataFrame({"größe": X[:, 0], "cost": 5000 + 1000 * X[:, 1], "price": Y}).round(2)
FEATURES, PRICE = FRAME.iloc[:, :2], FRAME["price"]
ONE = ["--degrees", "1", "--alphas", "1"]


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, frame, *options, file="table.csv"):
        if frame is not None:
            frame.to_csv(file, index=False)
        monkeypatch.setattr(sys, "argv", ["jaxml", command, file, "--target", "PRICE", *options])
        with pytest.raises(SystemExit) as ending:
            app.run()
        output, error = capsys.readouterr()
        if "--json" in options:
            assert (ending.value.code, error) == (0, "")
            return json.loads(output)
        return ending.value.code, output, error

    return run


def test_sweep_gives_the_librarys_result(run):
    found = run("sweep", FRAME, "--json", "--degrees", "1,2", "--alphas", "0.1,10")
    expected = jm.sweep(
        jm.Ridge(standardize=True), FEATURES, PRICE, {"degree": [1, 2], "alpha": [0.1, 10]}, metrics="rmse"
    )
    assert found["best_params"] == expected.best_params and found["path"] == "moments"
    assert found["coefficients"] == pytest.approx(expected.best_model.coef_)
    assert [row["test_rmse"] for row in found["table"]] == pytest.approx(
        expected.to_frame()["test_rmse"].tolist()
    )


def test_labels_groups_and_weights(run):
    labels, site, weight = np.where(np.median(Y) < Y, "None", "NA"), np.arange(40) // 4, np.arange(40) % 3 + 1
    frame = FRAME.assign(price=labels, site=site, w=weight, memo="x")
    found = run("sweep", frame, "--json", "--groups", "SITE", "--weights", "w", "--drop", "memo", *ONE)
    model = jm.LogisticRegression(standardize=True)
    expected = jm.cross_validate(model, FEATURES, labels, groups=site, sample_weight=weight)
    assert found["classes"] == ["NA", "None"] and found["best_score"] == pytest.approx(expected.best_score)


def test_text_output_disarms_escapes(run):
    code, output, _ = run("sweep", FRAME.rename(columns={"cost": "\x1b[2Jcost"}), *ONE)
    assert code == 0 and "[2Jcost" in output and "\x1b" not in output


def test_report_writes_its_page_and_gives_the_librarys_result(run, tmp_path):
    found = run("report", FRAME, "--json", *ONE)
    expected = jm.report(FRAME, target="price", grid={"degree": [1], "alpha": [1.0]})
    assert found["scores"]["rmse"] == pytest.approx(expected.scores.loc["rmse"].to_dict())
    assert found["page"] == "table-report.html" and "<svg" in (tmp_path / found["page"]).read_text("utf-8")


def test_diagnose_gives_the_librarys_result(run):
    found = run("diagnose", FRAME, "--json", "--alpha", "1000")
    expected = jm.diagnose(jm.Ridge(1000.0, standardize=True), FEATURES, PRICE, metric="rmse")
    assert found["verdict"] == expected.verdict and found["validation"] == pytest.approx(expected.validation)
    assert found["remedies"][0]["name"] == "smaller alpha"


def test_diagnose_tries_a_candidate_column(run):
    found = run(
        "diagnose", FRAME.assign(hint=PRICE + 0.01 * np.sin(np.arange(40))), "--json", "--candidate", "HINT"
    )
    assert found["features"] == list(FEATURES) and found["remedies"][0]["columns"] == ["hint"]


def test_compare_tests_on_later_rows(run):
    frame = FRAME.assign(price=PRICE + 50 * X[:, 0], day=np.arange(40)[::-1])
    found = run("compare", frame, "--json", "--models", "baseline,linear", "--time", "day", "--metric", "mse")
    y = frame["price"].to_numpy()[::-1]
    errors = [np.mean((y[a:b] - y[:a].mean()) ** 2) for a, b in pairwise([13, 18, 24, 29, 34, 40])]
    assert found["best"] == "linear" and found["mean"]["baseline"] == pytest.approx(np.mean(errors))


def test_compare_does_not_depend_on_the_unit_of_the_weights(run):
    frame, options = pd.concat([FRAME] * 3), ["--json", "--models", "baseline,boosting", "--weights", "w"]
    frame["day"] = np.arange(120)
    one, small = (run("compare", frame.assign(w=w), *options, "--time", "day")["mean"] for w in (1, 1e-9))
    assert small == pytest.approx(one) and one["boosting"] < one["baseline"]


def test_compare_goes_on_without_a_model_that_failed(run):
    frame = FRAME.assign(price=np.where(np.arange(40) < 30, "low", "high"), day=np.arange(40))
    found = run("compare", frame, "--json", "--models", "linear,boosting", "--time", "day")
    assert found["mean"]["boosting"] is None and found["mean"]["linear"] > 0


def test_the_page_never_overwrites_the_input(run, tmp_path):
    FRAME.to_csv(tmp_path / "data.html", index=False)
    before = (tmp_path / "data.html").read_bytes()
    (tmp_path / "data-report.html").hardlink_to(tmp_path / "data.html")
    for options in (["--output", "./data.html"], []):
        code, _, error = run("report", None, *options, file="data.html")
        assert code == 2 and "overwrite the input" in error
    assert (tmp_path / "data.html").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "frame", "options", "message"),
    [
        ("report", None, [], "There is no file"),
        ("report", FRAME[:5], [], "at least 10 rows"),
        ("report", FRAME, ["--output", "other.csv"], "ends in .html"),
        ("report", FRAME, ["--output", "nowhere/page.html"], "folder is missing"),
        ("report", FRAME, ["--test-size", "1.5"], "between 0 and 1"),
        ("report", FRAME, ["--metrics", "rmse,rmes"], "Did you mean 'rmse'"),
        ("sweep", FRAME[:3], [], "5 folds from 3 rows"),
        ("sweep", FRAME, ["--alphas", "1;2"], "separated by commas"),
        ("sweep", FRAME, ["--time", "cost", "--repeats", "2"], "cannot be repeated"),
        ("diagnose", FRAME, ["--groups", "costs"], "Did you mean 'cost'"),
        ("compare", FRAME, ["--models", "linear,forrest"], "Did you mean 'forest'"),
        ("compare", FRAME, ["--models", "linear"], "at least two"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_that_names_the_cause(run, command, frame, options, message):
    code, output, error = run(command, frame, *options)
    assert (code, output) == (2, "") and message in error and error.count("\n") == 1


@pytest.mark.parametrize("command", ["report", "sweep", "diagnose", "compare"])
def test_help(run, command):
    code, output, _ = run(command, None, "--help")
    assert code == 0 and all(
        name in output for name in ("--json", "--groups", "--weights", "--time", "Example")
    )


def test_version(run):
    assert run("--version", None) == (0, f"jaxml {jm.__version__}\n", "")
