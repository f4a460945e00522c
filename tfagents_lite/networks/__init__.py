"""Keras layers that agents are built from."""

from tfagents_lite import startup

startup.import_tensorflow()

from tfagents_lite.networks.batch_renorm import BatchRenorm
from tfagents_lite.networks.cores import Core, GRUCore, LayerNormLSTMCore, LSTMCore
from tfagents_lite.networks.encoders import (
    MLP,
    DefaultEncoder,
    GridCNN,
    ImpalaCNN,
    NatureCNN,
)

__all__ = [
    "MLP",
    "BatchRenorm",
    "Core",
    "DefaultEncoder",
    "GRUCore",
    "GridCNN",
    "ImpalaCNN",
    "LSTMCore",
    "LayerNormLSTMCore",
    "NatureCNN",
]
