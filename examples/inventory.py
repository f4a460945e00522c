"""A shop that orders stock each morning: the task of docs/start/getting-started.md."""

import gymnasium as gym
import numpy as np

SHELF = 30  # Units.
CASE = 5  # Units. An action is a number of cases, which arrive at once.
WEEK = np.array([2, 2, 2, 2, 6, 12, 12])  # Each day's mean demand, in a shop of size 1.
DAYS = 28
ORDER_COST, HOLDING_COST, LOST_SALE_COST = 6.0, 0.5, 4.0


class Inventory(gym.Env):
    """Each episode is four weeks in a shop of one of these `sizes`."""

    action_space = gym.spaces.Discrete(SHELF // CASE + 1)
    observation_space = gym.spaces.Dict(
        stock=gym.spaces.Box(0, SHELF, (1,)),
        size=gym.spaces.Box(0, 2, (1,)),
        weekday=gym.spaces.Discrete(7),
        action_mask=gym.spaces.MultiBinary(int(action_space.n)),
    )

    def __init__(self, sizes=(0.8, 1.0, 1.2)):
        self.sizes = sizes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.size = self.np_random.choice(self.sizes)
        self.day = self.stock = self.sold = self.wanted = 0
        return self.observe(), {}

    def step(self, action):
        self.stock += CASE * int(action)
        if self.stock > SHELF:
            raise ValueError("That order does not fit on the shelf.")
        wanted = self.np_random.poisson(self.size * WEEK[self.day % 7])
        sold = min(wanted, self.stock)
        self.stock -= sold
        self.sold += sold
        self.wanted += wanted
        self.day += 1
        cost = ORDER_COST * (action > 0) + HOLDING_COST * self.stock
        cost += LOST_SALE_COST * (wanted - sold)
        info = {"fill_rate": self.sold / self.wanted if self.wanted else 1.0}
        # The shop goes on after four weeks, so that is a time limit and not an end.
        return self.observe(), -float(cost), False, self.day == DAYS, info

    def observe(self):
        stock_after = self.stock + CASE * np.arange(self.action_space.n)
        return {
            "stock": np.array([self.stock], np.float32),
            "size": np.array([self.size], np.float32),
            "weekday": self.day % 7,
            "action_mask": (stock_after <= SHELF).astype(np.int8),
        }


gym.register("Inventory-v0", Inventory)
