"""Trains d3rlpy on a file of arrays, and prints its score and its updates a second.

Usage: python peer_d3rlpy.py iql|td3_bc|cql ARRAYS.npz ENV SEED UPDATES [THREADS]

IQL and TD3+BC have the settings of d3rlpy's own reproductions. Its discrete CQL has those of
our preset, because its defaults are for millions of updates. With no ENV, it is only timed.
"""

import sys

import d3rlpy
import gymnasium as gym
import numpy as np
import torch
from d3rlpy import algos, optimizers, preprocessing
from workloads import Stopwatch

WARM_UP = 100


def configure(name, rewards, updates):
    shared = {
        "batch_size": 256,
        "observation_scaler": preprocessing.StandardObservationScaler(),
    }
    cosine = optimizers.CosineAnnealingLRFactory(T_max=updates)
    falling = optimizers.AdamFactory(lr_scheduler_factory=cosine)
    if name == "iql":
        return algos.IQLConfig(
            actor_optim_factory=falling,
            reward_scaler=preprocessing.ReturnBasedRewardScaler(multiplier=1000),
            **shared,
        )
    if name == "td3_bc":
        return algos.TD3PlusBCConfig(**shared)
    size = np.sqrt(np.mean(rewards[rewards != 0] ** 2))
    return algos.DiscreteCQLConfig(
        alpha=0.1,
        learning_rate=3e-4,
        optim_factory=falling,
        target_update_interval=250,
        reward_scaler=preprocessing.MultiplyRewardScaler(float(1 / size)),
        **shared,
    )


def score(agent, env_id):
    """Returns the mean return of 100 episodes."""
    envs = gym.make_vec(env_id, 100, vectorization_mode="sync")
    observation, _ = envs.reset(seed=1_000_000)
    returns, playing = np.zeros(100), np.ones(100, bool)
    while playing.any():
        observation, reward, terminated, truncated, _ = envs.step(
            agent.predict(observation.astype(np.float32))
        )
        returns += reward * playing
        playing &= ~(terminated | truncated)
    return returns.mean()


def main(name, path, env_id, seed, updates, threads=2):
    torch.set_num_threads(int(threads))
    d3rlpy.seed(int(seed))
    updates, arrays, watch = int(updates), dict(np.load(path)), Stopwatch()
    agent = configure(name, arrays["rewards"], updates).create()

    def start_clock(_, epoch, step):
        if step == WARM_UP:
            watch.start(step)

    agent.fit(
        d3rlpy.dataset.MDPDataset(**arrays),
        n_steps=updates,
        n_steps_per_epoch=updates,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        callback=start_clock,
    )
    if env_id:
        print(f"{name} seed {seed}: evaluation {score(agent, env_id):.1f}")
    else:
        watch.stop(updates)


if __name__ == "__main__":
    main(*sys.argv[1:])
