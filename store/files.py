"""Immutable, checksummed bundles of tensors, in a folder or at any fsspec URL."""

import contextlib
import hashlib
import secrets
from collections.abc import Iterable
from typing import Literal

import fsspec
import numpy as np
from safetensors.numpy import load, save

from ..ranking.arrays import Tensors

Kind = Literal["checkpoint", "snapshot", "delta", "index"]


class UnreadableFileError(Exception):
    """The file is missing or damaged."""


class ModelFiles:
    def __init__(self, url: str) -> None:
        self._filesystem, self._folder = fsspec.url_to_fs(url, use_listings_cache=False)

    def write(self, kind: Kind, version: int, tensors: Tensors) -> int:
        """Write the file so that it appears whole or not at all, and return its size in bytes."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        content = save(tensors | {"checksum": _checksum(tensors)})
        path = self._path(kind, version)
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        self._filesystem.makedirs(self._folder, exist_ok=True)
        try:
            self._filesystem.pipe_file(partial, content)
            self._filesystem.mv(partial, path)
        except OSError:
            with contextlib.suppress(OSError):  # On a full disk, Redis needs the room more.
                self._filesystem.rm_file(partial)
            raise
        return len(content)

    def read(self, kind: Kind, version: int) -> Tensors:
        try:
            tensors = load(self._filesystem.cat_file(self._path(kind, version)))
        except Exception as error:  # Each file system has errors of its own.
            raise UnreadableFileError(f"cannot read {kind} {version}: {error}") from error
        if not np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)):
            raise UnreadableFileError(f"{kind} {version} does not match its checksum")
        return tensors

    def remove_before(self, kind: Kind, version: int, but: Iterable[int] = ()) -> None:
        kept = {self._path(kind, number) for number in but}
        for path in self._filesystem.find(self._folder):  # Not a glob: folders may hold brackets.
            if self._path(kind, 0) <= path < self._path(kind, version) and path not in kept:
                with contextlib.suppress(FileNotFoundError):
                    self._filesystem.rm_file(path)

    def _path(self, kind: Kind, version: int) -> str:
        return f"{self._folder}/{kind}-{version:012d}.safetensors"


def _checksum(tensors: Tensors) -> np.ndarray:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.ravel().view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
