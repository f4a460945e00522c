"""The algorithms. Importing this module makes all of them known to gin."""

from tfagents_lite import startup

startup.import_tensorflow()

from tfagents_lite.agents.acting.actor import Choice, Mode
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.bc import BCAgent
from tfagents_lite.agents.continuous.sac import SACAgent
from tfagents_lite.agents.continuous.td3 import TD3Agent
from tfagents_lite.agents.continuous.values import CriticValue, TruncatedQuantiles
from tfagents_lite.agents.dqn.agent import DQNAgent
from tfagents_lite.agents.dqn.learner import Munchausen
from tfagents_lite.agents.dqn.values import (
    CategoricalValue,
    ImplicitQuantileValue,
    QuantileValue,
    ScalarValue,
    Value,
)
from tfagents_lite.agents.fitted_q import FittedQ
from tfagents_lite.agents.iql import IQLAgent
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from tfagents_lite.agents.learning.resets import PeriodicResets
from tfagents_lite.agents.learning.self_prediction import SelfPrediction
from tfagents_lite.agents.ppo.agent import PPOAgent
from tfagents_lite.agents.pqn import PQNAgent

__all__ = [
    "Agent",
    "AuxiliaryBatch",
    "AuxiliaryLoss",
    "BCAgent",
    "CategoricalValue",
    "Choice",
    "CriticValue",
    "DQNAgent",
    "FittedQ",
    "IQLAgent",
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
    "TruncatedQuantiles",
    "Value",
]
