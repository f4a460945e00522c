"""Reads and writes Minari datasets. Minari is an extra, so it is imported on use."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import archive, errors, specs
from tfagents_lite.demonstrations import checks

_ID = re.compile(r"(?:([-\w]+(?:/[-\w]+)*)/)?[-\w]+-v\d+")


def _minari(module: str = "") -> Any:
    return errors.import_extra(f"minari{module}", "minari")


def _folder_of(dataset_id: str) -> Path:
    return _minari(".storage.datasets_root_dir").get_dataset_path(dataset_id)


def open_dataset(source: str) -> Any:
    """Opens a local dataset by its folder or its id. Nothing is downloaded."""
    folders = [
        Path(source).expanduser(),
        *([_folder_of(source)] if _ID.fullmatch(source) else []),
    ]
    for data in (place for folder in folders for place in (folder / "data", folder)):
        if (data / "metadata.json").is_file():
            with _readable(source):
                return _minari().MinariDataset(data)
    local = [
        str(path.parent.relative_to(_folder_of("")))
        for path in _folder_of("").rglob("data")
    ]
    raise errors.UserError(
        f"'{source}' is neither a Minari dataset on this machine nor an .npz file."
        f"{errors.suggestion(source, local)} `minari download` fetches published ones."
    )


def read(source: str, spec: specs.EnvSpec) -> dict[str, Any]:
    """Returns observations, actions and episode starts, filled in one episode at a time."""
    dataset = open_dataset(source)
    total = int(dataset.total_steps)
    errors.check_memory(
        f"The dataset {source}", total * spec.step_bytes, "Use fewer episodes."
    )
    frames, actions = (
        specs.zeros(spec.observation_space, total),
        specs.zeros(spec.action_space, total),
    )
    first, start = np.zeros(total, bool), 0
    with _readable(source):
        for episode in dataset.iterate_episodes():
            where = f"episode {episode.id}"
            seen = checks.conform(
                f"{where} observations",
                spec.observation_space,
                episode.observations,
                False,
            )
            done = checks.conform(
                f"{where} actions", spec.action_space, episode.actions, True
            )
            count, shown = (
                checks.length("actions", done),
                checks.length("observations", seen),
            )
            if shown != count + 1:
                raise errors.UserError(
                    f"In {source}, {where} has {count} actions and {shown} observations. A Minari "
                    "episode ends with one more observation."
                )
            for column, values in zip(
                specs.leaves((frames, actions)), specs.leaves((seen, done))
            ):
                column[start : start + count] = values[:count]
            first[start : start + min(count, 1)] = True
            start += count
    arrays = {"observations": frames, "actions": actions, "episode_starts": first}
    return specs.take(arrays, slice(start))


@contextlib.contextmanager
def writer(
    target: str, spec: specs.EnvSpec, env_spec: Any, algorithm: str
) -> Iterator[tuple[Path, Callable[..., None]]]:
    """Yields a new dataset's folder, and a function that takes `EpisodeBuffer`'s fields.

    `target` is an id, such as 'cartpole/expert-v0', or else a folder. It appears only once
    the block has ended well.
    """
    minari, match = _minari(), _ID.fullmatch(target)
    folder = _folder_of(target) if match else Path(target).expanduser()
    with archive.new_folder(folder) as partial:
        storage = _minari(".dataset.minari_storage").MinariStorage.new(
            partial.absolute() / "data",  # Minari fails on a relative path.
            spec.observation_space,
            spec.action_space,
            env_spec,
            jpeg_encoding=False,  # It is lossy.
        )
        name = re.sub(r"[^-\w]", "_", folder.name)
        name = name if _ID.fullmatch(name) else f"{name}-v0"
        storage.update_metadata(
            {
                "dataset_id": target if match else name,
                "minari_version": minari.__version__,
                "algorithm_name": algorithm,
            }
        )
        buffer = _minari(".data_collector").EpisodeBuffer
        yield (
            folder,
            lambda **fields: storage.update_episodes([buffer(infos={}, **fields)]),
        )


@contextlib.contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except errors.UserError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise errors.UserError(
            f"The dataset {source} is damaged or cut off: {error}"
        ) from None
