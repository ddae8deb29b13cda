"""Measure how training steps gain from threads on this machine, and estimate the gain on more cores than it has."""

import argparse
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import workloads

RUN = Path(__file__).resolve().parent.parent / "run"
WORKLOADS = [
    *("trajectory_100", "trajectory_10", "small", "attention", "stateful", "depth"),
    *("transformer", "long_causal", "convolution", "crf"),
]
TRAINING = [name for suite in ("recurrent", "models", "losses", "others") for name in workloads.SUITES[suite]]
ESTIMATED = [16, 64]
ROUNDS = 4


@dataclass
class Best:
    """The shortest times of one workload on one number of threads, in milliseconds."""

    step: float = float("inf")
    call: float = float("inf")
    critical_path: float = float("inf")
    barriers: int = 0


def take_turns(name: str, counts: list[int], rounds: int, profile: bool) -> subprocess.CompletedProcess[str]:
    """Runs a few steps at a time on each count of threads, in a random order, as a machine's speed may drift."""
    settings = {"SKIPGRAD_THREADS": " ".join(map(str, counts))} | ({"SKIPGRAD_PROFILE": "1"} if profile else {})
    flags = [
        f"--benchmark_filter=^step/{name}/({'|'.join(map(str, counts))})/",
        f"--benchmark_repetitions={rounds}",
        "--benchmark_enable_random_interleaving=true",
        "--benchmark_min_time=0.02",
        "--benchmark_format=json",
    ]
    return subprocess.run([RUN, *flags], env=os.environ | settings, check=True, capture_output=True, text=True)


def best_times(name: str, measured: list[int], estimated: list[int], rounds: int) -> dict[int, Best]:
    best = {threads: Best() for threads in (1, *estimated)}
    for run in json.loads(take_turns(name, [1, *measured], rounds, profile=False).stdout)["benchmarks"]:
        if run["run_type"] == "iteration":
            own = best[int(run["name"].split("/")[2])]
            own.step = min(own.step, run["best_step_ms"])
            own.call = min(own.call, run["best_call_ms"])
    profiles = take_turns(name, estimated, rounds, profile=True).stderr
    for threads, barriers, path in re.findall(r"cut for (\d+).* (\d+) barriers.*\ncritical path: (\S+) ms", profiles):
        own = best[int(threads)]
        own.critical_path = min(own.critical_path, float(path))
        own.barriers = int(barriers)
    return best


def table(names: list[str], rounds: int) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    measured = sorted({1 << power for power in range(1, cores.bit_length())} | {cores} - {1})
    estimated = sorted({*measured, *ESTIMATED})
    head = ["Workload", "One thread, ms", *(f"Step on {n}" for n in measured), *(f"Call on {n}" for n in measured)]
    head += [*(f"Call on {n}, estimated" for n in estimated), f"Barriers on {estimated[0]}"]
    rows = [head, ["---"] * len(head)]
    for name in names:
        best = best_times(name, measured, estimated, rounds)
        gains = [best[1].step / best[n].step for n in measured] + [best[1].call / best[n].call for n in measured]
        gains += [best[1].call / best[n].critical_path for n in estimated]
        cells = [f"{gain:.2f}" if gain < 10 else f"{gain:.1f}" for gain in gains]
        rows.append([f"`{name}`", f"{best[1].step:.3g}", *cells, str(best[estimated[0]].barriers)])
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    unknown = [name for name in arguments.names if name not in TRAINING]
    if unknown:
        parser.error(f"there is no training workload called {unknown[0]}. There are: {', '.join(TRAINING)}")
    print(table(arguments.names, arguments.rounds))


if __name__ == "__main__":
    main()
