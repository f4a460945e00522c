"""Tells what kind of data a source is, and reads it."""

import dataclasses
import logging
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfagents_lite import errors, specs
from tfagents_lite.datasets import (
    arrays,
    checks,
    inference,
    last_read,
    minari_io,
    replays,
)
from tfagents_lite.datasets.columns import Columns, Table
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.datasets.npz import NpzFields
from tfagents_lite.datasets.observations import MinariObservations
from tfagents_lite.specs import labels, translation

_log = logging.getLogger(__name__)

Source = str | os.PathLike[str] | Mapping[str, Any] | Table | Any
"""A path or a Minari id, a dict of arrays, what `Columns.read` returns, or a DataFrame."""

_FILES = (".npz", ".csv", ".tsv", ".txt", ".gz", ".parquet")
_NOT_READ = ".xlsx .xlsm .xls .ods .json .jsonl .h5 .hdf5 .npy .pkl .pickle .pt".split()


def read(source: Source, spec: specs.EnvSpec, cloning: bool = False) -> Dataset:
    """Returns the source's episodes in the spaces of `spec`, or says what is wrong.

    Args:
        cloning: Only observations, actions and where episodes begin are needed, so other
            arrays need not be read, nor be right.
    """
    if spec.action_space is specs.UNKNOWN:
        spec = with_spaces_of(source, spec, cloning)
    opened = _open(source)
    identity = _identity(opened, cloning)
    data = last_read.take(identity, spec)
    if data is None:
        data = _read(opened, spec, cloning)
        checks.warn_of_actions_outside(data)
    last_read.note(identity, data)
    return data


def with_spaces_of(
    source: Source, spec: specs.EnvSpec, cloning: bool = False
) -> specs.EnvSpec:
    """Returns `spec` with the dataset's spaces if it has none, and with a table's labels.

    Given a spec that has spaces, it reads no data, and the source need not exist.
    """
    if spec.action_space is not specs.UNKNOWN:
        is_new = not spec.labels.observation_columns and _is_table(source)
        return _labelled(_as_table(source).columns, spec) if is_new else spec
    opened = _open(source)
    if isinstance(opened, str):
        dataset = minari_io.open_dataset(opened)
        observations = MinariObservations().space(dataset.observation_space)
        spec = dataclasses.replace(
            spec, observation_space=observations, action_space=dataset.action_space
        )
    elif isinstance(opened, Path) and opened.is_dir():
        spec = replays.with_spaces_of(opened, spec)
    else:
        identity = _identity(opened, cloning)
        data = _read(opened, spec, cloning)
        spec = data.spec
        last_read.hold(identity, data)
    _log_spaces(spec)
    return spec


def _read(opened: Any, spec: specs.EnvSpec, cloning: bool) -> Dataset:
    identity = _identity(opened, cloning)
    if isinstance(opened, Table):
        return last_read.kept_or_read(identity, spec, lambda: _read_table(opened, spec))
    if isinstance(opened, str):
        return minari_io.read(opened, spec, cloning)
    if isinstance(opened, Path) and opened.is_dir():
        return replays.read(opened, spec)
    declared = _declared_actions(spec)

    def read_arrays() -> Dataset:
        fields = NpzFields(opened) if isinstance(opened, Path) else opened
        return arrays.read(fields, spec, cloning, declared)

    return last_read.kept_or_read(identity, (spec, repr(declared)), read_arrays)


def _read_table(table: Table, spec: specs.EnvSpec) -> Dataset:
    reading = errors.import_extra("tfagents_lite.datasets.tables.reading", "tables")
    own = _labelled(table.columns, spec)
    data = reading.read(table.data, table.columns.following(own.labels), own)
    if spec.action_space is not specs.UNKNOWN:
        # The caller may want an environment's actions, where the table has its own.
        if (translate := own.translation_to(spec)) is not translation.unchanged:
            data.action = translate(checks.actions_in_every_row(data))
        data.spec = spec
    return data


def _labelled(columns: Columns, spec: specs.EnvSpec) -> specs.EnvSpec:
    """Adds the columns' names, and their action space unless `spec` has a dataset's."""
    columns = columns.following(spec.labels)
    # A declared action space has its entries in the order of the list.
    actions = spec.action_space if columns.action_space is None else specs.UNKNOWN
    named = dataclasses.replace(
        spec.labels,
        observation_columns=_in_order_of(spec.observation_space, columns.observation),
        action_columns=_in_order_of(actions, columns.action),
        other_roles=columns.other_roles,
    )
    spec = dataclasses.replace(spec, labels=named)
    if columns.action_space is None or named.actions_from != labels.ENVIRONMENT:
        return spec
    kinds = inference.declared_kinds(columns.action_space, len(columns.action))
    own = inference.with_actions(spec, kinds, labels.DECLARED)
    if spec.action_space is not specs.UNKNOWN:
        if misfit := own.misfit(spec):
            raise errors.UserError(f"Columns.action_space does not fit: {misfit}")
    return own


def _in_order_of(space: Any, names: Sequence[str]) -> tuple[str, ...]:
    """Columns that are named as a Dict's keys go to those keys, however they are listed."""
    keys = [labels.fold(path[-1]) for path in specs.paths(specs.nest_of(space)) if path]
    if sorted(keys) != sorted(map(labels.fold, names)):
        return tuple(names)
    return tuple(sorted(names, key=lambda name: keys.index(labels.fold(name))))


def _declared_actions(spec: specs.EnvSpec) -> Any:
    """For arrays, `Columns.action_space` counts only where no environment gives one."""
    is_unknown = spec.action_space is specs.UNKNOWN
    if is_unknown or spec.labels.actions_from == labels.DECLARED:
        return Columns().action_space
    return None


def _open(source: Source) -> Any:
    """Returns a `Table`, a dict of arrays, an .npz file's or a run's `Path`, or Minari's name."""
    if _is_table(source):
        table = _as_table(source)
        if isinstance(table.data, Path):
            _check_file(table.data)
        return table
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        found = (
            "None is given" if source is None else f"It is a {type(source).__name__}"
        )
        raise errors.UserError(
            "Give --dataset: a CSV, Parquet or .npz file, a run's folder, a Minari dataset, "
            f"or from Python a DataFrame or a dict of arrays. {found}."
        )
    path = Path(source).expanduser()
    if path.is_file() or (path.suffix.lower() in _FILES and not path.is_dir()):
        _check_file(path)
        return path
    return path if replays.is_one(path) else os.fspath(source)


def _is_table(source: Source) -> bool:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if (suffix := path.suffix.lower()) in (".npz", *_NOT_READ):
            return False
        return path.is_file() and (suffix in _FILES or not zipfile.is_zipfile(path))
    is_frame = hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc")
    return is_frame or isinstance(source, Table)


def _as_table(source: Source) -> Table:
    table = source if isinstance(source, Table) else Table(Columns(), source)
    if isinstance(table.data, str | os.PathLike):
        return Table(table.columns, Path(table.data).expanduser())
    return table


def _check_file(path: Path) -> None:
    if path.is_dir():
        raise errors.UserError(
            f"The dataset {path} is a folder. Save its table as one file."
        )
    if not path.is_file():
        raise errors.UserError(
            f"The dataset {path} does not exist. A relative path starts at the working "
            "directory, also on a resume."
        )
    if path.suffix.lower() in _NOT_READ:
        raise errors.UserError(
            f"{path} is a kind of file that is not read. Save it as CSV, Parquet or .npz."
        )


def _identity(opened: Any, cloning: bool) -> last_read.Identity:
    if isinstance(opened, Table):
        return last_read.Identity(opened.data, repr(opened.columns))
    return last_read.Identity(opened, repr(cloning))


def _log_spaces(spec: specs.EnvSpec) -> None:
    known = spec.labels
    observations = known.describe_observations(spec.observation_space)
    _log.info("The observations, from the data, are %s.", observations)
    _log.info(
        "The actions, from %s, are %s.%s",
        known.actions_from if known.actions_from == labels.DECLARED else labels.DATA,
        known.describe_actions(spec.action_space),
        " Columns.action_space can give others." * (known.actions_from == labels.DATA),
    )
