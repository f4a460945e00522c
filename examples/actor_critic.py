"""A whole new agent: one-step actor-critic, for vector observations and Discrete actions.

Run `python examples/actor_critic.py FOLDER`.
"""

import sys

import gin

import tfagents_lite
from tfagents_lite.agents import Agent, Choice, Mode
from tfagents_lite.networks import MLP
from tfagents_lite.optimizers import FusedAdam

# isort: split
# After the library, which starts TensorFlow quietly.
import keras
import tensorflow as tf


@gin.configurable
class ActorCritic(Agent):
    def __init__(self, task, gamma=0.95, learning_rate=2e-3):
        super().__init__(
            task,
            FusedAdam,
            learning_rate,
            None,
            jit_compile=True,
            jit_compile_actor=True,
        )
        self.gamma, self.num_actions = gamma, int(task.spec.action_space.n)
        self.logits = keras.Sequential(
            [MLP([32]), keras.layers.Dense(self.num_actions)]
        )
        self.value = keras.Sequential([MLP([64, 64]), keras.layers.Dense(1)])
        self.parts = {"policy": [self.logits], "value": [self.value]}
        self.build_policy()
        self.value(task.spec.blank_stack(1))  # Builds what the policy does not call.
        self.optimizer = self.make_optimizer([self.logits, self.value])
        self.learner = self.compile(self.learn)

    def policy(self, observation, first, memory, rng, mode):
        logits = self.logits(observation)
        if mode is not Mode.DETERMINISTIC:
            # Gumbel noise turns the argmax into a sample.
            logits -= tf.math.log(-tf.math.log(rng.uniform(tf.shape(logits))))
        return Choice(tf.argmax(logits, axis=1), memory)

    def observe(self, step):
        self.steps += len(step.first)
        self.record(self.learner(step, self.learning_rate))

    def learn(self, step, learning_rate):
        # A time limit bootstraps, so only `terminated` matters here.
        next_value = tf.where(
            step.terminated, 0.0, self.value(step.next_observation)[:, 0]
        )
        with tf.GradientTape() as tape:
            value = self.value(step.observation, training=True)[:, 0]
            error = step.reward + self.gamma * next_value - value
            log_policy = tf.nn.log_softmax(self.logits(step.observation, training=True))
            taken = tf.gather(log_policy, step.action, batch_dims=1)
            loss = tf.reduce_mean(error**2 - tf.stop_gradient(error) * taken)
        self.optimizer.minimize(tape, loss, learning_rate)
        return {"loss": loss}


def main(folder):
    bindings = ["Runner.agent = @ActorCritic", "Runner.num_envs = 32"]
    tfagents_lite.train(folder, [], bindings, env="CartPole-v1", steps=100_000)
    return tfagents_lite.evaluate(folder)


if __name__ == "__main__":
    print(main(sys.argv[1]))
