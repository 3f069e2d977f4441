"""Flax's own layers get the CPU's faster operations, and keep `jax.lax`'s results."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from cnnlab import ops
from cnnlab.ops.substitution import substituted
from cnnlab.training import parallel
from tests import tiny
from tests.layers.running import quick_jit


class Repeats(nn.Module):
    @nn.compact
    def __call__(self, x):
        def body(conv, x, _):
            return jnp.tanh(conv(x)), None

        repeat = nn.scan(body, variable_broadcast="params", split_rngs={"params": False}, length=2)
        return repeat(nn.Conv(x.shape[-1], (3, 3)), x, None)[0]


def dilated_pool(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1,) * 4, "VALID", None, (1, 2, 2, 1))


def reversed_gradient(x):
    scale = lax.stop_gradient(x.std())
    return jax.custom_gradient(lambda x: (x, lambda gradient: -scale * gradient))(x)


def straight_through(x):
    is_small, sign = lax.stop_gradient(abs(x)) < 1, jax.custom_jvp(jnp.sign)
    sign.defjvps(lambda tangent, *_: is_small * tangent)
    return sign(x)


def our_batch_norm(x):
    return ops.batch_norm(x, jnp.ones(()), jnp.zeros(x.shape[-1:]), 1e-5, None)[0]


REPLACED = {
    "same": nn.Conv(32, (3, 3)),
    "strided": nn.Conv(6, (4, 3), (2, 3)),
    "padded beyond the kernel": nn.Conv(6, (1, 2), 2, ((3, 2), (0, 4))),
    "dilated and circular": nn.Conv(6, (3, 3), kernel_dilation=2, padding="CIRCULAR"),
    "grouped": nn.Conv(8, (3, 3), feature_group_count=4),
    "transposed at stride 1": nn.ConvTranspose(6, (3, 3)),
    "under jit": nn.jit(nn.Conv)(6, (3, 3)),
    "under remat": nn.remat(nn.Conv)(6, (3, 3)),
    "under scan": Repeats(),
    "max pool": lambda x: nn.max_pool(nn.relu(x), (3, 3), (2, 2), "SAME"),
    "beside our BatchNorm": nn.Sequential([nn.Conv(6, (3, 3), use_bias=False), our_batch_norm]),
    "average pool": lambda x: nn.avg_pool(x, (3, 2), (1, 2), "SAME"),
}
LEFT = {
    "transposed": nn.ConvTranspose(6, (3, 3), (2, 2)),
    "precise": nn.Conv(6, (3, 3), precision="highest"),
    "cropping": nn.Conv(6, (3, 3), padding=((-1, 0), (0, 0))),
    "one-dimensional": nn.Conv(6, (3,)),
    "channels first": lambda x: lax.conv(x, jnp.ones((2, x.shape[1], 3, 3)), (1, 1), "SAME"),
    "over channels": lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 1, 1, 3), (1,) * 4, "SAME"),
    "global pool": lambda x: nn.avg_pool(x[:, :7, :7], (7, 7)),
    "large window": lambda x: nn.max_pool(x, (9, 9)),
    "own gradient": nn.Sequential([nn.Conv(6, (3, 3)), reversed_gradient]),
    "straight through": nn.Sequential([nn.Conv(6, (3, 3)), straight_through]),
    "dilated pool": dilated_pool,
    "integers": lambda x: x * nn.avg_pool((x > 0).astype("int32"), (3, 3), padding="SAME"),
}


@pytest.mark.parametrize("name", REPLACED | LEFT)
def test_values_and_gradients_stay(name):
    model = nn.Sequential([(REPLACED | LEFT)[name]])
    x = np.random.default_rng(0).standard_normal((3, 13, 10, 32), np.float32)
    variables = quick_jit(model.init)(jax.random.key(0), x)

    def loss(variables, x):
        y = model.apply(variables, x)
        return jnp.sin(y).sum(), y

    def outcome(function):
        return quick_jit(jax.grad(function, (0, 1), has_aux=True))(variables, x)

    def close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())

    assert ("cnnlab_" in str(jax.make_jaxpr(substituted(loss))(variables, x))) == (name in REPLACED)
    jax.tree.map(close, outcome(substituted(loss)), outcome(loss))


@pytest.mark.parametrize("stock", [False, True])
def test_a_trial_trains_and_scores_with_them_unless_told_not_to(stock, tmp_path, monkeypatch):
    programs, compile_program = {}, parallel.Program.compile

    def noted(program, *arguments):
        programs[program.function.__name__] = str(jax.make_jaxpr(program._mapped)(*arguments))
        return compile_program(program, *arguments)

    monkeypatch.setattr(parallel.Program, "compile", noted)
    with ops.stock(stock):
        assert tiny.train(tmp_path, model=tiny.PlainFlax(), epochs=0.2)["status"] != "failed"
    assert ["conv_general_dilated" in text for text in programs.values()] == [stock, stock]


@pytest.mark.parametrize("rule", ["jvp", "vjp"])
def test_a_derivative_that_closes_over_the_forward_pass_still_trains(rule, tmp_path):
    class Gated(nn.Module):
        @nn.compact
        def __call__(self, images):
            closed = 0 * images.mean()
            gate = getattr(jax, f"custom_{rule}")(lambda x: x)
            if rule == "jvp":
                gate.defjvp(lambda values, tangents: (values[0], closed * tangents[0]))
            else:
                gate.defvjp(lambda x: (x, None), lambda _, gradient: (closed * gradient,))
            x = gate(nn.Conv(4, (3, 3), name="conv")(images))
            return nn.Dense(3, name="head")(x.mean((1, 2)))

    assert tiny.train(tmp_path, model=Gated())["problem"] is None
    params = tiny.saved_state(tmp_path)["variables"]["params"]
    assert params["head"]["bias"].any() and not params["conv"]["bias"].any()
