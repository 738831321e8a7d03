import gc
import json
import os
from collections import defaultdict
from functools import lru_cache
from itertools import count
from pathlib import Path

import jax.monitoring
import matplotlib
import pandas as pd
import pytest
from hypothesis import settings

from jaxml.core import compiling, tiles
from jaxml.models.moments import path as moment_path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # So that the workers can share a GPU.
jax.config.update("jax_num_cpu_devices", 3)  # Studies use the first, unless a test asks for more.
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases = defaultdict(count)
    for item in items:
        if item.get_closest_marker("sampled") and next(cases[item.function]) % 4 != 1:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Tracing makes much garbage, and each collection would go through all that is imported.


@pytest.fixture(scope="session")
def reference():
    """Gives the published figures and a reader for their data."""
    if not REFERENCE.is_dir():
        pytest.skip("the published reference data is not beside the checkout")
    expected = json.loads((REFERENCE / "expected.json").read_text())
    return expected, lambda name: pd.read_csv(REFERENCE / name)


@pytest.fixture
def compilations():
    """A list that grows by one with each XLA compilation."""
    events = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(params=["NumPy", "XLA"])
def on_both_backends(request, monkeypatch):
    """Small least squares would otherwise never reach the kernels that large jobs and devices run."""
    if request.param == "XLA":
        monkeypatch.setattr(moment_path, "_FEW_TARGETS", 0)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Takes the code for accelerators. Each kernel must lower for CUDA, without a call to Python."""
    monkeypatch.setattr(tiles, "_ACCELERATOR_RUN", 8)
    if jax.default_backend() != "cpu":
        return
    make = compiling._program.__wrapped__

    def checked(*key):
        program, lowered = make(*key), []

        def run(*args, **kwargs):
            if not lowered:
                lowered.append(program.trace(*args, **kwargs).lower(lowering_platforms=("cuda",)))
                assert "callback" not in lowered[0].as_text()
            return program(*args, **kwargs)

        return run

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(compiling, "_program", lru_cache(checked))
    monkeypatch.setattr(compiling, "_compiler_options", lambda *_: {"xla_backend_optimization_level": 0})
