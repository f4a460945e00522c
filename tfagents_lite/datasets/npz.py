"""Reads the fields of an .npz file when they are asked for. Nothing is ever unpickled."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import errors


class NpzFields(Mapping[str, Any]):
    """A file's fields. Members such as 'observations/image' make one nested field."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._members: dict[str, list[zipfile.ZipInfo]] = {}
        with self._readable("index"), zipfile.ZipFile(path) as file:
            for member in file.filelist:
                self._members.setdefault(_keys(member)[0], []).append(member)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def size(self, field: str) -> int:
        """Returns the bytes that a field will take in memory."""
        return sum(member.file_size for member in self._members[field])

    def __getitem__(self, field: str) -> Any:
        tree: dict[str, Any] = {}
        for member in self._members[field]:
            *parents, key = keys = _keys(member)
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            with self._readable("/".join(keys)), zipfile.ZipFile(self._path) as file:
                with file.open(member) as stream:
                    branch[key] = np.lib.format.read_array(stream, allow_pickle=False)
        return tree[field]

    @contextlib.contextmanager
    def _readable(self, name: str) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            if "allow_pickle" in str(error):
                raise errors.UserError(
                    f"'{name}' in {self._path} holds pickled objects, which are never "
                    "loaded. Save it as one array of numbers."
                ) from None
            raise errors.UserError(
                f"{self._path} is empty, cut off or not an .npz file: cannot read its "
                f"{name} ({error})."
            ) from None


def _keys(member: zipfile.ZipInfo) -> list[str]:
    return member.filename.removesuffix(".npy").split("/")
