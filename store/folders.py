"""Where the model files lie: on a local disk, in S3, or on any other file system of fsspec's.

FileNotFoundError from a folder's `get` or `download` means that this one file is missing.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

_SYNCED_BYTES = 2 << 20
_S3_ATTEMPTS, _S3_CONNECT_SECONDS, _S3_SILENCE_SECONDS = 2, 5, 10
_S3_PUT_SECONDS, _S3_SLOWEST_BYTES_PER_SECOND = 30, 1 << 20
_S3_DELETES_AT_ONCE = 1000


class Folder:
    def __init__(self, filesystem: Any, path: str) -> None:
        self.path = path
        self._filesystem = filesystem

    def put(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        self._filesystem.makedirs(self.path, exist_ok=True)
        try:
            self._write(partial, content)
            self._filesystem.mv(partial, path)
        except OSError:
            with contextlib.suppress(OSError):  # On a full disk, Redis needs the room more.
                self._filesystem.rm_file(partial)
            raise

    def get(self, path: str) -> np.ndarray:
        with self._filesystem.open(path, cache_type="none") as file:
            content = np.empty(file.size, np.uint8)
            return content[: file.readinto(content)]

    def download(self, path: str, copy: Path) -> None:
        self._filesystem.get_file(path, str(copy))

    def paths(self, prefix: str) -> list[str]:
        found = self._filesystem.find(self.path)  # Not a glob: folders may hold brackets.
        return [path for path in found if path.startswith(f"{self.path}/{prefix}")]

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self._filesystem.rm_file(path)

    def _write(self, path: str, content: bytes) -> None:
        self._filesystem.pipe_file(path, content)


class LocalFolder(Folder):
    def _write(self, path: str, content: bytes) -> None:
        """Syncs in parts, or Redis's own fsync would sometimes wait for the whole file."""
        with Path(path).open("wb") as file:
            for start in range(0, len(content), _SYNCED_BYTES):
                file.write(memoryview(content)[start : start + _SYNCED_BYTES])
                file.flush()
                os.fsync(file.fileno())


class S3Folder(Folder):
    """One request for each operation. It never creates a bucket, since the name might be a typo."""

    def __init__(self, filesystem: Any, path: str) -> None:
        super().__init__(filesystem, path)
        # Left alone, two layers of retries in s3fs and one in botocore multiply to many minutes.
        filesystem.retries = 1
        filesystem.config_kwargs = {
            "connect_timeout": _S3_CONNECT_SECONDS,
            "read_timeout": _S3_SILENCE_SECONDS,
            "retries": {"mode": "standard", "total_max_attempts": _S3_ATTEMPTS},
        } | filesystem.config_kwargs
        self._bucket = path.partition("/")[0]

    def put(self, path: str, content: bytes) -> None:
        """An object appears only once it is whole. The read timeout does not cover sending it."""
        seconds = _S3_PUT_SECONDS + len(content) / _S3_SLOWEST_BYTES_PER_SECOND
        with self._in_bucket():
            self._filesystem.pipe_file(path, content, timeout=seconds)

    def get(self, path: str) -> np.ndarray:
        with self._in_bucket():
            content = self._filesystem.cat_file(path, max_concurrency=1)  # Skips a HEAD request.
        return np.frombuffer(content, np.uint8).copy()  # A model writes its deltas into it.

    def download(self, path: str, copy: Path) -> None:
        with self._in_bucket():
            super().download(path, copy)

    def paths(self, prefix: str) -> list[str]:
        with self._in_bucket():
            return self._filesystem.find(self.path, prefix=prefix)

    def remove(self, paths: list[str]) -> None:
        for start in range(0, len(paths), _S3_DELETES_AT_ONCE):
            if not self._removed_at_once(some := paths[start : start + _S3_DELETES_AT_ONCE]):
                super().remove(some)  # Some servers lack the bulk call. A denial raises here.

    def _removed_at_once(self, paths: list[str]) -> bool:
        """s3fs's own `rm` takes brackets for a glob, and hides the keys that were refused."""
        keys = {"Objects": [{"Key": path.partition("/")[2]} for path in paths], "Quiet": True}
        try:
            reply = self._filesystem.call_s3("delete_objects", Bucket=self._bucket, Delete=keys)
        except OSError:
            return False
        return not reply.get("Errors")

    @contextlib.contextmanager
    def _in_bucket(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            reply = getattr(error.__cause__, "response", {})
            if reply.get("Error", {}).get("Code") == "NoSuchBucket":
                raise OSError(f"the bucket {self._bucket} does not exist") from error
            raise


def open_folder(url: str) -> Folder:
    filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
    if isinstance(filesystem, LocalFileSystem):
        return LocalFolder(filesystem, path)
    return (S3Folder if "s3" in filesystem.protocol else Folder)(filesystem, path)
