"""One auxiliary loss for DQN and PPO alike: tell the action from what it changed.

Run `python examples/inverse_dynamics.py FOLDER DQNAgent`, or with `PPOAgent`.
"""

import sys

import gin

import tfagents_lite
from tfagents_lite.agents import AuxiliaryLoss

# isort: split
# After the library, which starts TensorFlow quietly.
import keras
import tensorflow as tf

PRESETS = {"DQNAgent": "dqn_cartpole", "PPOAgent": "ppo_cartpole"}


@gin.configurable
class InverseDynamics(AuxiliaryLoss):
    """For Discrete actions (arXiv:1705.05363)."""

    def __init__(self, spec, weight=0.1):
        super().__init__(spec)
        self.weight = weight
        self.classifier = keras.layers.Dense(int(spec.action_space.n))

    def loss(self, batch):
        change = batch.encode(batch.next_observation) - batch.features
        logits = self.classifier(change)
        action = batch.action - self.spec.action_space.start
        return self.weight * tf.nn.sparse_softmax_cross_entropy_with_logits(
            action, logits
        )


def main(folder, agent, bindings=(), **options):
    bindings = [f"{agent}.auxiliary_losses = [@InverseDynamics]", *bindings]
    if agent == "DQNAgent":  # The next observation must be only one action on.
        bindings.append("DQNAgent.update_horizon = 1")
    tfagents_lite.train(folder, PRESETS[agent], bindings, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
    print(tfagents_lite.evaluate(sys.argv[1]))
