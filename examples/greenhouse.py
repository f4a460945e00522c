"""A greenhouse and its logs: the task of docs/start/from-logs.md.

`python greenhouse.py logs.csv` writes the logs, and `python greenhouse.py policy.onnx` scores a
policy. A real plant has only the logs. The simulator is here so that we can see what is true.
"""

import csv
import datetime
import sys

import gymnasium as gym
import numpy as np

MOST_KW = 20.0
STEPS = 48  # Half hours in a day.


class Greenhouse(gym.Env):
    """Shows the temperatures inside, wanted and outside, and takes the heater's power."""

    observation_space = gym.spaces.Box(-50, 80, (3,))
    action_space = gym.spaces.Box(0, MOST_KW, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.state = self.np_random.uniform([12, 17, -5], [22, 24, 12])
        return np.float32(self.state), {}

    def step(self, action):
        power = float(action[0])
        inside, wanted, outside = self.state
        inside += 0.4 * power - 0.2 * (inside - outside) + self.np_random.normal(0, 0.1)
        self.state = np.array([inside, wanted, outside + self.np_random.normal(0, 0.3)])
        self.steps += 1
        reward = -abs(inside - wanted) - 0.02 * power
        # The greenhouse goes on after midnight, so that is a time limit and not an end.
        return np.float32(self.state), reward, False, self.steps == STEPS, {}


def controller(rng):
    """Returns one day's thermostat. It ignores the weather, and each shift tunes it anew."""
    base, gain = rng.uniform(2, 10), rng.uniform(0, 1.5)

    def act(observation):
        power = base + gain * (observation[1] - observation[0]) + rng.normal(0, 2)
        return np.clip([power], 0, MOST_KW)

    return act


def play(policy_of_the_day, days, first_seed):
    """Yields the day, the half hour, the observation, the power and the reward."""
    env = Greenhouse()
    for day in range(days):
        observation, _ = env.reset(seed=first_seed + day)
        act = policy_of_the_day()
        for step in range(STEPS):
            action = act(observation)
            after, reward, *_ = env.step(action)
            yield day, step, observation, float(action[0]), reward
            observation = after


def write_logs(path, days=365):
    rng, start = np.random.default_rng(0), datetime.datetime(2025, 1, 1)
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["day", "time", "inside", "wanted", "outside", "power", "reward"]
        )
        for day, step, readings, *more in play(lambda: controller(rng), days, 0):
            time = start + datetime.timedelta(days=day, minutes=30 * step)
            writer.writerow([day, time, *(f"{x:.2f}" for x in (*readings, *more))])


def score(policy_of_the_day, days=500):
    """Returns the mean return of days that the logs do not hold."""
    return sum(step[-1] for step in play(policy_of_the_day, days, 1_000_000)) / days


def compare(path):
    import onnxruntime

    model, rng = onnxruntime.InferenceSession(path), np.random.default_rng(1)

    def act(observation):
        return model.run(["action"], {"observation": observation[None]})[0][0]

    print(f"controller: {score(lambda: controller(rng)):.1f}")
    print(f"policy: {score(lambda: act):.1f}")


gym.register("Greenhouse-v0", Greenhouse)

if __name__ == "__main__":
    (compare if sys.argv[1].endswith(".onnx") else write_logs)(sys.argv[1])
