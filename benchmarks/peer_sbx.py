"""Times SBX, which is Stable-Baselines3 on JAX. Usage: python peer_sbx.py WORKLOAD"""

import sys

import sbx
from stable_baselines3.common.env_util import make_vec_env
from workloads import WORKLOADS, Stopwatch


def make(name):
    if name.endswith("_pendulum"):
        kind = {"sac": sbx.SAC, "tqc": sbx.TQC, "crossq": sbx.CrossQ}[
            name.partition("_")[0]
        ]
        return kind("MlpPolicy", "Pendulum-v1", learning_starts=100)
    if name == "ppo_cartpole":
        envs = make_vec_env("CartPole-v1", 8)
        return sbx.PPO("MlpPolicy", envs, n_steps=32, batch_size=256, n_epochs=20)
    return sbx.DQN(  # It has two layers of 256.
        "MlpPolicy",
        "CartPole-v1",
        learning_starts=1000,
        batch_size=64,
        train_freq=256,
        gradient_steps=128,
        target_update_interval=256,
        exploration_fraction=1e-9,
        exploration_final_eps=0.04,
    )


def main(name):
    workload, model, watch = WORKLOADS[name], make(name), Stopwatch()
    model.learn(workload.warm_up)
    watch.start(model.num_timesteps)
    model.learn(workload.timed, reset_num_timesteps=False)
    watch.stop(model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
