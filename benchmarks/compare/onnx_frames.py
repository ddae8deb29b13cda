"""The model of step/frames, exported from PyTorch to ONNX Runtime: onnx_frames.py SECONDS

Its buffers are bound once and its states swap places, so Python adds one call a frame. Prints: workload variant ms.
"""

import io
import sys

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from workloads import median_ms

BANDS, WIDTH, FRAMES = 64, 128, 1000


class Frame(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = [(BANDS, 7), (WIDTH, 3), (WIDTH, 3)]
        self.convolutions = nn.ModuleList(nn.Conv1d(channels, WIDTH, taps) for channels, taps in sizes)
        self.lstm = nn.LSTM(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, BANDS)
        self.start = [torch.zeros(1, channels, taps - 1) for channels, taps in sizes]
        self.start += [torch.zeros(1, 1, WIDTH), torch.zeros(1, 1, WIDTH)]

    def forward(self, x: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        pasts = []
        for convolution, past in zip(self.convolutions, states, strict=False):
            window = torch.cat([past, x], 2)
            pasts.append(window[:, :, 1:])
            x = convolution(window).relu()
        y, carried = self.lstm(x.view(1, 1, WIDTH), states[-2:])
        return self.head(y).sigmoid(), *pasts, *carried


def main(seconds: float) -> None:
    model, frame, file = Frame().eval(), torch.randn(1, BANDS, 1), io.BytesIO()
    torch.onnx.export(model, (frame, *model.start), file, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    given, gains = wrap(frame.numpy()), wrap(np.zeros((1, 1, BANDS), np.float32))
    sides = [[wrap(state.numpy().copy()) for state in model.start] for _ in range(2)]
    bindings = [session.io_binding() for _ in sides]
    for binding, before, after in zip(bindings, sides, reversed(sides), strict=True):
        for port, value in zip(session.get_inputs(), [given, *before], strict=True):
            binding.bind_ortvalue_input(port.name, value)
        for port, value in zip(session.get_outputs(), [gains, *after], strict=True):
            binding.bind_ortvalue_output(port.name, value)

    def stream(_: int) -> None:
        for i in range(FRAMES):
            session.run_with_iobinding(bindings[i % 2])

    print("frames onnxruntime", median_ms(stream, seconds))


if __name__ == "__main__":
    main(float(sys.argv[1]))
