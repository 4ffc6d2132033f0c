"""Immutable, checksummed bundles of tensors, in a folder or at any fsspec URL."""

import contextlib
import errno
import fcntl
import hashlib
import json
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import save

from ..core.arrays import Tensors
from .folders import LocalFolder, open_folder

Kind = Literal["checkpoint", "snapshot", "delta", "index", "fit", "replay"]

SCHEMA = 2  # A file that names none is of schema 1.
_RENAMED = {  # Since schema 1.
    "lineage": "generation",
    "vectors": "embeddings",
    "blur": "code_error",
    "reaches": "efforts",
}
_TYPES = {
    "F64": "<f8", "F32": "<f4", "I64": "<i8", "I32": "<i4", "U64": "<u8", "U8": "u1", "BOOL": "?",
}  # fmt: skip


class UnreadableFileError(Exception):
    """The file is missing, damaged or of a newer schema. Trying again will not help."""


class FilesUnavailableError(Exception):
    """An outage, a denied access or a missing bucket. The files themselves may be sound."""


class _BadContentError(Exception):
    pass


class ModelFiles:
    """Processes that name the same `shared_folder` hold one copy of a snapshot between them.

    A failure to write or remove is an OSError locally, and elsewhere a FilesUnavailableError.
    """

    def __init__(self, url: str, shared_folder: Path | None = None) -> None:
        self.shared_folder = shared_folder
        self._folder = open_folder(url)
        self._is_local = isinstance(self._folder, LocalFolder)

    def write(self, kind: Kind, version: int, tensors: Tensors) -> int:
        """Write the file so that it appears whole or not at all, and return its size in bytes."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        tensors["schema"] = np.array(SCHEMA, np.int64)
        content = save(tensors | {"checksum": _checksum(tensors)})
        with self._changing(f"write {kind} {version}"):
            self._folder.put(self._path(kind, version), content)
        return len(content)

    def read(self, kind: Kind, version: int) -> Tensors:
        path, what = self._path(kind, version), f"read {kind} {version}"
        try:
            if kind == "snapshot" and self.shared_folder:
                # Fall back to private memory on a full disk, or if the file is empty.
                with contextlib.suppress(OSError, ValueError):
                    return self._mapped(path, self.shared_folder)
            return _checked(self._folder.get(path), may_move=True)
        except Exception as error:  # Each file system has errors of its own.
            is_bad_sector = self._is_local and getattr(error, "errno", 0) == errno.EIO
            if is_bad_sector or isinstance(error, _BadContentError | FileNotFoundError):
                raise UnreadableFileError(f"cannot {what}: {error}") from error
            raise _unavailable(what, error) from error

    def remove_before(self, kind: Kind, version: int, but: Iterable[int] = ()) -> None:
        kept, end = {self._path(kind, number) for number in but}, self._path(kind, version)
        with self._changing(f"remove old {kind} files"):
            paths = self._folder.paths(f"{kind}-")
            self._folder.remove([path for path in paths if path < end and path not in kept])

    @contextlib.contextmanager
    def _changing(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._is_local:
                raise
            raise _unavailable(what, error) from error

    def _mapped(self, path: str, folder: Path) -> Tensors:
        """Maps a local copy, so that later damage to the published file cannot affect it."""
        copy = folder / "-".join(path.split("/")[-2:])
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                if not copy.exists():
                    for older in folder.glob("*.safetensors"):
                        older.unlink()
                    self._folder.download(path, copy)
                with copy.open("rb") as file:
                    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                return _checked(np.frombuffer(pages, np.uint8))
            except Exception:
                copy.unlink(missing_ok=True)
                raise

    def _path(self, kind: Kind, version: int) -> str:
        return f"{self._folder.path}/{kind}-{version:012d}.safetensors"


def _unavailable(what: str, error: Exception) -> FilesUnavailableError:
    return FilesUnavailableError(f"cannot {what}: {str(error) or type(error).__name__}")


def _checked(content: np.ndarray, may_move: bool = False) -> Tensors:
    try:
        tensors = _views(content, may_move)
    except Exception as error:  # Damage to the header can fail in any way.
        raise _BadContentError(f"it is damaged: {error}") from error
    if not np.array_equal(tensors.pop("checksum", ()), _checksum(tensors)):
        raise _BadContentError("it does not match its checksum")
    if (schema := int(tensors.pop("schema", 1))) > SCHEMA:
        raise _BadContentError(
            f"it has schema {schema}, and this release reads up to {SCHEMA}; upgrade Tiderank"
        )
    return {_RENAMED.get(name, name): tensor for name, tensor in tensors.items()}


def _views(content: np.ndarray, may_move: bool) -> Tensors:
    """safetensors' own loader would copy the content, and hold the GIL meanwhile."""
    start, tensors = 8 + int(content[:8].view("<u8")[0]), {}
    entries, data = json.loads(content[8:start].tobytes()), content[start:]
    # The data moves over the header, so that rows start at cache lines and are read a tenth sooner.
    if may_move and "embeddings" in entries:
        skew = (data.ctypes.data + entries["embeddings"]["data_offsets"][0]) % 64 // 8 * 8
        (data := content[start - skew : len(content) - skew])[:] = content[start:]
    for name, entry in entries.items():
        own = data[slice(*entry["data_offsets"])]
        tensors[name] = own.view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors


def _checksum(tensors: Tensors) -> np.ndarray:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.ravel().view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
