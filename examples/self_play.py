"""Self-play at tic-tac-toe with PPO. Run `python examples/self_play.py [FOLDER]`."""

import sys

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from tfagents_lite import agents, envs, evaluate, specs

CELLS = np.arange(9).reshape(3, 3)
LINES = np.array([*CELLS, *CELLS.T, [0, 4, 8], [2, 4, 6]])


class TicTacToe(gym.Env):
    observation_space = Dict(board=Box(-1, 1, (9,)), action_mask=MultiBinary(9))
    action_space = Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros(9, np.float32)
        if self.np_random.random() < 0.5:  # The opponent opens half of the games.
            self.board[self.opponent(self.view(-1))] = -1
        return self.view(1), {}

    def step(self, action):  # One step is the agent's move and the opponent's reply.
        self.board[action] = 1
        if 3 not in self.board[LINES].sum(axis=1) and 0 in self.board:
            self.board[self.opponent(self.view(-1))] = -1
        sums = self.board[LINES].sum(axis=1)
        won, lost = 3 in sums, -3 in sums
        return self.view(1), won - lost, won or lost or 0 not in self.board, False, {}

    def view(self, player):  # A player sees its own marks as 1, the other's as -1.
        return {"board": player * self.board, "action_mask": self.board == 0}

    def opponent(self, view):  # This fixed opponent is used only in evaluation.
        return self.np_random.choice(np.flatnonzero(view["action_mask"]))


def main(folder="runs/self_play", seed=0):
    class SelfPlay(TicTacToe):
        def opponent(self, view):
            batch = {key: value[None] for key, value in view.items()}
            return rival.act(batch, np.array([True]))[0]

    games = envs.make_env(SelfPlay, num_envs=4)
    task = specs.Task(games.spec, games.num_envs, total_steps=40_000, seed=seed)
    agent = agents.PPOAgent(task, learning_rate=0.01, entropy_coefficient=0.3)
    rival = agent.make_actor(1, agents.Mode.SAMPLE)  # It shares the agent's weights.
    games.reset(seed=seed)
    while agent.steps < task.total_steps:
        agent.observe(games.step(agent.act(games.observation, games.first)))
    agent.save(folder)
    return evaluate(folder, env=TicTacToe, episodes=1000)["returns"]


if __name__ == "__main__":
    print(f"It won {main(*sys.argv[1:]).count(1)} of 1000 games against random play.")
