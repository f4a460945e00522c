"""Random network distillation (arXiv:1810.12894): a bonus for what PPO has seldom seen.

Run `python examples/rnd.py FOLDER`.
"""

import sys

import gin

import tfagents_lite
from tfagents_lite.agents import AuxiliaryLoss
from tfagents_lite.networks import MLP

import tensorflow as tf  # isort: skip  (After the library, which starts it quietly.)


@gin.configurable
class RND(AuxiliaryLoss):
    """A predictor learns to copy a fixed random network, and is wrong where it is new."""

    def __init__(self, spec, scale=1.0):
        super().__init__(spec)
        self.scale = scale
        self.target = MLP([32], "tanh", "orthogonal")
        self.target.trainable = False
        self.predictor = MLP([64, 32], "tanh", "orthogonal")

    def error(self, observation):
        difference = self.predictor(observation) - self.target(observation)
        return tf.reduce_mean(tf.square(difference), axis=1)

    def loss(self, batch):
        return self.error(batch.next_observation)

    def bonus(self, next_observation):
        return self.scale * self.error(next_observation)


def main(folder, env="Acrobot-v1", bindings=(), **options):
    bindings = ["PPOAgent.auxiliary_losses = [@RND]", *bindings]
    tfagents_lite.train(folder, "ppo_cartpole", bindings, env=env, **options)


if __name__ == "__main__":
    main(sys.argv[1])
    print(tfagents_lite.evaluate(sys.argv[1]))
