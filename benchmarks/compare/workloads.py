"""The sizes, masks and FLOP counts of the benchmark workloads."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

Step = Callable[[int], None]

OBSERVED, PREDICTED = 8, 12
TRAJECTORY = {  # name: (rows, live percent, embedding, hidden)
    "trajectory_100": (256, 100, 64, 128),
    "trajectory_40": (256, 40, 64, 128),
    "trajectory_10": (256, 10, 64, 128),
    "small": (10, 40, 16, 32),
}
S2S = dict(rows=64, steps=50, vocab=2000, embed=128, hidden=256)
STATEFUL = dict(rows=32, steps=64, vocab=65, embed=64, hidden=256)
DEPTH = dict(rows=64, blocks=54, width=256, classes=10)
NAMES = [*TRAJECTORY, "attention", "no_attention", "stateful", "depth"]


class Ragged(NamedTuple):
    """As in harness.hpp."""

    rows: int
    steps: int
    power: int
    width: int

    def lengths(self) -> list[int]:
        shares = [row * 13 % self.rows + 1 for row in range(self.rows)]
        return [max(5, self.steps * share**self.power // self.rows**self.power) for share in shares]


RAGGED = {
    "transformer": Ragged(48, 96, 2, 192),
    "long_causal": Ragged(6, 1536, 1, 128),
    "convolution": Ragged(24, 400, 2, 96),
    "state_space": Ragged(12, 384, 1, 96),
    "experts": Ragged(48, 96, 1, 192),
    "penalty": Ragged(48, 96, 1, 8),
    "crf": Ragged(48, 96, 2, 96),
    "ctc": Ragged(24, 300, 1, 80),
}
SUITES = {
    "recurrent": NAMES,
    "models": ["transformer", "long_causal", "convolution", "state_space", "experts"],
    "losses": ["penalty", "crf", "ctc"],
    "bf16": ["bf16/stateful", "bf16/transformer"],
    "others": [f"{kind}_{percent}" for kind in ("graph", "ode", "memory") for percent in (100, 15)],
    "linalg": ["process_100", "process_45", "control"],
    "inference": ["generate_1", "generate_8", "stream_32", "stream_256", "frames"],
}


def live_rows(rows: int, percent: int) -> list[int]:
    return [r for r in range(rows) if r * 37 % 100 < percent]


def lengths() -> tuple[list[int], list[int]]:
    source = [5 + r * 17 % 46 for r in range(S2S["rows"])]
    target = [max(1, min(S2S["steps"], s + r * 7 % 9 - 4)) for r, s in enumerate(source)]
    return source, target


def gates(step: int) -> list[bool]:
    """Block b is open with frequency 1 - (b + 1) / 108, in a pattern that changes every step."""
    n = DEPTH["blocks"]
    return [(b * 41 + step * 59) % (2 * n) >= b + 1 for b in range(n)]


def useful_flops(name: str) -> int:
    """Matrix-product FLOPs of one training step on live data only: 3 products of 2 FLOPs per weight use."""
    if name in TRAJECTORY:
        rows, percent, e, h = TRAJECTORY[name]
        per_row = (OBSERVED + PREDICTED) * (2 * e + (e + h) * 4 * h) + PREDICTED * 2 * h
        return 6 * len(live_rows(rows, percent)) * per_row
    if name in ("attention", "no_attention"):
        e, h, v = S2S["embed"], S2S["hidden"], S2S["vocab"]
        source, target = lengths()
        macs = sum(source) * (e + h) * 4 * h + sum(target) * ((e + h) * 4 * h + h * v)
        if name == "attention":
            macs += sum(source) * h * h + sum(target) * (h * h + h * 4 * h)
            macs += sum(s * t for s, t in zip(source, target, strict=True)) * 2 * h
        return 6 * macs
    if name == "stateful":
        c = STATEFUL
        h = c["hidden"]
        return 6 * c["rows"] * c["steps"] * ((c["embed"] + 3 * h) * 4 * h + h * c["vocab"])
    c = DEPTH
    opened = statistics.mean(sum(gates(s)) for s in range(108))
    return int(6 * c["rows"] * (opened * 2 * c["width"] ** 2 + c["width"] * c["classes"]))


def median_ms(step: Step, seconds: float) -> float:
    for i in range(3):
        step(i)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        step(len(times))
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
