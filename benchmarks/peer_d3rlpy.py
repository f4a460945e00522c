"""Times d3rlpy, or trains it on a file of arrays and prints its score.

Usage: python peer_d3rlpy.py iql|td3_bc [THREADS]
       python peer_d3rlpy.py iql|td3_bc|cql THREADS ARRAYS.npz ENV SEED UPDATES

IQL and TD3+BC have the settings of d3rlpy's own reproductions. Its discrete CQL has those of
our preset, because its defaults are for millions of updates.
"""

import sys

import d3rlpy
import gymnasium as gym
import numpy as np
import torch
from d3rlpy import algos, optimizers, preprocessing
from workloads import WORKLOADS, Stopwatch, random_logs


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


def fit(name, arrays, updates, callback=None):
    agent = configure(name, arrays["rewards"], updates).create()
    agent.fit(
        d3rlpy.dataset.MDPDataset(**arrays),
        n_steps=updates,
        n_steps_per_epoch=updates,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        callback=callback,
    )
    return agent


def main(name, threads=2, path=None, env_id=None, seed=0, updates=0):
    torch.set_num_threads(int(threads))
    d3rlpy.seed(int(seed))
    if path:
        agent = fit(name, dict(np.load(path)), int(updates))
        print(f"{name} seed {seed}: evaluation {score(agent, env_id):.1f}")
        return
    workload, watch = WORKLOADS[name], Stopwatch()

    def start_clock(agent, epoch, step):
        if step == workload.warm_up:
            watch.start(step)

    fit(name, random_logs(), workload.warm_up + workload.timed, start_clock)
    watch.stop(workload.warm_up + workload.timed)


if __name__ == "__main__":
    main(*sys.argv[1:])
