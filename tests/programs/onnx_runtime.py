"""Holds exported and imported models against ONNX Runtime: onnx_runtime.py ONNX_MODEL FOLDER"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

PROGRAM, FOLDER = sys.argv[1], Path(sys.argv[2])


def theirs(file, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(file), options)
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))


def ours(file, inputs):
    np.savez(FOLDER / "in.npz", **inputs)
    command = [PROGRAM, file, "--inputs", FOLDER / "in.npz", "--outputs", FOLDER / "out.npz"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(np.load(FOLDER / "out.npz"))


def check(file, got, wanted):
    for name, array in wanted.items():
        assert got[name].dtype == array.dtype, (file, name)
        np.testing.assert_allclose(got[name], array, rtol=1e-4, atol=1e-5, equal_nan=False, err_msg=f"{file}: {name}")


def check_exported(file):
    """A model whose name starts with "fixed" takes only the length of its example."""
    onnx.checker.check_model(file, full_check=True)
    for batch in range(1 if file.stem.startswith("fixed") else 3):
        inputs = dict(np.load(file.with_suffix(f".{batch}.npz")))
        wanted = {"y": inputs.pop("y")}
        check(file, theirs(file, inputs), wanted)
        check(file, ours(file, inputs), wanted)


def check_trajectory(file):
    onnx.checker.check_model(file, full_check=True)
    random = np.random.default_rng(1)
    for steps in (1, 4, 8), (5, 16, 8), (2, 3, 21):
        seen = random.random(steps) < 0.7
        seen[0, 1] = False
        inputs = {"past": np.where(seen[..., None], random.normal(size=(*steps, 4)), np.nan), "seen": seen}
        if file.stem == "social":
            inputs |= {"neighbours": random.normal(size=(*steps, 10, 8)), "nearby": random.random((*steps, 10)) < 0.2}
        inputs = {name: array if array.dtype == bool else array.astype(np.float32) for name, array in inputs.items()}
        check(file, ours(file, inputs), theirs(file, inputs))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(20, 6), nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)

    def forward(self, ids):
        lengths = (ids[:, 0] > -1).long() + torch.tensor([8, 5, 5, 0])
        packed = nn.utils.rnn.pack_padded_sequence(self.embed(ids), lengths, True)
        return nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0].mean(1).argmax(-1)


class Shifter(nn.Module):
    def forward(self, x):
        y = x.clone()
        y[:, 1:, ::2] = x[:, :-1, ::2].cumsum(1)
        return y.roll(2, 1).masked_fill(x > 1, -1).flip(2).repeat(1, 2, 1).tril().unfold(1, 3, 2).std(-1)


def models_from_pytorch():
    image = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish(), nn.MaxPool2d(3, 2, ceil_mode=True)),
        *(nn.GroupNorm(2, 8), nn.Upsample(scale_factor=2, mode="bilinear"), nn.PixelShuffle(2), nn.ReflectionPad2d(1)),
        *(nn.ConvTranspose2d(2, 4, 4, 2, 1), nn.InstanceNorm2d(4), nn.PReLU(4), nn.AvgPool2d(3, 2, 1), nn.Flatten()),
    )
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return {
        "image": (image, torch.randn(2, 3, 17, 12)),
        "encoder": (nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.randn(3, 7, 8)),
        "gru": (nn.GRU(4, 5, 2, bidirectional=True), torch.randn(6, 3, 4)),
        "rnn": (nn.RNN(4, 5, nonlinearity="relu"), torch.randn(6, 3, 4)),
        "tagger": (Tagger(), torch.randint(20, (4, 9))),
        "shifter": (Shifter(), torch.randn(2, 6, 5)),
    }


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(1)
    exported = sorted(FOLDER.glob("*.onnx"))
    for file in exported:
        check_exported(file)
    for model in "plain", "social":
        check_trajectory(FOLDER / "trajectory" / f"{model}.onnx")
    models = models_from_pytorch()
    for name, (model, x) in models.items():
        for opset in 13, 20:
            if opset < 14 and name in ("encoder", "shifter"):
                continue
            file = FOLDER / f"{name}_{opset}.onnx"
            torch.onnx.export(model.eval(), (x,), file, input_names=["x"], opset_version=opset, dynamo=False)
            check(file, ours(file, {"x": x.numpy()}), theirs(file, {"x": x.numpy()}))
    counts = f"{len(exported) + 2} exported and {len(models)} imported models"
    print(f"{counts} agree with ONNX Runtime {onnxruntime.__version__}")


main()
