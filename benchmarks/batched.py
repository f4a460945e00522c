"""Times PPO on Gymnasium's batched CartPole. Usage: python batched.py sbx|ours [COPIES]

Both sides have two networks of 64-64 tanh, rollouts of 32 steps, and 4 epochs of 4
minibatches. Ours goes through `train`, logs and all, and does not count the steps that only
reset. SBX counts those, and learns from them.
"""

import sys
import tempfile

import gymnasium as gym
from workloads import Stopwatch

ROLLOUT_LENGTH = 32
WARM_UP = 3  # Rollouts. By then, each log has had its first row.
TIMED = 12  # These early episodes are short, so they log the most rows.


def time_ours(copies):
    import ours

    import tfagents_lite

    watch = Stopwatch()

    class Timer(tfagents_lite.Callback):
        calls = 0

        def on_step(self, run, step):
            self.calls += 1
            if self.calls == WARM_UP * ROLLOUT_LENGTH:
                ours.SECONDS.clear()
                self.start = run.step
                watch.start(run.step)
            elif self.calls == (WARM_UP + TIMED) * ROLLOUT_LENGTH:
                steps = run.step - self.start
                split = {part: 1e6 * x / steps for part, x in ours.SECONDS.items()}
                watch.stop(run.step, microseconds=split)
                return True

    ours.clock_parts()
    bindings = {"Runner.num_envs": copies, "Runner.eval_episodes": 0}
    bindings["PPOAgent.num_minibatches"] = 4
    bindings["Runner.checkpoint_period"] = 1_000 * copies
    with tempfile.TemporaryDirectory() as folder:
        tfagents_lite.train(
            folder,
            "ppo_batched",
            bindings,
            env="CartPole-v1",
            steps=3_000 * copies,
            callbacks=[Timer],
        )


def time_sbx(copies):
    import sbx
    from stable_baselines3.common.vec_env import VecEnv

    simulator = gym.make_vec("CartPole-v1", copies, "vector_entry_point")
    no_infos = [{}] * copies

    class Adapter(VecEnv):
        close = set_attr = env_method = env_is_wrapped = step_async = step_wait = None

        def get_attr(self, name, indices=None):
            return [None] * copies

        def reset(self):
            return simulator.reset(seed=0)[0]

        def step(self, actions):
            observation, reward, terminated, truncated, _ = simulator.step(actions)
            return observation, reward, terminated | truncated, no_infos

    spaces = simulator.single_observation_space, simulator.single_action_space
    rollout = copies * ROLLOUT_LENGTH
    settings = {"n_steps": ROLLOUT_LENGTH, "n_epochs": 4, "batch_size": rollout // 4}
    model, watch = (
        sbx.PPO("MlpPolicy", Adapter(copies, *spaces), **settings),
        Stopwatch(),
    )
    model.learn(WARM_UP * rollout)
    watch.start(model.num_timesteps)
    model.learn(TIMED * rollout, reset_num_timesteps=False)
    watch.stop(model.num_timesteps)


def main(side, copies="1024"):
    {"ours": time_ours, "sbx": time_sbx}[side](int(copies))


if __name__ == "__main__":
    main(*sys.argv[1:])
