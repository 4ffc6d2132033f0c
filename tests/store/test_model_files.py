"""Model files: their schema, and what they cost and how they fail in S3."""

import socket
import threading
import uuid

import boto3
import numpy as np
import pytest
from harness import point_at_s3
from moto.server import DomainDispatcherApplication, create_backend_app
from safetensors.numpy import load, save
from werkzeug.serving import make_server

from tiderank.store import files as model_files
from tiderank.store.files import ModelFiles, UnreadableFileError

ROWS = {"rows": np.arange(6, dtype=np.float32)}
OPERATIONS = {
    "read": lambda files: files.read("delta", 1),
    "shared read": lambda files: files.read("snapshot", 1),
    "write": lambda files: files.write("delta", 2, ROWS),
    "remove": lambda files: files.remove_before("delta", 2),
}


class S3:
    """Moto, behind a front that notes each request and can refuse it."""

    def __init__(self):
        self.requests, self.refusals = [], {}
        self._moto = DomainDispatcherApplication(create_backend_app)

    def __call__(self, environ, start_response):
        self.requests.append(method := environ["REQUEST_METHOD"])
        if method not in self.refusals:
            return self._moto(environ, start_response)
        status, code = self.refusals[method]
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response(f"{status} No", [])
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]

    def during(self, work):
        self.requests.clear()
        work()
        return self.requests.copy()


@pytest.fixture(scope="module")
def s3_server():
    server = make_server("127.0.0.1", 0, S3(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture
def s3(s3_server, monkeypatch):
    point_at_s3(monkeypatch, s3_server.port)
    s3_server.app.refusals = {}
    return s3_server.app


@pytest.fixture
def bucket(s3):
    return boto3.resource("s3").create_bucket(Bucket=uuid.uuid4().hex)


@pytest.fixture
def files(bucket, tmp_path):
    files = ModelFiles(f"s3://{bucket.name}/shop[1]/models", tmp_path)
    for kind in ("snapshot", "delta"):
        files.write(kind, 1, ROWS)
    return files


def names(bucket):
    return sorted(entry.key.split("/")[-1].replace("0" * 10, "") for entry in bucket.objects.all())


def test_a_write_and_a_read_take_one_request_each(s3, files):
    assert s3.during(lambda: files.write("delta", 2, ROWS)) == ["PUT"]
    assert s3.during(lambda: files.read("delta", 2)) == ["GET"]
    for kind in ("snapshot", "delta"):
        assert (rows := files.read(kind, 1)["rows"]).flags.writeable
        assert np.array_equal(rows, ROWS["rows"])


@pytest.mark.parametrize("has_bulk_delete", [True, False])
def test_old_files_go_in_one_request_where_the_server_can(s3, files, bucket, has_bulk_delete):
    for version in range(2, 12):
        files.write("delta", version, ROWS)
    s3.refusals = {} if has_bulk_delete else {"POST": (501, "NotImplemented")}
    requests = s3.during(lambda: files.remove_before("delta", 11, but=[3]))
    assert requests == ["GET", "POST"] + ["DELETE"] * (0 if has_bulk_delete else 9)
    assert names(bucket) == [f"{n}.safetensors" for n in ("delta-03", "delta-11", "snapshot-01")]
    assert s3.during(lambda: files.remove_before("index", 11)) == ["GET"]


@pytest.mark.parametrize("kind", ["snapshot", "delta"])
def test_a_missing_or_damaged_object_is_unreadable(files, bucket, kind):
    with pytest.raises(UnreadableFileError):
        files.read(kind, 2)
    (stored,) = (entry for entry in bucket.objects.all() if kind in entry.key)
    for content in (stored.get()["Body"].read()[:-1], b""):
        stored.put(Body=content)
        with pytest.raises(UnreadableFileError):
            files.read(kind, 1)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_mistyped_bucket_is_reported_and_not_created(s3, tmp_path, operation):
    with pytest.raises(Exception, match="the bucket mistyped does not exist") as failure:
        OPERATIONS[operation](ModelFiles("s3://mistyped/models", tmp_path))
    assert failure.type is model_files.FilesUnavailableError
    assert "mistyped" not in [bucket.name for bucket in boto3.resource("s3").buckets.all()]


@pytest.mark.parametrize(
    ("operation", "refusal"),
    [("read", (503, "SlowDown")), *((name, (403, "AccessDenied")) for name in OPERATIONS)],
)
def test_a_refusal_is_not_taken_for_damage_and_is_not_retried_long(s3, files, operation, refusal):
    s3.refusals = dict.fromkeys(["GET", "HEAD", "PUT", "POST", "DELETE"], refusal)
    s3.requests.clear()
    with pytest.raises(model_files.FilesUnavailableError) as failure:
        OPERATIONS[operation](files)
    assert not isinstance(failure.value, UnreadableFileError)
    assert len(s3.requests) <= 4
    s3.refusals = {}
    OPERATIONS[operation](files)


def test_a_denied_deletion_is_reported(s3, files):
    s3.refusals = dict.fromkeys(["POST", "DELETE"], (403, "AccessDenied"))
    with pytest.raises(model_files.FilesUnavailableError, match="AccessDenied"):
        files.remove_before("delta", 2)


@pytest.mark.parametrize("operation", ["read", "remove", "large write"])
def test_a_server_that_hangs_is_given_up(s3, monkeypatch, operation):
    limits = {
        "ATTEMPTS": 1,
        "SILENCE_SECONDS": 0.2,
        "PUT_SECONDS": 0.5,
        "SLOWEST_BYTES_PER_SECOND": 2**40,
    }
    for limit, value in limits.items():
        monkeypatch.setattr(f"tiderank.store.folders._S3_{limit}", value)
    large = {"rows": np.zeros(32 << 20, np.uint8)}  # More than the sockets' buffers take.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        work = OPERATIONS.get(operation, lambda files: files.write("delta", 1, large))
        with pytest.raises(model_files.FilesUnavailableError):
            work(ModelFiles("s3://models/shop"))


def test_a_local_file_that_cannot_be_opened_is_not_taken_for_damage(tmp_path):
    (tmp_path / "delta-000000000001.safetensors").symlink_to("delta-000000000001.safetensors")
    with pytest.raises(model_files.FilesUnavailableError):
        ModelFiles(str(tmp_path)).read("delta", 1)


def test_other_file_systems_work_too(name):
    files = ModelFiles(f"memory://{name}")
    for version in (1, 2):
        files.write("delta", version, ROWS)
    files.remove_before("delta", 2)
    assert np.array_equal(files.read("delta", 2)["rows"], ROWS["rows"])
    with pytest.raises(UnreadableFileError):
        files.read("delta", 1)


def test_a_file_names_its_schema_under_the_checksum(tmp_path):
    files = ModelFiles(str(tmp_path))
    files.write("index", 1, ROWS)
    (path,) = tmp_path.iterdir()
    stored = load(path.read_bytes())
    assert stored["schema"] == 2
    assert list(files.read("index", 1)) == ["rows"]

    path.write_bytes(save(stored | {"schema": np.array(1)}))
    with pytest.raises(UnreadableFileError, match="checksum"):
        files.read("index", 1)

    def rewrite(tensors):
        path.write_bytes(save(tensors | {"checksum": model_files._checksum(tensors)}))

    rewrite(ROWS)
    assert np.array_equal(files.read("index", 1)["rows"], ROWS["rows"])
    rewrite(ROWS | {"schema": np.array(3)})
    with pytest.raises(UnreadableFileError, match=r"schema 3.*upgrade"):
        files.read("index", 1)
