import keras
import numpy as np
import pytest
import tensorflow as tf

from tfagents_lite.networks.dense import Dense


@pytest.mark.parametrize(
    ("rows", "inputs", "units", "in_blocks"),
    [(2048, 3, 5, True), (2048, 5, 2, True), (2049, 3, 5, False), (1024, 3, 5, False)],
)
def test_the_gradient_in_blocks_is_keras_own(rows, inputs, units, in_blocks):
    x = tf.constant(np.random.default_rng(0).normal(size=(rows, inputs)), tf.float32)
    ours = Dense(units, "tanh", bias_initializer="ones")
    plain = keras.layers.Dense(units, "tanh")
    ours(x[:1]), plain(x[:1])
    plain.set_weights(ours.get_weights())

    def gradients(layer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x) ** 2 * tf.range(1.0, units + 1))
        return tape.gradient(loss, [x, *layer.weights])

    compiled = tf.function(lambda: gradients(ours), jit_compile=True)
    for found, expected in zip(compiled(), gradients(plain), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    graph = compiled.get_concrete_function().graph
    assert any("BatchMatMul" in op.type for op in graph.get_operations()) == in_blocks
