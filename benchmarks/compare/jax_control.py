"""JAX's twin of `control` in linalg.cpp: jax_control.py SECONDS

Prints: workload variant ms.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

from jax_steps import apply, linear, normal
from workloads import median_ms

HORIZON, STATES, INPUTS, CALLS = 50, 6, 8, 100


def network(layers: Any, x: Any) -> Any:
    return apply(layers[2], jnp.tanh(apply(layers[1], jnp.tanh(apply(layers[0], x)))))


def expansions(dynamics: Any, cost: Any, point: Any) -> Any:
    def cost_at(x: Any) -> Any:
        return network(cost, x)[0]

    jacobian = jax.jacrev(network, 1)(dynamics, point)
    return network(dynamics, point), jacobian, jax.grad(cost_at)(point), jax.hessian(cost_at)(point)


if __name__ == "__main__":
    dynamics, cost = ([linear(INPUTS, 64), linear(64, 64), linear(64, out)] for out in (STATES, 1))
    points = normal(HORIZON, INPUTS)
    compiled = jax.jit(jax.vmap(lambda point: expansions(dynamics, cost, point)))

    def calls(_: int) -> None:
        for _call in range(CALLS):
            jax.block_until_ready(compiled(points))

    print("control jax", median_ms(calls, float(sys.argv[1])))
