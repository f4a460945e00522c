"""A run folder's identity: its lock, its settings, and what it was run on."""

import contextlib
import datetime
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import psutil
import tensorflow as tf

from tfagents_lite import archive, errors

_PACKAGES = (
    "tfagents-lite",
    "tensorflow",
    "keras",
    "gymnasium",
    "ale-py",
    "numpy",
    "gin-config",
)
_LOG_SUFFIXES = (".log", ".out", ".err")  # A shell or a scheduler may have made these.


class RunFolder:
    """Reads and writes `run.json` and `config.gin`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.gin"
        self._record = self.path / "run.json"

    def exists(self) -> bool:
        """Returns whether this is a run. If not, it is free, or an error is raised."""
        if self._record.exists():
            self.read()
            return True
        if self.path.is_file():
            raise errors.UserError(f"{self.path} is a file. --base_dir names a folder.")
        names = sorted(path.name for path in self.path.glob("*"))
        if others := [
            n for n in names if n[0] != "." and not n.endswith(_LOG_SUFFIXES)
        ]:
            raise errors.UserError(
                f"{self.path} is not a run folder (it has no run.json), and it holds "
                f"{', '.join(others[:3])}. Choose a new or empty --base_dir."
            )
        return False

    def read(self) -> dict[str, Any]:
        try:
            record = json.loads(self._record.read_text(encoding="utf-8-sig"))
            version, _ = record["format"], record["settings"]
        except (FileNotFoundError, NotADirectoryError):
            raise errors.UserError(
                f"{self.path} is not a run folder: it has no run.json."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise errors.UserError(
                f"{self._record} is damaged, or not a run's."
            ) from None
        archive.check_version(self._record, version)
        return record

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainers out. The lock dies with its process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise errors.UserError(
                f"Another process is training in {self.path}. Stop it, or choose another "
                "--base_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def note_start(
        self, config: str, settings: dict[str, str], step: int, changes: list[str]
    ) -> None:
        """Records the settings that hold from `step` on, and the software and hardware."""
        start = {
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "step": step,
            "changes": changes,
            "versions": {"python": platform.python_version(), **_versions()},
            "hardware": {
                "platform": platform.platform(),
                "cpus": os.cpu_count(),
                "memory_bytes": psutil.virtual_memory().total,
                "device": device_name(),
            },
        }
        earlier = self.read()["starts"] if self._record.exists() else []
        record = {
            "format": archive.FORMAT_VERSION,
            "settings": settings,
            "starts": [*earlier, start],
        }
        archive.write_atomically(self._record, json.dumps(record, indent=2).encode())
        archive.write_atomically(self.config, config.encode())


def device_name() -> str:
    for gpu in tf.config.get_visible_devices("GPU"):
        return (
            f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name')})"
        )
    return "CPU"


def _versions() -> dict[str, str]:
    versions = {}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
