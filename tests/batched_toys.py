"""One scripted game, as a single environment and as a batched simulator in each mode."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

MODES = NEXT_STEP, SAME_STEP, DISABLED = list(AutoresetMode)
SPACE = spaces.Dict(
    {
        "place": spaces.Box(0, 1000, (3,), np.float32),
        "action_mask": spaces.MultiBinary(2),
    }
)
# For each copy, the length and the ending of its episodes, over and over.
SCRIPT = [[(3, "terminated"), (1, "truncated")], [(2, "truncated"), (4, "terminated")]]


class Single(gym.Env):
    """Shows (copy, episode, step), and pays 1 + the step + the action.

    A terminal observation has no legal action.
    """

    observation_space, action_space = SPACE, spaces.Discrete(2)

    def __init__(self, episodes, copy):
        self.episodes, self.copy, self.episode = episodes, copy, -1

    def observe(self, terminated=False):
        place = np.float32([self.copy, self.episode, self.t])
        return {"place": place, "action_mask": np.int8([not terminated] * 2)}

    def reset(self, *, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {"t": -100}

    def step(self, action):
        reward = 1.0 + self.t + action
        self.t += 1
        length, ending = self.episodes[self.episode % len(self.episodes)]
        ends = [self.t == length and ending == x for x in ("terminated", "truncated")]
        return self.observe(ends[0]), reward, *ends, {"t": self.t}


def singles(script=SCRIPT):
    """Returns a factory whose calls make each copy in turn."""
    copies = iter(enumerate(script))
    return lambda: Single(*reversed(next(copies)))


def gymnasiums(num_envs, mode, script=SCRIPT):
    """Gymnasium's own batch of them, which gives `final_obs` as an array of objects."""
    factories = [singles(script)] * num_envs
    return gym.vector.SyncVectorEnv(factories, copy=False, autoreset_mode=mode)


class Batched(gym.vector.VectorEnv):
    """The same in NumPy. It writes into what it has returned, and into its argument.

    Args:
        junk: The reward of a step that only resets.
    """

    single_observation_space, single_action_space = SPACE, spaces.Discrete(2)

    def __init__(self, num_envs, mode=NEXT_STEP, script=SCRIPT, junk=np.nan):
        self.num_envs, self.mode, self.junk = num_envs, mode, junk
        self.script = [script[i % len(script)] for i in range(num_envs)]
        self.metadata = {"autoreset_mode": mode, "render_modes": ["rgb_array"]}
        self.place = np.zeros((num_envs, 3))  # float64, which the space is not.
        self.place[:, :2] = [(i, -1) for i in range(num_envs)]
        self.mask = np.ones((num_envs, 2), np.int8)
        self.shown = {"place": self.place, "action_mask": self.mask}
        self.info = {"t": np.zeros(num_envs)}
        self.ended = np.zeros(num_envs, bool)

    def restart(self, rows):
        self.place[rows, 1] += 1
        self.place[rows, 2], self.mask[rows], self.info["t"][rows] = 0, 1, -100
        self.ended[rows] = False

    def reset(self, *, seed=None, options=None):
        obeys = options and self.mode is DISABLED
        self.restart(options["reset_mask"] if obeys else slice(None))
        return self.shown, self.info

    def step(self, actions):
        resetting = self.ended.copy()
        assert self.mode is NEXT_STEP or not resetting.any()
        reward = np.where(resetting, self.junk, 1 + self.place[:, 2] + actions)
        actions[:] = 7
        self.place[:, 2] += 1
        self.info["t"][:] = self.place[:, 2]
        plans = zip(self.script, self.place[:, 1].astype(int))
        lengths, endings = map(np.array, zip(*(s[e % len(s)] for s, e in plans)))
        self.ended = self.place[:, 2] == lengths
        terminated = self.ended & (endings == "terminated")
        truncated = self.ended & ~terminated
        self.mask[terminated] = 0
        info = dict(self.info)
        if self.mode is SAME_STEP:
            info["final_obs"] = {name: x.copy() for name, x in self.shown.items()}
            info["final_obs"]["place"][~self.ended] = np.nan
            info["final_info"] = {"t": self.info["t"].copy()}
        self.restart(self.ended.copy() if self.mode is SAME_STEP else resetting)
        return self.shown, reward, terminated, truncated, info

    def render(self):
        return [np.full((8, 8, 3), 40 * t, np.uint8) for t in self.place[:, 2]]


gym.register("Batched-v0", vector_entry_point=Batched)
