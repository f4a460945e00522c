"""Reads and writes Minari datasets. Minari is an extra, so it is imported on use."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.datasets import checks, observations
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.envs.masks import ActionMask

_FIRST_VERSION_WITH_JPEG = [0, 5, 3]
_ARRAY_OVERHEAD_BYTES = 1 << 15  # More than HDF5 adds to each array.


def _minari(module: str = "") -> Any:
    return errors.import_extra(f"minari{module}", "minari")


def _folder_of(dataset_id: str) -> Path:
    return _minari(".storage.datasets_root_dir").get_dataset_path(dataset_id)


def _is_id(name: str) -> bool:
    try:
        _minari(".dataset.minari_dataset").parse_dataset_id(name)
    except errors.UserError:
        raise
    except (ValueError, TypeError):  # The second is for a name with no version.
        return False
    return True


def open_dataset(source: str) -> Any:
    """Opens a local dataset by its folder or its id. Nothing is downloaded."""
    data = _data_in(Path(source).expanduser()) or _data_in(_folder_of(source))
    if not data:
        root = _folder_of("")
        local = [str(path.parent.relative_to(root)) for path in root.rglob("data")]
        raise errors.UserError(
            f"'{source}' is neither a file, a run's folder nor a Minari dataset on this machine."
            f"{errors.suggestion(source, local)} A relative path starts at the working "
            "directory, also on a resume. `minari download` fetches published datasets."
        )
    minari = _minari()
    storages = _minari(".dataset.minari_storage").MinariStorage
    with _readable(source):
        version = storages.read_raw_metadata(data)["minari_version"]
        if version not in minari.supported_dataset_versions:
            raise errors.UserError(
                f"The dataset {source} was made by Minari {version}, whose datasets Minari "
                f"{minari.__version__} does not read."
            )
        storage = storages.read(data)
        if [int(part) for part in version.split(".")] < _FIRST_VERSION_WITH_JPEG:
            # Minari would take these datasets' plain images for JPEG files.
            storage = type(storage)(
                data,
                storage.observation_space,
                storage.action_space,
                jpeg_encoding=False,
            )
        return minari.MinariDataset(storage)


def _data_in(folder: Path) -> Path | None:
    for data in (folder / "data", folder):
        if (data / "metadata.json").is_file():
            return data
        if (data / "main_data.hdf5").is_file():
            raise errors.UserError(
                f"{data} has no metadata.json: it is incomplete, or from before Minari 0.5."
            )
    return None


def read(source: str, spec: specs.EnvSpec, cloning: bool) -> Dataset:
    """Fills the dataset's rows in, one episode at a time. A clone needs no rewards."""
    dataset = open_dataset(source)
    total = int(dataset.total_steps) + int(dataset.total_episodes)
    errors.check_memory(
        f"The dataset {source}", total * spec.step_bytes, "Use fewer episodes."
    )
    columns = {
        "observation": specs.zeros(spec.observation_space, total),
        "action": specs.zeros(spec.action_space, total),
        "reward": None if cloning else np.zeros(total, np.float32),
        **{x: np.zeros(total, bool) for x in ("terminated", "first", "has_action")},
    }
    start = 0
    with _readable(source):
        for episode in _episodes(source, dataset, spec, cloning):
            for column, values in zip(specs.leaves(columns), specs.leaves(episode)):
                column[start : start + len(values)] = values
            start += len(episode["has_action"]) + 1
    return Dataset(spec, **specs.take(columns, slice(start)))


def _episodes(
    source: str, dataset: Any, spec: specs.EnvSpec, cloning: bool
) -> Iterator[specs.Nest]:
    """Yields each episode's fields in the spaces of `spec`. It has one more observation."""
    chosen = observations.MinariObservations()
    chosen.check(dataset.observation_space)
    has_screens = observations.needs_atari_preprocessing(dataset, spec)
    for episode in dataset.iterate_episodes():
        where = f"episode {episode.id}"
        frames = chosen.pick(episode.observations)
        if has_screens and spec.protocol:
            frames = observations.preprocess_atari(frames, spec.protocol["screen_size"])
        if isinstance(frames, dict) and spec.observation_space.shape is not None:
            raise errors.UserError(
                f"The observations of {source} have the keys {sorted(frames)}, and the "
                f"environment's are {spec.observation_space}. Bind MinariObservations.keys "
                "to the one key that holds those."
            )
        frames = checks.observations(f"{where} observations", spec, frames)
        actions = checks.actions(f"{where} actions", spec, episode.actions)
        count = checks.length("actions", actions)
        shown = checks.length("observations", frames)
        if shown != count + 1:
            raise errors.UserError(
                f"In {source}, {where} has {count} actions and {shown} observations. A Minari "
                "episode ends with one more observation."
            )
        if not count:
            continue
        if spec.has_action_mask:
            mask = ActionMask(spec)
            checks.check_legal(mask, mask.legal(frames)[:count], actions, f"{where} ")
        rewards = None
        if not cloning:
            rewards = checks.conform(
                f"{where} rewards", checks.REWARD, episode.rewards, False
            )
            if len(rewards) != count:
                raise errors.UserError(
                    f"In {source}, {where} has {count} actions and {len(rewards)} rewards."
                )
        steps = np.arange(count)
        yield {
            "observation": frames,
            "action": actions,
            "reward": rewards,
            "terminated": (steps == count - 1) & np.any(episode.terminations[-1:]),
            "first": steps == 0,
            "has_action": steps >= 0,
        }


def destination(target: str) -> Path:
    """Returns the folder for `target`: an id, such as 'cartpole/expert-v0', or a folder."""
    return _folder_of(target) if _is_id(target) else Path(target).expanduser()


def writer(
    target: str, folder: Path, spec: specs.EnvSpec, env_spec: Any, algorithm: str
) -> Callable[..., None]:
    """Starts the dataset `target` in `folder`.

    Returns a function that takes the fields of an `EpisodeBuffer`, and adds that episode.
    """
    storage = _minari(".dataset.minari_storage").MinariStorage.new(
        folder.absolute() / "data",  # Minari fails on a relative path.
        spec.observation_space,
        spec.action_space,
        env_spec,
        jpeg_encoding=False,  # It is lossy.
    )
    name = re.sub(r"[^-\w]", "_", destination(target).absolute().name)
    name = name if _is_id(name) else f"{name}-v0"
    storage.update_metadata(
        {
            "dataset_id": target if _is_id(target) else name,
            "minari_version": _minari().__version__,
            "algorithm_name": algorithm,
        }
    )
    buffer = _minari(".data_collector").EpisodeBuffer

    def add(**fields: Any) -> None:
        # HDF5 crashes the process if a write fails, so a plain file tries the room first.
        # It lies past the data's end, which a limit on a file's size would also refuse.
        arrays = [np.asarray(leaf) for leaf in specs.leaves(fields)]
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.seek(sum(file.stat().st_size for file in folder.glob("data/*")))
            trial.write(
                bytes(sum(2 * x.nbytes + _ARRAY_OVERHEAD_BYTES for x in arrays))
            )
        storage.update_episodes([buffer(infos={}, **fields)])

    return add


@contextlib.contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except errors.UserError:
        raise
    except ImportError as error:
        raise errors.UserError(
            f"The dataset {source} needs another package: {error}"
        ) from None
    except (OSError, ValueError, KeyError) as error:
        raise errors.UserError(
            f"The dataset {source} is damaged or cut off: {error}"
        ) from None
