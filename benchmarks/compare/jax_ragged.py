"""JAX's twin of state_space, where its fusion beats PyTorch: jax_ragged.py SECONDS. Prints: workload variant ms."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax

import workloads as w
from jax_steps import apply, linear, normal, trainer

BATCH = w.RAGGED["state_space"]


def loss(params: Any, _state: Any, data: Any) -> Any:
    x, live, labels = data
    a = -jnp.exp(params["decay"])

    @jax.checkpoint
    def advance(h: Any, step: Any) -> Any:
        dt, u, chosen = step
        h = h * jnp.exp(a * dt[:, None]) + chosen[:, :16, None] * u[:, None]
        return h, jnp.sum(h * chosen[:, 16:, None], 1)

    dt = jax.nn.softplus(apply(params["rate"], x))
    outputs = jax.lax.scan(advance, jnp.zeros((BATCH.rows, 16, BATCH.width)), (dt, dt * x, apply(params["select"], x)))[
        1
    ]
    return jnp.mean(
        optax.softmax_cross_entropy_with_integer_labels(apply(params["head"], outputs), labels), where=live
    ), None


def main(seconds: float) -> None:
    width = BATCH.width
    live = jnp.arange(BATCH.steps)[:, None] < jnp.array(BATCH.lengths())
    data = normal(BATCH.steps, BATCH.rows, width), live, jnp.zeros(live.shape, int)
    params = {
        "rate": linear(width, width),
        "select": linear(width, 32),
        "head": linear(width, 17),
        "decay": normal(16, width),
    }
    print("state_space jax_padded", w.median_ms(trainer(params, loss, lambda _: data), seconds))


if __name__ == "__main__":
    main(float(sys.argv[1]))
