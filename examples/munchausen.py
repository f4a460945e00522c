"""Munchausen DQN (arXiv:2007.14430), added from outside the library.

Run `python examples/munchausen.py FOLDER`. Or, from this folder, add to a `train` command:
--gin_bindings='import munchausen' --gin_bindings='DQNAgent.value = @MunchausenValue'
"""

import sys

import gin

import tfagents_lite
from tfagents_lite.agents import ScalarValue

import tensorflow as tf  # isort: skip  (After the library, which starts it quietly.)


@gin.configurable
class MunchausenValue(ScalarValue):
    """Soft Q-learning, with the log-probability of the action taken added to its reward."""

    def __init__(self, tau=0.03, alpha=0.9, lowest_bonus=-1.0):
        super().__init__()
        self.tau, self.alpha, self.lowest_bonus = tau, alpha, lowest_bonus

    def loss(self, update):
        batch, tau = update.batch, self.tau
        log_policy = tf.nn.log_softmax(update.target(batch.observation).q / tau)
        taken = tf.gather(log_policy, update.action, batch_dims=1)
        bonus = self.alpha * tf.maximum(tau * taken, self.lowest_bonus)
        # The policy's mean of q - tau * log(policy) is this soft maximum.
        next_value = tau * tf.reduce_logsumexp(update.next_target.q / tau, axis=1)
        target = tf.stop_gradient(batch.reward + bonus + batch.discount * next_value)
        error = target - update.online.of(update.action)[:, 0]
        return self.penalty(error), {"munchausen_bonus": tf.reduce_mean(bonus)}


def main(folder, steps=50_000):
    bindings = ["DQNAgent.value = @MunchausenValue", "DQNAgent.double_dqn = False"]
    tfagents_lite.train(folder, "dqn_cartpole", bindings, steps=steps)
    return tfagents_lite.evaluate(folder, episodes=100)


if __name__ == "__main__":
    print(main(sys.argv[1]))
