"""A cheap task with goals, so that hindsight's own cost is what is timed."""

import gymnasium as gym
import numpy as np


class Reach(gym.Env):
    """A point has 50 steps to come near another."""

    action_space = gym.spaces.Box(-1, 1, (3,))
    observation_space = gym.spaces.Dict(
        dict.fromkeys(["observation", "achieved_goal", "desired_goal"], action_space)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = np.float32(self.np_random.uniform(-1, 1, (2, 3)))
        return self.observe(), {}

    def step(self, action):
        self.point = (self.point + 0.1 * action).clip(-1, 1)
        reward = float(self.compute_reward(self.point, self.goal, {}))
        return self.observe(), reward, False, False, {}

    def observe(self):
        point = self.point
        return {"observation": point, "achieved_goal": point, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.float32(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.1)


gym.register("Reach-v0", Reach, max_episode_steps=50)
