"""A training loop of your own, with no gin and no run folder.

Run `python examples/own_loop.py FOLDER`.
"""

import sys

from tfagents_lite.agents import DQNAgent
from tfagents_lite.envs import make_env
from tfagents_lite.specs import Task

SETTINGS = {
    "hidden_sizes": [64],
    "update_horizon": 3,
    "min_replay_history": 500,
    "target_update_period": 100,
    "epsilon_decay_period": 3_000,
    "learning_rate": 2e-3,
    "jit_compile": True,
}


def main(folder, steps=12_000):
    envs = make_env("CartPole-v1", num_envs=4)
    task = Task(envs.spec, envs.num_envs, total_steps=steps, seed=0)
    agent = DQNAgent(task, **SETTINGS)
    envs.reset(seed=0)
    returns = []
    while agent.steps < steps:
        action = agent.act(envs.observation, envs.first)
        agent.observe(envs.step(action))
        returns += [game.score for game in envs.finished]
        if agent.steps == steps // 2:
            agent.learning_rate = 5e-4
    agent.save(folder)

    copy = DQNAgent(task, **SETTINGS)
    copy.load(folder)
    print("Last returns:", returns[-5:])
    print("Q-values:", copy.q_values(envs.observation))
    envs.close()
    return returns, agent, copy


if __name__ == "__main__":
    main(sys.argv[1])
