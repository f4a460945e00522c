"""The algorithms. Importing this module makes all of them known to gin."""

from tfagents_lite import startup

startup.import_tensorflow()

from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.dqn import DQNAgent
from tfagents_lite.agents.ppo import PPOAgent
from tfagents_lite.agents.values import (
    CategoricalValue,
    ImplicitQuantileValue,
    QuantileValue,
    ScalarValue,
    Value,
)

__all__ = [
    "Agent",
    "CategoricalValue",
    "Choice",
    "DQNAgent",
    "ImplicitQuantileValue",
    "Mode",
    "PPOAgent",
    "QuantileValue",
    "ScalarValue",
    "Value",
]
