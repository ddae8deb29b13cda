"""JAX's twins of the ragged workloads at which it beats PyTorch: jax_ragged.py SECONDS WORKLOAD

Prints: workload variant ms.
"""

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


def state_space() -> w.Step:
    width = BATCH.width
    live = jnp.arange(BATCH.steps)[:, None] < jnp.array(BATCH.lengths())
    data = normal(BATCH.steps, BATCH.rows, width), live, jnp.zeros(live.shape, int)
    params = {
        "rate": linear(width, width),
        "select": linear(width, 32),
        "head": linear(width, 17),
        "decay": normal(16, width),
    }
    return trainer(params, loss, lambda _: data)


def penalty() -> w.Step:
    """On the live steps alone."""
    batch = w.RAGGED["penalty"]
    data = normal(sum(batch.lengths()), batch.width)

    def critic(layers: Any, x: Any) -> Any:
        for layer in layers[:-1]:
            x = jnp.tanh(apply(layer, x))
        return apply(layers[-1], x).sum()

    def penalised(layers: Any, _state: Any, x: Any) -> Any:
        total, slope = jax.value_and_grad(critic, 1)(layers, x)
        return total / len(x) + jnp.mean((jnp.linalg.norm(slope, axis=1) - 1) ** 2), None

    layers = [linear(batch.width, 128), linear(128, 128), linear(128, 128), linear(128, 1)]
    return trainer(layers, penalised, lambda _: data)


if __name__ == "__main__":
    name = sys.argv[2]
    print(name, "jax", w.median_ms({"state_space": state_space, "penalty": penalty}[name](), float(sys.argv[1])))
