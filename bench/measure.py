"""Time one library on one workload. It gets a process of its own, so its first call really is the first."""

import json
import resource
import statistics
import sys
import time
import warnings

import jax

from bench.workloads import WORKLOADS


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(name: str, position: str, setting: str) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    workload = WORKLOADS[name]
    entry = workload.entries[int(position)]
    call = entry.settings[setting](workload.problem(entry))
    time.sleep(0.3)  # Lets the BLAS threads that made the data stop spinning.
    before, times = peak_bytes(), []
    for _ in range(1 + entry.calls):
        start = time.perf_counter()
        scores = call()
        times.append((time.perf_counter() - start) * workload.n_alphas / scores.shape[-1])
    memory = peak_bytes() - before
    device = jax.devices()[0]
    found = {
        "first": times[0],
        "warm": statistics.median(times[1:]),
        "memory": memory,
        "scores": scores.tolist(),
    }
    print(
        json.dumps(
            found
            | {
                "device": device.device_kind,
                "device_memory": (device.memory_stats() or {}).get("peak_bytes_in_use"),
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
