"""Immutable, checksummed bundles of tensors, in a folder or at any fsspec URL."""

import contextlib
import fcntl
import hashlib
import json
import mmap
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem
from safetensors.numpy import save

from ..ranking.arrays import Tensors

Kind = Literal["checkpoint", "snapshot", "delta", "index"]

_SYNCED_BYTES = 2 << 20
_TYPES = {"F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?"}


class UnreadableFileError(Exception):
    """The file is missing or damaged."""


class ModelFiles:
    """Processes that name the same `shared_folder` hold one copy of a snapshot between them."""

    def __init__(self, url: str, shared_folder: Path | None = None) -> None:
        self.shared_folder = shared_folder
        self._filesystem, self._folder = fsspec.url_to_fs(url, use_listings_cache=False)

    def write(self, kind: Kind, version: int, tensors: Tensors) -> int:
        """Write the file so that it appears whole or not at all, and return its size in bytes."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        content = save(tensors | {"checksum": _checksum(tensors)})
        path = self._path(kind, version)
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        self._filesystem.makedirs(self._folder, exist_ok=True)
        try:
            self._put(partial, content)
            self._filesystem.mv(partial, path)
        except OSError:
            with contextlib.suppress(OSError):  # On a full disk, Redis needs the room more.
                self._filesystem.rm_file(partial)
            raise
        return len(content)

    def read(self, kind: Kind, version: int) -> Tensors:
        try:
            if kind == "snapshot" and self.shared_folder:
                with contextlib.suppress(OSError):  # On a full disk, each holds its own.
                    return self._mapped(self._path(kind, version), self.shared_folder)
            with self._filesystem.open(self._path(kind, version), cache_type="none") as file:
                content = np.empty(file.size, np.uint8)
                return _checked(content[: file.readinto(content)])
        except Exception as error:  # Each file system has errors of its own.
            raise UnreadableFileError(f"cannot read {kind} {version}: {error}") from error

    def remove_before(self, kind: Kind, version: int, but: Iterable[int] = ()) -> None:
        kept = {self._path(kind, number) for number in but}
        for path in self._filesystem.find(self._folder):  # Not a glob: folders may hold brackets.
            if self._path(kind, 0) <= path < self._path(kind, version) and path not in kept:
                with contextlib.suppress(FileNotFoundError):
                    self._filesystem.rm_file(path)

    def _put(self, path: str, content: bytes) -> None:
        """Locally it syncs as it goes, or Redis would now and then wait for the whole file."""
        if not isinstance(self._filesystem, LocalFileSystem):
            self._filesystem.pipe_file(path, content)
            return
        with Path(path).open("wb") as file:
            for start in range(0, len(content), _SYNCED_BYTES):
                file.write(memoryview(content)[start : start + _SYNCED_BYTES])
                file.flush()
                os.fsync(file.fileno())

    def _mapped(self, path: str, folder: Path) -> Tensors:
        """Of a copy, which no later damage to the published file can reach."""
        copy = folder / "-".join(path.split("/")[-2:])
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if not copy.exists():
                    for older in folder.glob("*.safetensors"):
                        older.unlink()
                    self._filesystem.get_file(path, str(copy))
                with copy.open("rb") as file:
                    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                return _checked(np.frombuffer(pages, np.uint8))
            except Exception:
                copy.unlink(missing_ok=True)
                raise

    def _path(self, kind: Kind, version: int) -> str:
        return f"{self._folder}/{kind}-{version:012d}.safetensors"


def _checked(content: np.ndarray) -> Tensors:
    """Views of the content. The library would copy it, and stop every other thread meanwhile."""
    start, tensors = 8 + int(content[:8].view("<u8")[0]), {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        own = content[start:][slice(*entry["data_offsets"])]
        tensors[name] = own.view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
    if not np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)):
        raise ValueError("it does not match its checksum")
    return tensors


def _checksum(tensors: Tensors) -> np.ndarray:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.ravel().view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
