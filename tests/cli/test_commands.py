import json
import socket
from importlib.metadata import version

import pytest
from harness import free_port, tiderank

from tiderank.client import Item


def test_import_accounts_for_every_row_and_is_idempotent(untrained, tmp_path, name):
    path = tmp_path / "events.csv"
    rows = ["a,1700000000,5", ",1,5", "b,,5", "b,,5", "c,99999999999,5"]
    path.write_text("user_id,item_id,time,page\n" + "".join(f"{name},{row}\n" for row in rows))
    first, second = (
        tiderank("import", "events", path, "--server", untrained.address) for _ in "12"
    )
    assert (first.returncode, first.stdout) == (1, "events: 3 accepted, 0 duplicates, 2 rejected\n")
    assert "line 3: item_id is empty" in first.stderr
    assert "line 6: time is over an hour in the future" in first.stderr
    assert "Columns not used: page" in first.stderr
    assert second.stdout == "events: 0 accepted, 3 duplicates, 2 rejected\n"


def test_titles_reach_the_terminal_as_text(untrained):
    untrained.client.upsert_items([Item("x", "[red]Sale\x1b[2J\n")])
    listed = tiderank("recommend", "nobody", "-k", 1000, TIDERANK_SERVER=untrained.address)
    assert "[red]Sale\\x1b[2J\\n\n" in listed.stdout


def test_a_flag_beats_a_variable_which_beats_the_file(untrained, tmp_path):
    right, wrong, config = untrained.address, f"127.0.0.1:{free_port()}", tmp_path / "a.toml"
    config.write_text(f'server = "{right}"')
    assert json.loads(tiderank("status", "--json", "--config", config).stdout)["model_version"] == 0
    config.write_text(f'server = "{wrong}"')
    assert "stopped" in tiderank("status", "--config", config, TIDERANK_SERVER=right).stdout
    assert "stopped" in tiderank("status", "--server", right, TIDERANK_SERVER=wrong).stdout


def assert_refused(result, message):
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gprc_port = 1", "gprc_port: no such setting"),
        ("grpc_port = 70000", "grpc_port: Input should be less"),
        ("redis_url = 'hunter2@localhost'", "redis_url"),
        ("host = ", "Cannot read"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, content, message):
    (config := tmp_path / "a.toml").write_text(content)
    result = tiderank("serve", "--config", config, "--data-dir", tmp_path)
    assert_refused(result, message)
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(("taken", "free"), [("grpc", "http"), ("http", "grpc")])
def test_a_port_in_use_is_a_clear_error(tmp_path, taken, free):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener:
        port = listener.getsockname()[1]
        result = tiderank(
            "serve", "--data-dir", tmp_path, f"--{taken}-port", port, f"--{free}-port", 0
        )
    assert_refused(result, f"Port {port} is in use. Choose another with --{taken}-port.")


def test_what_else_stops_a_start(untrained, tmp_path):
    serve = "serve", "--grpc-port", 0, "--http-port", 0, "--data-dir"
    assert_refused(tiderank(*serve, untrained.data_dir), "Another Tiderank is using")
    assert_refused(tiderank(*serve, tmp_path, PATH=""), "Neither redis-server nor valkey-server")
    nowhere = f"redis://127.0.0.1:{free_port()}"
    assert_refused(tiderank(*serve, tmp_path, "--redis-url", nowhere), "Cannot use Redis")


def test_a_missing_file_is_a_clear_error(untrained, tmp_path):
    result = tiderank("import", "items", tmp_path / "none.csv", "--server", untrained.address)
    assert_refused(result, "No such file")


def test_doctor_shows_the_libraries_and_where_each_part_runs():
    done = tiderank("doctor", "--device", "cpu")
    assert done.returncode == 0, done.stdout
    findings = {line[:16].strip(): line[16:] for line in done.stdout.splitlines()}
    assert findings["torch"] == version("torch")
    assert findings["trainer"] == "on cpu, with batches of 512 and subsets of 2,048"
    assert findings["index search"] == "on cpu"


def test_doctor_fails_on_a_gpu_that_does_not_work():
    done = tiderank("doctor", "--device", "cuda:99", "--search-device", "cuda:99")
    failed = {line[:16].strip() for line in done.stdout.splitlines() if "FAILED" in line}
    assert done.returncode == 1
    assert failed >= {"fused kernels", "plain kernels", "index search"}
