"""The algorithms. Importing this module makes all of them known to gin."""

from tfagents_lite import startup

startup.import_tensorflow()

from tfagents_lite.agents.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.bc import BCAgent
from tfagents_lite.agents.dqn import DQNAgent
from tfagents_lite.agents.dqn_learner import Munchausen
from tfagents_lite.agents.ppo import PPOAgent
from tfagents_lite.agents.pqn import PQNAgent
from tfagents_lite.agents.resets import PeriodicResets
from tfagents_lite.agents.sac import SACAgent
from tfagents_lite.agents.self_prediction import SelfPrediction
from tfagents_lite.agents.td3 import TD3Agent
from tfagents_lite.agents.values import (
    CategoricalValue,
    ImplicitQuantileValue,
    QuantileValue,
    ScalarValue,
    Value,
)

__all__ = [
    "Agent",
    "AuxiliaryBatch",
    "AuxiliaryLoss",
    "BCAgent",
    "CategoricalValue",
    "Choice",
    "DQNAgent",
    "ImplicitQuantileValue",
    "Mode",
    "Munchausen",
    "PPOAgent",
    "PQNAgent",
    "PeriodicResets",
    "QuantileValue",
    "SACAgent",
    "ScalarValue",
    "SelfPrediction",
    "TD3Agent",
    "Value",
]
