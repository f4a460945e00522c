"""Out-of-graph replay in NumPy. Nothing here imports TensorFlow."""

from tfagents_lite.replay.buffer import Batch, ReplayBuffer
from tfagents_lite.replay.hindsight import Hindsight
from tfagents_lite.replay.samplers import PrioritizedSampler, UniformSampler

__all__ = ["Batch", "Hindsight", "PrioritizedSampler", "ReplayBuffer", "UniformSampler"]
