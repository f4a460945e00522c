"""Tiny environments. Use them by id, as in 'toys:Cue-v0', or by class."""

import os
import time

import gin
import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Toy(gym.Env):
    """Subclasses give `start`, `observe` and `pay`. Episodes last `length` steps."""

    length, ending = 1, "terminated"
    action_space = spaces.Discrete(2)

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def start(self):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.start()
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside the space"
        reward = float(self.pay(action))
        self.t += 1
        over = self.t == self.length
        ends = (
            over and self.ending == "terminated",
            over and self.ending == "truncated",
        )
        return self.observe(), reward, *ends, {"t": self.t}


class Counter(Toy):
    """Shows 1, 2, 3, ... plus a base drawn for each episode, and pays 1 a step."""

    length, spread, fail_at, failure = 3, 1, None, None
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def start(self):
        self.base = 100 * self.np_random.integers(self.spread)

    def observe(self):
        broken = self.t == self.fail_at and self.failure == "observation"
        return np.array([np.nan if broken else self.base + self.t + 1], np.float32)

    def pay(self, action):
        if self.t + 1 == self.fail_at:
            if self.failure == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.failure == "exit":
                os._exit(7)
            if self.failure == "reward":
                return np.inf
        return 1


class Endless(Counter):
    """One state that pays 1 for ever. Only `ending` tells its value: 1, or 1 / (1 - gamma)."""

    length = 1

    def observe(self):
        return np.ones(1, np.float32)


class Unrepeatable(Counter):
    """Ignores its seed."""

    length = 7

    def start(self):
        self.base = np.random.default_rng().random()


class Cue(Toy):
    """Shows one of two cues, then nothing. The last action earns 1 if it names the cue."""

    length = 4
    observation_space = spaces.Box(0, 1, (3,), np.float32)

    def start(self):
        self.cue = int(self.np_random.integers(2))

    def observe(self):
        shown = [self.t == 0 and self.cue == i for i in range(2)]
        return np.array([*shown, self.t == self.length - 1], np.float32)

    def pay(self, action):
        return self.t == self.length - 1 and action == self.cue


class PixelCue(Cue):
    """The same in pictures. With length 6, a stack of 4 frames has lost the cue."""

    length = 6
    observation_space = spaces.Box(0, 255, (36, 36), np.uint8)

    def observe(self):
        return np.kron(255 * super().observe(), np.ones((36, 12))).astype(np.uint8)


class PixelDoor(Cue):
    """The first action must name the bright side. Its reward comes one step later."""

    length, side = 2, 12

    def __init__(self, **attributes):
        super().__init__(**attributes)
        self.observation_space = spaces.Box(0, 255, (self.side, self.side), np.uint8)

    def observe(self):
        frame, half = np.zeros((self.side, self.side), np.uint8), self.side // 2
        if self.t == 0:
            frame[:, self.cue * half : (self.cue + 1) * half] = 255
        elif self.opened:
            frame[:half] = 255
        return frame

    def pay(self, action):
        if self.t == 0:
            self.opened = action == self.cue
        return self.t == 1 and self.opened


class FixedSequence(Toy):
    """Always shows the same thing, and pays for 5 of 10 actions in a fixed order."""

    length = 5
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(10)

    def observe(self):
        return 0

    def pay(self, action):
        return action == (5, 0, 3, 7, 9)[self.t]


class Reach(Toy):
    """Shows a point in [2, 6], and pays minus the distance of the action from it."""

    length, ending = 5, "truncated"
    observation_space = action_space = spaces.Box(2, 6, (1,), np.float32)

    def observe(self):
        self.goal = self.np_random.uniform(2.5, 5.5, 1).astype(np.float32)
        return self.goal

    def pay(self, action):
        return -abs(action - self.goal).sum()


class Spot(Toy):
    """Lights one half of the picture, and pays minus the distance of the action from that side."""

    length, ending, side = 5, "truncated", 24
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, **attributes):
        super().__init__(**attributes)
        self.observation_space = spaces.Box(0, 255, (self.side, self.side, 3), np.uint8)

    def observe(self):
        self.goal = self.np_random.choice([-0.6, 0.6])
        frame = np.zeros(self.observation_space.shape, np.uint8)
        half = self.side // 2
        frame[:, half:] = 255 * (self.goal > 0)
        frame[:, :half] = 255 * (self.goal < 0)
        return frame

    def pay(self, action):
        return -abs(action - self.goal).sum()


class Masked(Toy):
    """Of actions 5, 6 and 7, the best (7) or the next (6) is illegal. Taking it fails."""

    length = 3
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3, start=5)

    def observe(self):
        self.mask = np.array(
            [(1, 1, 0), (1, 0, 1)][self.np_random.integers(2)], np.int8
        )
        return 0

    def pay(self, action):
        assert self.mask[action - 5], "an illegal action"
        return action - 5

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"action_mask": self.mask}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.mask}


EVERY_OBSERVATION = spaces.Dict(
    bits=spaces.MultiBinary([2, 2]),
    image=spaces.Box(0, 255, (8, 8, 3), np.uint8),
    pair=spaces.Tuple([spaces.Discrete(2, start=4), spaces.Box(-1, 1, (), np.float64)]),
    several=spaces.MultiDiscrete([2, 3], start=[1, -1]),
)
EVERY_ACTION = spaces.Dict(
    bits=spaces.MultiBinary(2),
    box=spaces.Box(np.float32([[100, -1]]), np.float32([[200, np.inf]])),
    pair=spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 4, (1,), np.int64)]),
    several=spaces.MultiDiscrete([2, 3], start=[1, -1]),
)


class Anything(Toy):
    """Shows random observations of every kind. It pays nothing unless `pay` is given."""

    length, ending = 5, "truncated"

    def __init__(self, **attributes):
        super().__init__(**{"observation_space": EVERY_OBSERVATION, **attributes})

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        return self.observation_space.sample()

    def pay(self, action):
        return 0


class Lives(Toy):
    """Three lives of two steps. Each life earns one reward of 7. The screen is the time."""

    length, restarts = 6, 0
    observation_space = spaces.Box(0, 255, (1,), np.uint8)

    def observe(self):
        return np.array([self.t], np.uint8)

    def pay(self, action):
        return 7 * (self.t % 2 == 0)

    def reset(self, **arguments):
        self.restarts += 1
        return super().reset(**arguments)[0], {"lives": 3}

    def step(self, action):
        return *super().step(action)[:4], {"lives": 3 - self.t // 2}


@gin.register
class ScaleReward(gym.RewardWrapper):
    def __init__(self, env, factor=1.0):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return reward * self.factor


@gin.register
class Brake(gym.Wrapper):
    """Slows every step for as long as a file exists."""

    def __init__(self, env, file):
        super().__init__(env)
        self.file = file

    def step(self, action):
        if os.path.exists(self.file):
            time.sleep(0.02)
        return super().step(action)


for toy in (
    Counter,
    Unrepeatable,
    Cue,
    PixelCue,
    PixelDoor,
    FixedSequence,
    Reach,
    Masked,
):
    gym.register(f"{toy.__name__}-v0", toy, disable_env_checker=True)
