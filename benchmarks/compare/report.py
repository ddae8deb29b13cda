"""Measure every table of docs/performance.md on this machine, and write it there. Also draw docs/speed.svg."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import Any

import main as compare
import plot
import scaling
import workloads

DOCS = compare.HERE.parent.parent / "docs"
TRAINING = scaling.TRAINING
INFERENCE = workloads.SUITES["inference"]
LINALG = workloads.SUITES["linalg"]
PEERS = {"torch": "PyTorch", "jax": "JAX", "onnx": "ONNX Runtime"}

Figures = dict[str, Any]


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [head, ["---"] * len(head), *rows])


def ms(time: float | None) -> str:
    if time is None:
        return ""
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def run_once(name: str) -> Figures:
    """One benchmark in a process of its own: its counters, its time in ms, and the process's peak in MB."""
    command = [str(compare.HERE.parent / "run"), f"--benchmark_filter=^{name}(/|$)", "--benchmark_format=json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout
    run = json.loads(process.stdout.read())["benchmarks"][0]
    peak_kb = os.wait4(process.pid, 0)[2].ru_maxrss
    return run | {"ms": run["real_time"] * compare.TO_MS[run["time_unit"]], "peak_MB": peak_kb * 1.024e-3}


def take_turns(names: list[str], rounds: int) -> list[Figures]:
    """The fastest round of each."""
    runs = [[run_once(name) for name in names] for _ in range(rounds)]
    return [min(own, key=lambda run: run["ms"]) for own in zip(*runs, strict=True)]


def against_peers(times: dict[str, dict[str, float]], names: list[str], peers: list[str]) -> str:
    def best(name: str, peer: str) -> float | None:
        return min((time for who, time in times[name].items() if who.startswith(peer)), default=None)

    ratios = {name: compare.speedup(times[name]) for name in names}
    rows = [
        [f"`{name}`", *(ms(best(name, peer)) for peer in peers), ms(times[name]["skipgrad"]), f"{ratios[name]:.2f}"]
        for name in names
    ]
    rows.append(["geometric mean", *[""] * (len(peers) + 1), f"{statistics.geometric_mean(ratios.values()):.2f}"])
    return table(["Workload", *(PEERS[peer] for peer in peers), "skipgrad", "Times as fast as the best peer"], rows)


def against_step(head: list[str], other: str, names: list[str], rounds: int) -> str:
    """Sets `step/NAME/1` beside the benchmark that `other` makes of NAME."""
    rows = []
    for name in names:
        usual, changed = take_turns([f"step/{name}/1", other.format(name)], rounds)
        rows.append([f"`{name}`", ms(usual["ms"]), ms(changed["ms"]), f"{usual['ms'] / changed['ms']:.2f}"])
    return table(["Workload", *head], rows)


def narrow_weights(rounds: int) -> str:
    rows = [
        [
            f"`{name}`",
            *(
                ms(run["ms"])
                for run in take_turns([f"{k}/{name}/1" for k in ("step", "bf16", "int8_weights", "int8")], rounds)
            ),
        ]
        for name in ("generate_1", "generate_8", "generate_large")
    ]
    return table(["Workload", "`float`", "bf16 weights", "int8 weights", "`int8()`"], rows)


def tiny_cells(rounds: int) -> str:
    blocks = [f"blocks_{cell}_{width}" for cell in ("lstm", "gru") for width in (8, 16, 32)]
    rows = []
    for name in ["step/stream_32", "stateful/stream_32", *(f"step/{each}" for each in blocks)]:
        ours, eigen = (run["ms"] for run in take_turns([f"{name}/1", f"eigen/{name.split('/')[1]}/1"], 2 * rounds))
        samples = 1024 if "blocks" in name else 1000
        rows.append([f"`{name}`", f"{1e6 * ours / samples:.0f}", f"{1e6 * eigen / samples:.0f}", f"{ours / eigen:.2f}"])
    return table(["Benchmark", "skipgrad, ns", "Eigen, ns", "Ratio"], rows)


def checkpointing(rounds: int) -> str:
    runs = take_turns(["step/long_loop/1", "recomputed/long_loop/1"], rounds)
    rows = [
        [name, ms(run["ms"]), f"{run['peak_MB']:.0f}"]
        for name, run in zip(("plain", "`keep_every = 25`"), runs, strict=True)
    ]
    return table(["`long_loop`", "Time", "Peak memory, MB"], rows)


def first_calls(rounds: int) -> str:
    rows = []
    for name in ("transformer", "crf", "crowd", "serve", "serve_int8"):
        (each,) = take_turns([f"changing/{name}/1"], rounds)
        peaks = [f"{run['peak_MB']:.0f}" for run in (each, run_once(f"largest/{name}/1"))]
        rows.append([f"`{name}`", ms(each["first_ms"]), ms(each["again_ms"]), *peaks])
    return table(["Workload", "First call", "Called again", "Peak memory, MB", "With the largest batch alone"], rows)


def machine(peak: float) -> str:
    processor = re.search(r"Model name:\s*(.*)", subprocess.check_output(["lscpu"], text=True))
    instructions = run_once("step/small/1")["label"]
    name = processor[1] if processor else "A processor"
    return f"{name} with {instructions}, whose cores each peak at {peak:.0f} GFLOP/s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    rounds = parser.parse_args().rounds
    peak, times = compare.measure(TRAINING + INFERENCE + LINALG, 1, rounds, with_ours=True)
    (DOCS / "speed.svg").write_text(plot.picture({name: times[name] for name in TRAINING + INFERENCE}) + "\n")

    masked = ["trajectory_100", "trajectory_40", "trajectory_10", "depth", "convolution", "process_45"]
    tables: dict[str, Callable[[], str]] = {
        "machine": lambda: machine(peak),
        "training": lambda: against_peers(times, TRAINING, ["torch", "jax"]),
        "inference": lambda: against_peers(times, INFERENCE, ["torch", "onnx"]),
        "linear algebra": lambda: against_peers(times, LINALG, ["torch", "jax"]),
        "masked": lambda: against_step(["Masked", "Unmasked", "Ratio"], "unmasked/{}/1", masked, rounds),
        "threads": lambda: scaling.table(scaling.WORKLOADS, scaling.ROUNDS),
        "tiny cells": lambda: tiny_cells(rounds),
        "precision": lambda: narrow_weights(rounds),
        "checkpointing": lambda: checkpointing(rounds),
        "first calls": lambda: first_calls(rounds),
    }
    page = DOCS / "performance.md"
    for name, measure in tables.items():
        print(f"measuring: {name}", file=sys.stderr)
        before, start, rest = page.read_text().partition(f"<!-- measured: {name} -->\n")
        page.write_text(f"{before}{start}\n{measure()}\n\n{rest[rest.index('<!-- end -->') :]}")


if __name__ == "__main__":
    main()
