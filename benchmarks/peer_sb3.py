"""Times Stable-Baselines3 or sb3-contrib. Usage: python peer_sb3.py WORKLOAD [THREADS]"""

import sys

import ale_py
import gymnasium
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common import env_util, vec_env
from workloads import LEARNING_STARTS, WORKLOADS, Stopwatch

gymnasium.register_envs(ale_py)


def make(name):
    if name == "her_reach":
        her = {"replay_buffer_class": sb3.HerReplayBuffer, "learning_starts": 100}
        return sb3.SAC("MultiInputPolicy", gymnasium.make("goal_task:Reach-v0"), **her)
    algorithm, _, task = name.rpartition("_")
    copies = 8 if "ppo" in algorithm else 1
    recurrent = algorithm == "ppo_lstm"
    policy = ("Cnn" if task == "pong" else "Mlp") + "Lstm" * recurrent + "Policy"
    if task == "pong":
        single_frames = {"frameskip": 1, "repeat_action_probability": 0.0}
        env = env_util.make_atari_env("ALE/Pong-v5", copies, env_kwargs=single_frames)
        env = env if recurrent else vec_env.VecFrameStack(env, 4)
    else:
        env_id = "CartPole-v1" if task == "cartpole" else "Pendulum-v1"
        env = env_util.make_vec_env(env_id, copies)
        env = vec_env.VecNormalize(env) if recurrent else env

    if algorithm == "sac":
        return sb3.SAC(policy, env, learning_starts=100)
    if algorithm == "dqn":
        settings = {"buffer_size": 20_000, "exploration_fraction": 1e-9}
        if task == "pong":
            settings |= {
                "learning_starts": LEARNING_STARTS,
                "exploration_final_eps": 0.01,
            }
        else:
            settings |= {"learning_starts": 1000, "batch_size": 64, "train_freq": 256}
            settings |= {"gradient_steps": 128, "target_update_interval": 256}
            settings["policy_kwargs"] = {"net_arch": [256, 256]}
        return sb3.DQN(policy, env, **settings)
    length, epochs = (128, 4) if task == "pong" else (32, 20)
    settings = {"n_steps": length, "n_epochs": epochs, "batch_size": 256}
    if not recurrent:
        return sb3.PPO(policy, env, **settings)
    if task == "pong":
        network = {
            "lstm_hidden_size": 128,
            "shared_lstm": True,
            "enable_critic_lstm": False,
            "net_arch": [],
        }
    else:
        network = {
            "lstm_hidden_size": 64,
            "net_arch": [64],
            "activation_fn": torch.nn.ReLU,
        }
    return sb3_contrib.RecurrentPPO(policy, env, policy_kwargs=network, **settings)


def main(name, threads=None):
    if threads:
        torch.set_num_threads(int(threads))
    workload, model, watch = WORKLOADS[name], make(name), Stopwatch()
    model.learn(workload.warm_up)
    watch.start(model.num_timesteps)
    model.learn(workload.timed, reset_num_timesteps=False)
    watch.stop(model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
