"""Batches of Gymnasium environments. Nothing here imports TensorFlow."""

from tfagents_lite.envs.atari import AtariProtocol
from tfagents_lite.envs.factory import make_env
from tfagents_lite.envs.wrappers import ActionMaskFromInfo, ActionMaskFromMethod

__all__ = ["ActionMaskFromInfo", "ActionMaskFromMethod", "AtariProtocol", "make_env"]
