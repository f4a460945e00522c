"""Keras layers that agents are built from.

These settings mean the same in every network that takes them, and each network has its
own defaults.

Args:
    hidden_sizes: The widths of the dense layers that end the encoder. With an empty list,
        there are none.
    initializer: How the weights are first drawn. `'glorot'` is Keras's default, and
        `'fan_in'` is PyTorch's. `'rainbow'` is that of Dopamine's distributional agents.
        `'orthogonal'` has a gain of √2, as in PPO.
    padding: The padding of the convolutions: `'same'` or `'valid'`.
    layer_norm: Whether each layer is followed by a layer norm, before its ReLU.
    mixed_precision: Whether training computes this encoder in bfloat16, if the hardware
        has it natively. See docs/how-to/speed.md#fast.
    units: The width of a recurrent core, which is also the size of its output.
"""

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
