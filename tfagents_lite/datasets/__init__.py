"""Logged episodes: reading, checking and writing them. Nothing here imports TensorFlow."""

from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.datasets.observations import MinariObservations
from tfagents_lite.datasets.sources import Source, read, with_spaces_of

__all__ = [
    "Columns",
    "Dataset",
    "MinariObservations",
    "Source",
    "read",
    "with_spaces_of",
]
