"""PyTorch twins of linalg.cpp: torch_linalg.py THREADS SECONDS WORKLOAD

Prints: workload variant ms.
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

from torch_steps import trainer
from workloads import median_ms

ROWS, POINTS = 16, 256


def process_forms(is_ragged: bool) -> tuple[nn.Module, dict[str, Callable[[], Tensor]]]:
    lengths = [POINTS * (row * 13 % ROWS * 6 + 5) // 111 if is_ragged else POINTS for row in range(ROWS)]
    times, values = torch.randn(ROWS, POINTS), torch.randn(ROWS, POINTS, 1)
    live = torch.arange(POINTS) < torch.tensor(lengths)[:, None]
    logs = nn.ParameterList(torch.tensor(start) for start in (0.0, 0.0, -1.0))

    def kernel(at: Tensor) -> Tensor:
        gaps = (at[..., None] - at[..., None, :]).square()
        return (logs[1] - logs[0].exp() * gaps).exp() + logs[2].exp() * torch.eye(at.shape[-1])

    def total(matrix: Tensor, seen: Tensor) -> Tensor:
        root = torch.linalg.cholesky(matrix)
        whitened = torch.linalg.solve_triangular(root, seen, upper=False)
        return whitened.square().sum() / 2 + root.diagonal(0, -2, -1).log().sum()

    def padded() -> Tensor:
        """The padding is made a part of the identity."""
        matrix = (
            torch.where(live[:, None] & live[..., None], kernel(times), torch.eye(POINTS))
            if is_ragged
            else kernel(times)
        )
        return total(matrix, values * live[..., None]) / sum(lengths)

    def split() -> Tensor:
        each = [total(kernel(times[row, :count]), values[row, :count]) for row, count in enumerate(lengths)]
        return torch.stack(each).sum() / sum(lengths)

    return logs, {"padded": padded, "split": split}


def milliseconds(module: nn.Module, loss: Callable[[], Tensor], seconds: float) -> float:
    return median_ms(trainer([module], lambda _: loss()), seconds)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    torch.set_flush_denormal(True)
    name = sys.argv[3]
    module, forms = process_forms(name == "process_45")
    for form, loss in forms.items():
        print(name, f"torch_{form}", milliseconds(module, loss, float(sys.argv[2])), flush=True)
