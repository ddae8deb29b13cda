"""Imported models beside ONNX Runtime, on one thread: onnx_models.py PROGRAM [FILE.onnx...]

PROGRAM is pretrained/imported.cpp. The two take turns, and each keeps its best round. Prints Markdown tables.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from workloads import Ragged, median_ms

ROUNDS = 3
Arrays = dict[str, np.ndarray]
Figures = dict[str, float]


def session_of(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(file), options)


def take_turns(command: list[str], inputs: Arrays, peers: dict[str, Callable[[], object]]) -> tuple[Figures, Arrays]:
    """Returns the least of each figure, ours and the peers', and our outputs."""
    best: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", allow_pickle=False, **inputs)
        for _ in range(ROUNDS):
            text = subprocess.check_output([*command, f"{folder}/in.npz", f"{folder}/out.npz"], text=True)
            figures = {name: float(figure) for name, figure in map(str.split, text.splitlines())}
            figures |= {name: timed(run) for name, run in peers.items()}
            best = {name: min(figure, best.get(name, figure)) for name, figure in figures.items()}
        return best, dict(np.load(f"{folder}/out.npz"))


def timed(run: Callable[[], object]) -> float:
    def step(_: int) -> None:
        run()

    return median_ms(step, 0.5)


def frames_row(program: str, file: Path) -> str:
    """ONNX Runtime's buffers are bound once, so Python adds one call."""
    session = session_of(file)
    random = np.random.default_rng(1)
    inputs = {port.name: random.uniform(0, 1, port.shape).astype(np.float32) for port in session.get_inputs()}
    wanted = dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (inputs | wanted).items()}
    for name, value in values.items():
        (binding.bind_ortvalue_input if name in inputs else binding.bind_ortvalue_output)(name, value)
    best, ours = take_turns(
        [program, "frames", str(file)], inputs, {"peer": lambda: session.run_with_iobinding(binding)}
    )
    error = max(np.abs(ours[name] - array).max() for name, array in wanted.items())
    times = f"{1e3 * best['peer']:.1f} | {1e3 * best['ms']:.1f}"
    return f"| `{file.name}` | {times} | {error:.0e} | {best['first_loss']:.2g} to {best['last_loss']:.2g} |"


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        rows, steps, width = x.shape
        q, k, v = (layer(x).view(rows, steps, self.heads, -1).transpose(1, 2) for layer in self.projections[:3])
        context = (q @ k.transpose(2, 3) / 8 + bias).softmax(-1) @ v
        x = self.norms[0](x + self.projections[3](context.transpose(1, 2).reshape(rows, steps, width)))
        return self.norms[1](x + self.feed(x))


class Encoder(nn.Module):
    """4 layers of width 512, with BERT's inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.types = nn.Embedding(4000, 512), nn.Embedding(2, 512)
        self.blocks = nn.ModuleList(Block(512, 8) for _ in range(4))

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        x = self.words(ids) + self.types(types)
        for block in self.blocks:
            x = block(x, (1 - mask[:, None, None].float()) * -1e30)
        return x


def text_row(program: str, name: str, file: Path, folder: Path) -> str:
    lengths = Ragged(16, 128, 2, 0).lengths()
    mask = (np.arange(128) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(1).integers(1000, 4000, mask.shape)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    rows = [{key: array[row : row + 1, :length] for key, array in inputs.items()} for row, length in enumerate(lengths)]
    quantize_dynamic(file, folder / "int8.onnx", weight_type=QuantType.QInt8)
    full, narrow = session_of(file), session_of(folder / "int8.onnx")
    peers: dict[str, Callable[[], object]] = {
        "padded": lambda: full.run(None, inputs),
        "rows": lambda: [full.run(None, row) for row in rows],
        "rows_int8": lambda: [narrow.run(None, row) for row in rows],
    }
    best, ours = take_turns([program, "text", str(file)], inputs, peers)
    error = np.abs(ours["float"] - full.run(None, inputs)[0] * mask[..., None]).max()
    times = " | ".join(f"{best[key]:.1f}" for key in ("padded", "rows", "ms_float", "rows_int8", "ms_int8"))
    return f"| {name} | {times} | {error:.0e} |"


def main(program: str, files: list[Path]) -> None:
    if files:
        print(
            "| Model | ONNX Runtime, µs | skipgrad, µs | Largest difference | Loss in fine-tuning |\n"
            + "|---" * 5
            + "|"
        )
    for file in files:
        print(frames_row(program, file), flush=True)

    times = ["Theirs, padded", "Theirs, row by row", "Ours", "Theirs in int8, row by row", "Ours in int8"]
    print(f"\n| Model | {' | '.join(times)} | Largest difference |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        published = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        print(text_row(program, "all-MiniLM-L6-v2", published, folder), flush=True)
        names = ["input_ids", "attention_mask", "token_type_ids"]
        example = tuple(torch.ones(2, 5, dtype=torch.long) for _ in names)
        axes = dict.fromkeys(names, {0: "rows", 1: "steps"})
        torch.onnx.export(
            Encoder().eval(), example, folder / "own.onnx", input_names=names, dynamic_axes=axes, dynamo=False
        )
        print(text_row(program, "4 layers of width 512", folder / "own.onnx", folder))


if __name__ == "__main__":
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]])
