"""A core of your own: PPO that attends to its last few steps, in place of an LSTM.

Usage: python attention_core.py BASE_DIR
"""

import sys

import gin
import keras
import tensorflow as tf

import tfagents_lite
from tfagents_lite import networks


@gin.configurable
class AttentionCore(networks.Core):
    """The memory holds a vector for each of the last `window` steps, oldest first."""

    def __init__(self, window=4, width=32):
        super().__init__(memory_size=window * width)
        self.window, self.width = window, width
        self.embedding = keras.layers.Dense(width)
        self.attention = keras.layers.MultiHeadAttention(
            num_heads=2, key_dim=width // 2
        )
        self.positions = self.add_weight(
            (window, width), "glorot_uniform", name="positions"
        )

    def project(self, inputs):
        return self.embedding(inputs)

    def step(self, inputs, memory):
        memory = tf.concat([memory[:, self.width :], inputs], axis=1)
        # Before an episode's first step the memory is zeros, which the positions tell apart.
        steps = tf.reshape(memory, [-1, self.window, self.width]) + self.positions
        recalled = self.attention(query=steps[:, -1:], value=steps)[:, 0]
        return tf.concat([inputs, recalled], axis=1), memory


def main(base_dir, env="tfagents_lite/CartPoleNoVel-v1", steps=100_000):
    tfagents_lite.train(
        base_dir, "ppo_lstm", "PPOAgent.core = @AttentionCore", env=env, steps=steps
    )
    return tfagents_lite.evaluate(base_dir, episodes=100)["mean_return"]


if __name__ == "__main__":
    print(main(sys.argv[1]))
