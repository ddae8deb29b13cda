"""A pretrained Llama beside transformers, on one thread: llama.py PROGRAM

PROGRAM is pretrained/llama.cpp. Prints a Markdown table.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE = Path(__file__).parents[2] / "docs/architecture.md"
TOKENS = 512
ROUNDS = 3


def loss_of(logits: np.ndarray, ids: np.ndarray) -> float:
    return float(torch.nn.functional.cross_entropy(torch.tensor(logits[0, :-1]), torch.tensor(ids[0, 1:])))


def best_figures(command: list[str]) -> dict[str, float]:
    rounds = [dict(map(str.split, subprocess.check_output(command, text=True).splitlines())) for _ in range(ROUNDS)]
    return {name: min(float(figures[name]) for figures in rounds) for name in rounds[0]}


def main(program: str) -> None:
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = np.array([AutoTokenizer.from_pretrained(folder)(PAGE.read_text()).input_ids[:TOKENS]])
    with torch.no_grad():
        wanted = model(torch.tensor(ids)).logits.numpy()

    titles = ["Largest difference", "Loss", "Peak bytes a weight", "To the first token", "50 further tokens"]
    print(f"| Precision | {' | '.join(titles)} |\n" + "|---" * 6 + "|")
    print(f"| `transformers` | | {loss_of(wanted, ids):.4f} | | | |")
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/ids.npy", ids)
        for precision in ("float", "bf16", "int8_weights", "int8"):
            subprocess.check_call([program, folder, precision, f"{scratch}/ids.npy", f"{scratch}/logits.npy"])
            logits = np.load(f"{scratch}/logits.npy")
            best = best_figures([program, folder, precision])
            accuracy = f"{np.abs(logits - wanted).max():.1e} | {loss_of(logits, ids):.4f}"
            size = 1024 * best["peak_kilobytes"] / model.num_parameters()
            print(f"| {precision} | {accuracy} | {size:.2f} | {best['first_ms']:.0f} | {best['further_ms']:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1])
