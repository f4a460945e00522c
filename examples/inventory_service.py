"""Plays an ONNX policy for `inventory.py` against the best reorder rule, with no TensorFlow.

Usage: python inventory_service.py POLICY.onnx
"""

import functools
import itertools
import sys

import numpy as np
import onnxruntime
from inventory import CASE, SHELF, Inventory


def score(order):
    """Returns the mean cost and fill rate of 100 episodes in the held-out shops."""
    env = Inventory(sizes=[0.9, 1.1])
    costs, fill_rates = [], []
    for seed in range(100):
        observation, _ = env.reset(seed=seed)
        cost, over = 0.0, False
        while not over:
            observation, reward, _, over, info = env.step(order(observation))
            cost -= reward
        costs.append(cost)
        fill_rates.append(info["fill_rate"])
    return np.mean(costs), np.mean(fill_rates)


def reorder_rule(low, high, observation):
    """When the stock is at `low` or under, orders as many cases as stay within `high`."""
    stock = int(observation["stock"][0])
    return (high - stock) // CASE if stock <= low else 0


def main(path):
    session = onnxruntime.InferenceSession(path)

    def policy(observation):
        inputs = {f"observation_{k}": np.array([v]) for k, v in observation.items()}
        return session.run(["action"], inputs)[0][0]

    levels = itertools.combinations(range(SHELF + 1), 2)
    best_rule = min(score(functools.partial(reorder_rule, *pair)) for pair in levels)
    for name, (cost, fill_rate) in {"rule": best_rule, "policy": score(policy)}.items():
        print(f"{name}: cost {cost:.1f}, fill rate {fill_rate:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
