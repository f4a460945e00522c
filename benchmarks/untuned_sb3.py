"""Prints what Stable-Baselines3's defaults score: one run of `untuned.py`.

Usage: python benchmarks/untuned_sb3.py PRESET TASK STEPS SEED
"""

import sys

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from untuned_tasks import EPISODES, make

AGENTS = {"dqn": DQN, "ppo": PPO, "ppo_lstm": RecurrentPPO, "sac": SAC}


def main(preset, task, steps, seed):
    torch.set_num_threads(1)
    policy = "MlpLstmPolicy" if preset == "ppo_lstm" else "MlpPolicy"
    model = AGENTS[preset](policy, make(task), seed=int(seed))
    model.learn(int(steps))
    envs = make_vec_env(lambda: make(task), n_envs=25, seed=10_000)
    print(evaluate_policy(model, envs, EPISODES, deterministic=True)[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
