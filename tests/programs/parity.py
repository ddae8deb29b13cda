"""parity.py PROGRAM FOLDER: holds what parity.cpp computes against PyTorch, in double."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributions as D
import torch.linalg as L
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LENGTHS = torch.tensor([3, 5, 1])
LIVE = torch.arange(5) < LENGTHS[:, None]

# By the names in op_table.hpp; a row without an entry here is a failure.
OPS = {
    "add": torch.add,
    "add a bias": torch.add,
    "subtract a column": torch.sub,
    "subtract from a number": lambda x: 2 - x,
    **{f"multiply {how}": torch.mul for how in ("across steps", "by a scalar", "a column by a row", "vectors")},
    "divide": torch.div,
    "negate": torch.neg,
    **{name: getattr(torch, name) for name in "square sqrt abs relu exp log log1p pow atan2 erf".split()},
    **{name: getattr(torch, name) for name in "maximum minimum sum mean matmul".split()},
    **{name: getattr(F, name) for name in "mse_loss l1_loss huber_loss".split()},
    **{name: lambda x, name=name: getattr(torch, name)(x * 4) for name in ("sigmoid", "tanh")},
    **{name: lambda x, name=name: getattr(torch, name)(x * 9) for name in ("sin", "cos")},
    **{name: lambda x, name=name: getattr(F, name)(x * 3) for name in ("gelu", "silu", "softplus")},
    "pow by a number": lambda x: x**3,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.1),
    "clamp": lambda x: x.clamp(-0.3, 0.5),
    "rsqrt": torch.rsqrt,
    "expm1": torch.expm1,
    "sign": torch.sign,
    **{name: lambda x, name=name: getattr(torch, name)(x * 3) for name in ("floor", "ceil", "round")},
    "logaddexp": lambda x, y: torch.logaddexp(x * 3, y),
    "remainder": lambda x, y: x * 9 % (y + y.sign()),
    "gather rows": lambda x, y: x.tanh().gather(1, y.argmax(1, True).expand(-1, 2, 4)),
    "pad by reflection": lambda x: F.pad(x, (1, 2), "reflect"),
    "pad by replication": lambda x: F.pad(x.mT, (1, 2), "replicate").mT,
    "roll steps": lambda x: x.roll(-4, 1),
    "roll features": lambda x: x.roll(3, -1),
    "live_first": lambda x: x * 1,
    "tril": lambda x: x.tril(1),
    "triu": lambda x: x.triu(-1),
    "sort": lambda x: x.sort().values,
    "sort steps": lambda x: x.sort(1, True).values,
    "topk": lambda x: x.topk(3).values,
    "argsort": lambda x, y: x.gather(-1, y.argsort()),
    "max over steps": lambda x: x.amax(1),
    "std": lambda x: x.std((0, 1)),
    "prod": lambda x: x.flatten(1).prod(1),
    "any": lambda x, y: torch.where((x > 0.5).any(-1, True), y, y * 0 + 2),
    "all": lambda x: torch.where((x > -0.5).all(1, True), x, -x),
    "cumprod": lambda x: x.cumprod(1),
    "cummax": lambda x: x.cummax(1).values,
    "logcumsumexp": lambda x: (x * 3).logcumsumexp(-1),
    "einsum": lambda *x: torch.einsum("...d,fd->...f", *x),
    "einsum in batches": lambda *x: torch.einsum("bsd,bsf->bfd", *x),
    "einsum of three": lambda *x: torch.einsum("bsd,ee,d", *x),
    "tan": torch.tan,
    **{name: lambda x, name=name: getattr(torch, name)(x * 0.9) for name in ("asin", "acos")},
    "atan": lambda x: (x * 9).atan(),
    "lgamma": lambda x: (x * x * 20 + 0.1).lgamma(),
    "lgamma below 0": lambda x: (x.tanh() * 0.4 - 2.5).lgamma(),
    "elu": lambda x: F.elu(x * 3, 0.5),
    "prelu": lambda x, slopes: F.prelu(x.mT, slopes).mT,
    "glu": F.glu,
    "index_select": lambda x, y: x.index_select(2, y.argsort()),
    "interpolate": lambda x: F.interpolate(x.mT, scale_factor=2.5).mT,
    "interpolate linearly": lambda x: F.interpolate(x.mT, scale_factor=2, mode="linear").mT,
    "cast": lambda x, y: (x > 0) * y,
    "where": lambda c, x, y: torch.where(c > 0, x, y),
    "where by rows": lambda c, x, y: torch.where(c <= 0, x, y + 0 * x),
    "where with filler": lambda c, x, y: torch.where(c <= 0, x, y),
    "where with a number": lambda x: torch.where(x >= 0, 1, x),
    "logic": lambda x, y: torch.where((x < y) & ~(x > 0.5) | (x == y), x, y),
    "not equal": lambda x: torch.where(x != x, 0, x),
    "masked": lambda x, m: x * (m > 0)[..., None],
    "unmask": torch.clone,
    "mask_of": lambda x, y: y.expand_as(x),
    "zeros_like": lambda x, y: torch.zeros_like(x) + y,
    "reshape features": lambda x: x.unflatten(2, (2, 2)),
    "reshape rows": lambda x: x.flatten(0, 1).tanh(),
    "reshape steps": lambda x: x.flatten(1).tanh(),
    "unsqueeze": lambda x: x[None, :, None],
    "squeeze": lambda x: x.squeeze(-1),
    "transpose rows": lambda x: x.tanh().transpose(0, 1),
    "transpose features": lambda x: x.tanh().mT,
    "expand": lambda x: x.expand(2, -1, 6, 4),
    "select a row": lambda x: x.tanh()[2],
    "select a step": lambda x: x.tanh()[:, 2],
    "select a feature": lambda x: x[..., 1],
    "slice steps": lambda x: x.tanh()[:, 1:3],
    "slice features": lambda x: x[..., 2:18],
    "split features": lambda x: x.split(6, -1)[1] * x.split(6, -1)[3],
    "split steps": lambda x: x.split(2, 1)[1],
    "concat rows": lambda x, y: torch.cat([x, y]),
    "concat steps": lambda x, y: torch.cat([x, y, x], 1),
    "concat features": lambda x, y: torch.cat([x, y], -1),
    "concat many": lambda x: torch.cat([x, x, -x, *[x] * 6, -x], -1),
    "flatten_channels_first": lambda x: x.mT.flatten(1),
    "permute": lambda x: x.tanh().permute(2, 0, 1),
    "stack": lambda x, y: torch.stack([x, y], 2),
    "pad": lambda x: F.pad(x, (0, 0, 1, 2), value=0.5),
    "flip steps": lambda x: x.tanh().flip(1),
    "flip features": lambda x: x.flip(-1),
    "gather features": lambda x, y: x.tanh().gather(-1, y.argmax(-1, True)),
    "gather steps": lambda x, y: x.tanh().gather(1, y.argmax(1, True)),
    "scatter_add": lambda x, y, z: x.scatter_add(-1, y.argmax(-1, True), z),
    "one_hot": lambda x, y: F.one_hot(y.argmax(-1), 4) * x,
    "max": lambda x: x.amax(-1),
    "max of all": torch.amax,
    "min apart": lambda x: x.amin((0, 2)),
    "var": lambda x: x.var((0, 1)),
    "logsumexp": lambda x: x.logsumexp((1, 2)),
    "softmax": lambda x: (x * 3).softmax(-1),
    "softmax over steps": lambda x: x.softmax(1),
    "log_softmax": lambda x: (x * 3).log_softmax(-1),
    "sum rows": lambda x: x.sum(0),
    "sum steps": lambda x: x.sum(1, True),
    "sum apart": lambda x: x.sum((0, 2)),
    "mean steps": lambda x: x.mean(1),
    "mean features": lambda x: x.mean(-1),
    "norm": lambda x: x.norm(dim=-1),
    "live_count": lambda x: (x * 0 + 1).sum(1),
    "last_live": lambda x: x[:, -1],
    "cumsum steps": lambda x: x.tanh().cumsum(1),
    "cumsum features": lambda x: x.cumsum(-1),
    "cumsum along two axes": lambda x: x.cumsum(1) - x.cumsum(2),
    "matmul, sum and relu": lambda x, w, y: (x @ w + y).relu(),
    "matmul by a vector": torch.matmul,
    "matmul over rows": lambda x, y: x.mT @ y,
    "matmul in batches": lambda x, y: x @ y.mT,
    "matmul over steps": lambda x, y: x.mT @ y,
    "cross_entropy": lambda x, y: F.cross_entropy(x.mT, y.argmax(-1)),
    "binary_cross_entropy": lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
    "binary_cross_entropy_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(x * 3, y),
    "gaussian_nll_loss": lambda x, y, v: F.gaussian_nll_loss(x, y, v.sigmoid() + 0.1),
}


def ragged(layer, x):
    packed, last = layer(pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False))
    h = last[0] if isinstance(last, tuple) else last
    return (pad_packed_sequence(packed, batch_first=True)[0] + torch.cat([h[2], h[3]], -1)[:, None]) * LIVE[..., None]


def causal(layer, x):
    return layer(x, x, x, key_padding_mask=~LIVE, attn_mask=FUTURE)[0] * LIVE[..., None]


def on_steps(layer, x):
    return layer(x.mT).mT


def on_image(layer, x):
    return layer(x[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def modules(**parts):
    return nn.ModuleDict(parts)


def bahdanau_weights(query):
    return modules(query=nn.Linear(query, 6, bias=False), key=nn.Linear(4, 6), score=nn.Linear(6, 1, bias=False))


def context(scores, x):
    return (scores.masked_fill(~LIVE, -torch.inf).softmax(-1)[..., None] * x).sum(1)


def bahdanau(layer, x, query):
    return context(layer.score((layer.query(query)[:, None] + layer.key(x)).tanh())[..., 0], x)


def luong(layer, x):
    return context((layer.key(x) * x[:, :1]).sum(-1), x)


def attending(layer, x):
    h = x.new_zeros(3, 3)
    state = None
    for step in range(2):
        state = layer.cell(torch.cat([x[:, step], bahdanau(layer.attention, x, h)], -1), state)
        h = state[0] if isinstance(state, tuple) else state
    return h


def normed_weights():
    layer = modules(norm_ih=nn.LayerNorm(12), norm_hh=nn.LayerNorm(12), norm_cell=nn.LayerNorm(3))
    layer.weight_ih = nn.Parameter(torch.empty(12, 4))
    layer.weight_hh = nn.Parameter(torch.empty(12, 3))
    return layer


def normed(layer, x):
    h = c = x.new_zeros(3, 3)
    for step in x.unbind(1):
        i, f, g, o = (layer.norm_ih(step @ layer.weight_ih.T) + layer.norm_hh(h @ layer.weight_hh.T)).chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * layer.norm_cell(c).tanh()
    return h


FUTURE = torch.ones(5, 5).triu(1) > 0
GAPS = torch.arange(5)[:, None] - torch.arange(5)
POST = {"dim_feedforward": 6, "dropout": 0, "batch_first": True}
PRE = {**POST, "activation": "gelu", "norm_first": True, "bias": False}


def projections(bias=False):
    layer = modules(queries=nn.Linear(4, 16), memory=nn.Linear(4, 16))
    if bias:
        layer.bias = nn.Parameter(torch.empty(4, 5, 5))
    return layer


def turned(x):
    angles = torch.arange(5.0).double()[:, None] * torch.tensor([1, 0.01], dtype=torch.float64)
    pairs = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([pairs.real, pairs.imag], -1)


def grouped(layer, x, visible, bias=0.0, scale=None, steps=5, turn=torch.clone):
    keys, values = layer.memory(x).chunk(2, -1)
    q, k, v = (part.unflatten(-1, (-1, 4)).transpose(1, 2) for part in (layer.queries(x[:, :steps]), keys, values))
    added = torch.where(visible & LIVE[:, None, None], x.new_zeros(()) + bias, -torch.inf)
    y = F.scaled_dot_product_attention(turn(q), turn(k), v, added, scale=scale, enable_gqa=True)
    return y.transpose(1, 2).flatten(2) * LIVE[:, :steps, None]


def ctc(_, x):
    def loss(lengths, **options):
        targets = torch.tensor([[1, 2, 2], [2, 2, 1], [1, 1, 1]])
        return F.ctc_loss(x.log_softmax(-1).transpose(0, 1), targets, LENGTHS, torch.tensor(lengths), **options)

    return (
        loss([2, 3, 0])
        + loss([0, 2, 1], reduction="sum", blank=3)
        + loss([3, 3, 2], reduction="none", zero_infinity=True)
    )


def divergences(_, x):
    return (
        F.kl_div(x, x.sigmoid(), reduction="batchmean") + F.kl_div(x, x.sin(), reduction="none", log_target=True).mean()
    )


def penalty(_, x):
    return torch.autograd.grad(F.gelu(x).softmax(-1).square().sum(), x, create_graph=True)[0]


WEIGHT = torch.tensor([1, 2, 0.5, 4]).double()


def resampled(_, x):
    def to(size, **options):
        return F.interpolate(x.mT, size, **options).mT

    return torch.cat([to(7), to(3, mode="linear"), to(8, mode="linear", align_corners=True)], 1)


def spectra(_, x):
    signal = x.flatten(1)
    window = torch.hann_window(6, dtype=x.dtype)
    frames = [torch.stft(signal, 8, 3, 6, window, center=c, return_complex=True).mT for c in (True, False)]
    parts = [
        *(torch.cat([z.real, z.imag, z.abs()], -1) for z in frames),
        torch.fft.irfft(torch.fft.rfft(x.mT).square(), 5),
    ]
    return torch.cat([part.flatten(1) for part in parts], 1)


def densities(_, x):
    mean, other = x[:, 0], x[:, 1]
    normal, wider = D.Normal(mean, x[:, 2].exp()), D.Normal(other, x[:, 3].exp())
    joint = D.MultivariateNormal(mean, x.mT @ x)
    rooted = D.MultivariateNormal(other, scale_tril=x[:, :4].exp().tril())
    classes = D.Categorical(logits=mean)
    mixture = D.MixtureSameFamily(D.Categorical(logits=x[..., 0]), D.Independent(D.Normal(x, x.exp()), 1))
    parts = [
        (normal.log_prob(other) + normal.entropy() + D.kl_divergence(normal, wider)).sum(-1),
        *(joint.log_prob(other), rooted.log_prob(mean), joint.entropy(), D.kl_divergence(joint, rooted)),
        *(classes.log_prob(other.argmax(-1)), classes.entropy(), D.kl_divergence(classes, D.Categorical(logits=other))),
        mixture.log_prob(other),
    ]
    return torch.stack(parts)


def transducer(_, x):
    """The lattice cell by cell, for the labels 1, 0 and the blank 3."""
    scores = (x[:, :, None] * x[:, None, :3]).log_softmax(-1)
    losses = []
    for own, frames in zip(scores, LENGTHS.tolist(), strict=True):
        alpha = {(0, 0): x.new_zeros(())}
        for t, u in list(itertools.product(range(frames), range(3)))[1:]:
            ways = [alpha[t - 1, u] + own[t - 1, u, 3]] if t > 0 else []
            ways += [alpha[t, u - 1] + own[t, u - 1, 2 - u]] if u > 0 else []
            alpha[t, u] = torch.stack(ways).logsumexp(0)
        losses.append(-alpha[frames - 1, 2] - own[frames - 1, 2, 3])
    return torch.stack(losses).mean()


LAYERS = {
    "GroupNorm": (nn.GroupNorm(2, 4), on_steps),
    "resampled": (nn.Identity(), resampled),
    "spectra": (nn.Identity(), spectra),
    "densities": (nn.Identity(), densities),
    "rnnt_loss": (nn.Identity(), transducer),
    "class_weights": (nn.Identity(), lambda _, x: F.cross_entropy(x.mT, x.argmin(-1), WEIGHT, label_smoothing=0.2)),
    "soft_targets": (
        nn.Identity(),
        lambda _, x: F.cross_entropy(x.mT, (-x).softmax(-1).mT, WEIGHT, label_smoothing=0.2),
    ),
    "nll_loss": (nn.Identity(), lambda _, x: F.nll_loss(x.mT, x.argmin(-1), WEIGHT)),
    "kl_div": (nn.Identity(), divergences),
    "penalty": (nn.Identity(), penalty),
    "ctc_loss": (nn.Identity(), ctc),
    "RmsNorm": (nn.RMSNorm(4), nn.Module.__call__),
    "TransformerEncoderLayer": (
        nn.TransformerEncoderLayer(4, 2, **POST),
        lambda f, x: f(x, None, ~LIVE) * LIVE[..., None],
    ),
    "TransformerEncoder": (
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, **PRE), 2, nn.LayerNorm(4, bias=False), False),
        lambda f, x: f(x, FUTURE, ~LIVE) * LIVE[..., None],
    ),
    "TransformerDecoderLayer": (
        nn.TransformerDecoderLayer(4, 2, **POST),
        lambda f, x: f(x.cos(), x, memory_key_padding_mask=~LIVE),
    ),
    "TransformerDecoder": (
        nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, **PRE), 2, nn.LayerNorm(4, bias=False)),
        lambda f, x: f(x.cos(), x, FUTURE, memory_key_padding_mask=~LIVE),
    ),
    "pairs": (projections(True), lambda f, x: grouped(f, x, GAPS != 1, f.bias, 0.3)),
    "window": (projections(), lambda f, x: grouped(f, x, GAPS.abs() < 2)),
    "from_last": (
        projections(),
        lambda f, x: grouped(f, x, torch.arange(5) >= LENGTHS[:, None, None, None] - 2, steps=1),
    ),
    "rotary": (projections(), lambda f, x: grouped(f, x, ~FUTURE, turn=turned)),
    "Linear": (nn.Linear(4, 3), nn.Module.__call__),
    "LayerNorm": (nn.LayerNorm(4), nn.Module.__call__),
    "BatchNorm": (nn.BatchNorm1d(4), on_steps),
    "Conv1d": (nn.Conv1d(4, 6, 3, 2, 2, 2, 2), on_steps),
    "Conv2d": (nn.Conv2d(4, 3, (2, 3), padding=1), on_image),
    "depthwise": (nn.Conv1d(4, 8, 3, padding=1, groups=4), on_steps),
    "ConvTranspose1d": (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2, dilation=2), on_steps),
    "ConvTranspose2d": (nn.ConvTranspose2d(4, 3, (2, 3), (1, 3), (0, 1)), on_image),
    "pool1d": (nn.Identity(), lambda _, x: on_steps(lambda y: F.max_pool1d(y, 2) * F.avg_pool1d(y, 2), x)),
    "pool2d": (nn.Identity(), lambda _, x: on_image(lambda y: F.max_pool2d(y, 3, 2, 1) * F.avg_pool2d(y, 3, 2, 1), x)),
    "Embedding": (nn.Embedding(4, 3), lambda layer, x: layer(x.argmax(-1))),
    "smoothing": (nn.CrossEntropyLoss(reduction="none", label_smoothing=0.2), lambda f, x: f(x.mT, x.argmin(-1))),
    "Lstm": (nn.LSTM(4, 3, 2, bidirectional=True), ragged),
    "proj_size": (nn.LSTM(4, 5, 2, bidirectional=True, proj_size=3), ragged),
    "kdim": (
        nn.MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True),
        lambda f, x: f(x, x[..., 1:], x[..., 2:], key_padding_mask=~LIVE)[0],
    ),
    "Gru": (nn.GRU(4, 3, 2, bidirectional=True), ragged),
    "MultiheadAttention": (nn.MultiheadAttention(4, 2, batch_first=True), causal),
    "BahdanauAttention": (bahdanau_weights(4), lambda layer, x: bahdanau(layer, x, x[:, 0])),
    "LuongAttention": (modules(key=nn.Linear(4, 4, bias=False)), luong),
    "AttentionLstmCell": (modules(attention=bahdanau_weights(3), cell=nn.LSTMCell(8, 3)), attending),
    "AttentionGruCell": (modules(attention=bahdanau_weights(3), cell=nn.GRUCell(8, 3)), attending),
    "LayerNormLstmCell": (normed_weights(), normed),
}


def through_eigh(a, _):
    values, vectors = L.eigh(a)
    return vectors * values.sin()[:, None] @ vectors.mT


def through_svd(a, _):
    u, s, vh = L.svd(a, full_matrices=False)
    return u * s.sin()[:, None] @ vh


def null_projector(a, _):
    """PyTorch leaves out the gradient of a full SVD's spare vectors, so this goes by QR."""
    q = L.qr(a).Q
    return torch.eye(a.shape[1]) - q @ q.mT


# By the names in linalg_table.hpp.
MATRIX_OPS = {
    "cholesky": lambda a, _: L.cholesky(a),
    "upper cholesky": lambda a, _: L.cholesky(a, upper=True),
    "solve": L.solve,
    "solve for vectors": lambda a, b: L.solve(a, b[..., 0]),
    "lower triangle": lambda a, b: L.solve_triangular(a, b, upper=False),
    "unit upper triangle": lambda a, b: L.solve_triangular(a, b, upper=True, unitriangular=True),
    "triangle on the right": lambda a, b: L.solve_triangular(a, b.mT, upper=True, left=False),
    "cholesky_solve": lambda a, b: torch.cholesky_solve(b, L.cholesky(a)),
    "upper cholesky_solve": lambda a, b: torch.cholesky_solve(b, a.triu(), upper=True),
    "inv": lambda a, _: L.inv(a),
    "det": lambda a, _: L.det(a / 3).tanh(),
    "logdet": lambda a, _: a.logdet(),
    "slogdet": lambda a, _: L.slogdet(-a).sign * L.slogdet(a).logabsdet,
    "matrix_exp": lambda a, _: L.matrix_exp(a.tril() - 2 * a),
    "diagonal": lambda a, _: L.diagonal(a),
    "diagonal with an offset": lambda a, _: L.diagonal(a, offset=-1),
    "diag_embed": lambda _, b: b[..., 0].diag_embed(),
    "trace": lambda a, _: L.diagonal(a).sum(-1),
    "q": lambda a, _: L.qr(a).Q,
    "r": lambda a, _: L.qr(a).R,
    "wide qr": lambda a, _: L.qr(a).Q.sin() @ L.qr(a).R,
    "eigenvalues": lambda a, _: L.eigvalsh(a),
    "eigh": through_eigh,
    "singular values": lambda a, _: L.svdvals(a),
    **dict.fromkeys(("svd", "tall svd", "wide svd"), through_svd),
    "full svd": null_projector,
}


def compare_matrix_ops(folder):
    """The error may be as large as the condition number makes PyTorch's own."""
    stems = [path.with_suffix("") for path in folder.glob("matrix *.weights")]
    for stem in stems:
        leaves = {name: value.requires_grad_() for name, value in load_file(f"{stem}.weights").items()}
        result = MATRIX_OPS[stem.name.split(" ", 2)[2]](leaves["a"], leaves["b"])
        result = result / result.detach().abs().max()
        gradients = torch.autograd.grad(result.sin().sum(), list(leaves.values()), materialize_grads=True)
        ours = load_file(f"{stem}.outcome")
        tolerance = 1e-12 + 1e-14 * L.cond(leaves["a"]).max()
        for name, want in [("result", result), *zip(leaves, gradients, strict=True)]:
            error = (ours[name] - want).abs().max()
            assert error <= tolerance * (1 + want.abs().max()), f"{stem.name}: {name} is off by {error}"
    return len(stems)


def compare(stem, result, leaves):
    ours = load_file(f"{stem}.outcome")
    gradients = torch.autograd.grad(result.sin().sum(), list(leaves.values()), materialize_grads=True)
    for name, want in [("result", result), *zip(leaves, gradients, strict=True)]:
        torch.testing.assert_close(ours[name], want, rtol=1e-9, atol=1e-11, msg=f"{stem.name}: {name} differs")


def main(program, folder):
    torch.manual_seed(0)
    x = torch.randn(3, 5, 4, dtype=torch.float64, requires_grad=True)
    np.save(folder / "x.npy", np.asfortranarray(x.detach().numpy()))
    np.save(folder / "live.npy", LIVE.numpy())
    for name, (layer, _) in LAYERS.items():
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -1, 1)
        save_file(layer.state_dict(), folder / f"{name}.safetensors")
    subprocess.run([program, folder, *LAYERS], check=True)
    assert np.array_equal(np.load(folder / "again.npy"), x.detach().numpy())

    stems = [path.with_suffix("") for path in folder.glob("op *.weights")]
    for stem in stems:
        leaves = {name: value.requires_grad_() for name, value in sorted(load_file(f"{stem}.weights").items())}
        compare(stem, OPS[stem.name.removeprefix("op ")](*leaves.values()), leaves)
    for name, (layer, call) in LAYERS.items():
        compare(folder / f"theirs {name}", call(layer.double(), x), {"x": x, **dict(layer.named_parameters())})
        weights = load_file(folder / f"ours {name}.weights")
        del weights["x"]
        layer.load_state_dict(weights)
        compare(folder / f"ours {name}", call(layer, x), {"x": x, **dict(layer.named_parameters())})
    matrices = compare_matrix_ops(folder)
    print(
        f"{len(stems)} ops, {matrices} cases of linear algebra and {len(LAYERS)} layers "
        f"agree with PyTorch {torch.__version__}"
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
