"""A function that JAX compiles."""

import jax
import jax.numpy as jnp


@jax.jit
def layer(x, w):
    scores = jax.nn.softmax(jnp.sin(1e6 * x) @ w)
    return jnp.sort(scores).cumsum(-1) / x[:, :1]


x, w = jax.random.normal(jax.random.key(0), (2, 100, 100))
print(layer(x, w).sum())
