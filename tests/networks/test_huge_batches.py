import numpy as np
import tensorflow as tf

from tfagents_lite.networks import NatureCNN, encoders


def test_a_huge_batch_is_convolved_in_parts_with_the_same_result(monkeypatch):
    encoder = NatureCNN(filters=[16, 16, 16], hidden_sizes=[])
    images = tf.random.stateless_uniform([5, 8, 8, 1], seed=[0, 1])
    whole = encoder(images)
    assert whole.numpy().any()
    monkeypatch.setattr(encoders, "_MOST_PIXELS", 2 * 8 * 8)
    graph = tf.function(encoder).get_concrete_function(images).graph
    convolutions = [op for op in graph.get_operations() if op.type == "Conv2D"]
    assert [op.inputs[0].shape[0] for op in convolutions] == [2] * 6 + [1] * 3
    np.testing.assert_allclose(encoder(images), whole, atol=1e-6)
