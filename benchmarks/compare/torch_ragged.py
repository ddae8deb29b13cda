"""PyTorch twins of the workloads on ragged batches, and of inference.cpp: torch_ragged.py THREADS SECONDS WORKLOAD...

Each trains on the live steps alone, packed end to end before the timing. Prints: workload variant ms.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import rnn

import workloads as w
from torch_steps import trainer

CLASSES, VOCABULARY = 17, 4000
Attend = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        x = x + self.merge(attend(self.project(self.norms[0](x))))
        return x + self.narrow(F.gelu(self.widen(self.norms[1](x))))


def labelling(name: str, modules: list[nn.Module], encode: Callable[[], Tensor]) -> w.Step:
    head = nn.Linear(w.RAGGED[name].width, CLASSES)
    labels = torch.randint(CLASSES, (sum(w.RAGGED[name].lengths()),))
    return trainer([head, *modules], lambda _: F.cross_entropy(head(encode()), labels))


def transformer(name: str, heads: int, depth: int, causal: bool) -> w.Step:
    batch = w.RAGGED[name]
    lengths = batch.lengths()
    words, places = nn.Embedding(VOCABULARY, batch.width), nn.Embedding(batch.steps, batch.width)
    layers = [Layer(batch.width) for _ in range(depth)]
    text, steps = torch.randint(VOCABULARY, (sum(lengths),)), torch.cat([torch.arange(n) for n in lengths])

    def attend(projected: Tensor) -> Tensor:
        contexts = []
        for sequence in projected.split(lengths):
            parts = sequence.view(1, len(sequence), 3 * heads, -1).transpose(1, 2).chunk(3, 1)
            contexts.append(F.scaled_dot_product_attention(*parts, is_causal=causal)[0].transpose(0, 1).flatten(1))
        return torch.cat(contexts)

    def encode() -> Tensor:
        x = words(text) + places(steps)
        for layer in layers:
            x = layer(x, attend)
        return x

    return labelling(name, [words, places, *layers], encode)


def convolution(name: str) -> w.Step:
    """The sequences lie in one line, with gaps as wide as the widest window. Channels go last, which is fastest."""
    width = w.RAGGED[name].width
    live = torch.cat([torch.arange(-16, n) >= 0 for n in w.RAGGED[name].lengths()])
    start = (torch.randn(1, width, 1, len(live)) * live).contiguous(memory_format=torch.channels_last)
    each = [nn.Conv2d(width, width, (1, 9), groups=width) for _ in range(4)]
    mixing = [nn.Conv2d(width, width, (1, 3), dilation=2**i) for i in range(4)]

    def encode() -> Tensor:
        x = start
        for i in range(4):
            y = each[i](F.pad(x, (8, 0))) * live
            x = x + F.silu(mixing[i](F.pad(y, (2 << i, 0)))) * live
        return x[0, :, 0].T[live]

    return labelling(name, [*each, *mixing], encode)


def state_space(name: str) -> w.Step:
    batch = w.RAGGED[name]
    rows_at = [sum(n > step for n in batch.lengths()) for step in range(batch.steps)]
    x = torch.randn(sum(rows_at), batch.width)
    rate, select, decay = nn.Linear(batch.width, batch.width), nn.Linear(batch.width, 32), nn.Embedding(batch.width, 16)

    def encode() -> Tensor:
        dt, a = F.softplus(rate(x)), -decay.weight.exp()
        h, outputs = torch.zeros(batch.rows, batch.width, 16), []
        for t, u, chosen in zip(dt.split(rows_at), (dt * x).split(rows_at), select(x).split(rows_at), strict=True):
            h = (t[..., None] * a).exp() * h[: len(t)] + u[..., None] * chosen[:, None, :16]
            outputs.append((h * chosen[:, None, 16:]).sum(2))
        return torch.cat(outputs)

    return labelling(name, [rate, select, decay], encode)


def experts(name: str) -> w.Step:
    width = w.RAGGED[name].width
    x, router = torch.randn(sum(w.RAGGED[name].lengths()), width), nn.Linear(width, 8)
    networks = [nn.Sequential(nn.Linear(width, 384), nn.ReLU(), nn.Linear(384, width)) for _ in range(8)]

    def encode() -> Tensor:
        best = router(x).topk(2)
        shares, total = best.values.softmax(-1), x.clone()
        for number, network in enumerate(networks):
            picked = torch.where(best.indices == number)
            total.index_add_(0, picked[0], network(x[picked[0]]) * shares[picked][:, None])
        return total

    return labelling(name, [router, *networks], encode)


def penalty(name: str) -> w.Step:
    x = torch.randn(sum(w.RAGGED[name].lengths()), w.RAGGED[name].width, requires_grad=True)
    hidden = [part for size in (x.shape[1], 128, 128) for part in (nn.Linear(size, 128), nn.Tanh())]
    critic = nn.Sequential(*hidden, nn.Linear(128, 1))

    def loss(_: int) -> Tensor:
        y = critic(x)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y.mean() + (slope.norm(dim=1) - 1).square().mean()

    return trainer([critic], loss)


def packed_noise(name: str) -> rnn.PackedSequence:
    batch = w.RAGGED[name]
    return rnn.pack_sequence([torch.randn(n, batch.width) for n in sorted(batch.lengths(), reverse=True)])


class BothWays(nn.Module):
    """PyTorch's recurrent layers are slower on a packed batch, so each direction runs padded, one on reversed rows."""

    def __init__(self, layer: Callable[[], nn.Module], batch: rnn.PackedSequence) -> None:
        super().__init__()
        self.onward, self.back = layer(), layer()
        self.x, self.lengths = rnn.pad_packed_sequence(batch)
        steps = torch.arange(len(self.x))[:, None]
        flipped = torch.where(steps < self.lengths, self.lengths - 1 - steps, steps)
        self.flipped = (flipped, torch.arange(len(self.lengths)))

    def forward(self) -> Tensor:
        return torch.cat([self.onward(self.x)[0], self.back(self.x[self.flipped])[0][self.flipped]], 2)


def crf(name: str) -> w.Step:
    x, count = packed_noise(name), 33
    encoder, head = BothWays(partial(nn.GRU, w.RAGGED[name].width, 160), x), nn.Linear(320, count)
    field = nn.Embedding(count + 2, count)  # the transitions, then the start and the end
    rows_at, tags = x.batch_sizes.tolist(), torch.randint(count, (len(x.data),))
    lines = rnn.unpack_sequence(rnn.PackedSequence(tags, x.batch_sizes))
    before = torch.cat([torch.cat([F.pad(t[:-1], (1, 0), value=count), torch.tensor([count + 1])]) for t in lines])
    after = torch.cat([torch.cat([t, t[-1:]]) for t in lines])

    def loss(_: int) -> Tensor:
        scores = head(rnn.pack_padded_sequence(encoder(), encoder.lengths, enforce_sorted=False).data)
        first, *later = scores.split(rows_at)
        paths, ended = first + field.weight[count], []
        for step in later:
            ended.append(paths[len(step) :])
            paths = (paths[: len(step), :, None] + field.weight[:count]).logsumexp(1) + step
        everything = (torch.cat([*ended, paths]) + field.weight[count + 1]).logsumexp(1).sum()
        return (everything - scores.gather(1, tags[:, None]).sum() - field.weight[before, after].sum()) / len(lines)

    return trainer([encoder, head, field], loss)


def ctc(name: str) -> w.Step:
    encoder, head = BothWays(partial(nn.LSTM, w.RAGGED[name].width, 96), packed_noise(name)), nn.Linear(192, 40)
    frames = encoder.lengths
    labels = torch.randint(1, 40, (len(frames), len(encoder.x) // 5))
    return trainer([encoder, head], lambda _: F.ctc_loss(head(encoder()).log_softmax(2), labels, frames, frames // 5))


def generate(name: str) -> w.Step:
    rows, steps, width, heads = int(name.split("_")[1]), 256, 192, 6
    words, places, head = nn.Embedding(VOCABULARY, width), nn.Embedding(steps, width), nn.Linear(width, VOCABULARY)
    layers = [(Layer(width), torch.zeros(rows, 2 * heads, steps, width // heads)) for _ in range(3)]

    def attend(cache: Tensor, step: int, projected: Tensor) -> Tensor:
        by_heads = projected.view(rows, 3 * heads, -1)
        cache[:, :, step] = by_heads[:, heads:]
        seen = cache[:, :, : step + 1].chunk(2, 1)
        return F.scaled_dot_product_attention(by_heads[:, :heads, None], *seen).flatten(1)

    @torch.inference_mode()
    def run(_: int) -> None:
        tokens = torch.zeros(rows, dtype=torch.long)
        for step in range(steps):
            x = words(tokens) + places.weight[step]
            for layer, cache in layers:
                x = layer(x, partial(attend, cache, step))
            tokens = head(x).argmax(1)

    return run


def stream(name: str) -> w.Step:
    width = int(name.split("_")[1])
    x, weights = torch.randn(1, width), tuple(nn.LSTMCell(width, width).parameters())

    @torch.inference_mode()
    def run(_: int) -> None:
        carried = (torch.zeros_like(x), torch.zeros_like(x))
        for _ in range(1000):
            carried = torch.lstm_cell(x, carried, *weights)

    return run


BUILDERS: dict[str, Callable[[str], w.Step]] = {
    "transformer": partial(transformer, heads=6, depth=3, causal=False),
    "long_causal": partial(transformer, heads=2, depth=2, causal=True),
    "convolution": convolution,
    "state_space": state_space,
    "experts": experts,
    "penalty": penalty,
    "crf": crf,
    "ctc": ctc,
    **dict.fromkeys(["generate_1", "generate_8"], generate),
    **dict.fromkeys(["stream_32", "stream_256"], stream),
}

if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    torch.set_flush_denormal(True)
    for name in sys.argv[3:]:
        print(name, "torch_packed", w.median_ms(BUILDERS[name](name), float(sys.argv[2])), flush=True)
