"""Tells what kind of data a source is, and reads it."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfagents_lite import errors, specs
from tfagents_lite.datasets import arrays, minari_io
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.datasets.npz import NpzFields
from tfagents_lite.datasets.observations import MinariObservations

Source = str | os.PathLike[str] | Mapping[str, Any]


def read(source: Source | None, spec: specs.EnvSpec, cloning: bool = False) -> Dataset:
    """Returns the source's episodes in the spaces of `spec`, or says what is wrong.

    Args:
        cloning: Only observations, actions and where episodes begin are needed, so other
            arrays need not be read, nor be right.
    """
    if isinstance(source, Mapping):
        return arrays.read(source, spec, cloning)
    if _is_npz(source):
        path = Path(str(source)).expanduser()
        if not path.is_file():
            raise errors.UserError(f"The dataset {path} does not exist.")
        return arrays.read(NpzFields(path), spec, cloning)
    return minari_io.read(str(source), spec)


def with_spaces_of(source: Source | None, spec: specs.EnvSpec) -> specs.EnvSpec:
    """Returns `spec` with the spaces that the dataset declares."""
    if isinstance(source, Mapping) or _is_npz(source):
        raise errors.UserError(
            "Arrays do not say what their spaces are: give --env too."
        )
    dataset = minari_io.open_dataset(str(source))
    return dataclasses.replace(
        spec,
        observation_space=MinariObservations().space(dataset.observation_space),
        action_space=dataset.action_space,
    )


def _is_npz(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        raise errors.UserError(
            "Bind BCAgent.dataset to a Minari dataset's id or folder, an .npz file, or a dict "
            f"of 'observations' and 'actions'. It is {type(source).__name__}."
        )
    return (
        str(source).lower().endswith(".npz") or Path(str(source)).expanduser().is_file()
    )
