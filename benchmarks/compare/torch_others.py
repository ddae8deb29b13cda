"""PyTorch twins of other_models.cpp: torch_others.py THREADS SECONDS WORKLOAD...

They are given the live items alone, which is the best that hand-packing could do. Prints: workload variant ms.
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

from torch_steps import trainer
from workloads import median_ms

ROWS, ITEMS, WIDTH, NEIGHBOURS = 32, 120, 64, 8


def graph(x: Tensor, layers: list[nn.Linear], links: Tensor) -> Tensor:
    send, receive, update = layers
    x = x.flatten(0, 1)
    for _ in range(3):
        messages = send(x).index_select(0, links).view(-1, NEIGHBOURS, WIDTH)
        x = x + update((messages * (messages + receive(x)[:, None]).sigmoid()).mean(1)).relu()
    return x


def ode(y: Tensor, layers: list[nn.Linear], _links: Tensor) -> Tensor:
    def field(at: Tensor) -> Tensor:
        return layers[1](layers[0](at).tanh())

    for _ in range(10):
        a = field(y)
        b = field(y.add(a, alpha=0.05))
        c = field(y.add(b, alpha=0.05))
        y = y.add(a.add(b + c, alpha=2) + field(y.add(c, alpha=0.1)), alpha=1 / 60)
    return y


def memory(x: Tensor, layers: list[nn.Linear], _links: Tensor) -> Tensor:
    keys, values, query = layers[0](x), layers[1](x), x.mean(1, True)
    for _ in range(3):
        query = layers[2](query).tanh() + (query @ keys.mT).softmax(-1) @ values
    return x + query


MODELS: dict[str, Callable[[Tensor, list[nn.Linear], Tensor], Tensor]] = {"graph": graph, "ode": ode, "memory": memory}


def milliseconds(name: str, seconds: float) -> float:
    kind, percent = name.split("_")
    items = ITEMS * int(percent) // 100
    x = torch.randn(ROWS, items, WIDTH)
    links = (torch.randint(items, (ROWS, items * NEIGHBOURS)) + items * torch.arange(ROWS)[:, None]).flatten()
    layers = [nn.Linear(WIDTH, WIDTH) for _ in range(3)]
    return median_ms(trainer(layers, lambda _: MODELS[kind](x, layers, links).square().mean()), seconds)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    torch.set_flush_denormal(True)
    for name in sys.argv[3:]:
        print(name, "torch_packed", milliseconds(name, float(sys.argv[2])), flush=True)
