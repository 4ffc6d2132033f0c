"""`import events -`, and what an import says of its file."""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest
from harness import TIDERANK, clean_environment, eventually, free_port, tiderank


@contextmanager
def following(address, folder):
    """Yields a function that writes a line, the process, and the file with what it prints."""
    command = [TIDERANK, "import", "events", "-", "--server", address]
    with (output := folder / "printed").open("w") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=file, stderr=file, env=clean_environment()
        )

    def write(line):
        process.stdin.write(f"{line}\n".encode())
        process.stdin.flush()

    try:
        yield write, process, output
    finally:
        process.kill()
        process.wait()


def as_json(user, item):
    return json.dumps({"user_id": user, "item_id": item})


@pytest.mark.parametrize("header", ["", "user_id,item_id"])
def test_each_line_is_stored_as_it_comes(untrained, tmp_path, name, header):
    row, started = "{},{}".format if header else as_json, time.time()
    with following(untrained.address, tmp_path) as (write, process, output):
        write(header)
        write(row(name, "a"))
        eventually(lambda: untrained.client.history(name), "the first line is stored")
        write("{broken")
        eventually(lambda: "standard input, line 3" in output.read_text(), "it is reported")
        write(row(name, "a"))
        eventually(lambda: len(untrained.client.history(name)) == 2, "the last line is stored")
        process.stdin.close()
        assert process.wait(30) == 1
    assert "events: 2 accepted, 0 duplicates, 1 rejected" in output.read_text()
    assert all(started < event.time < time.time() for event in untrained.client.history(name))


def test_a_stream_waits_out_an_outage(empty, tmp_path):
    with following(empty.address, tmp_path) as (write, process, output):
        write(as_json("u", "a"))
        eventually(lambda: empty.client.history("u"), "the first line is stored")
        empty.stop()
        write(as_json("u", "b"))
        eventually(lambda: "Waiting" in output.read_text(), "it says that it waits")
        empty.start()
        process.stdin.close()
        assert process.wait(60) == 0
    assert sorted(event.item_id for event in empty.client.history("u")) == ["a", "b"]


def test_a_stream_that_is_stopped_says_what_is_not_stored(tmp_path):
    with following(f"127.0.0.1:{free_port()}", tmp_path) as (write, process, output):
        write(as_json("u", "a"))
        eventually(lambda: "Waiting" in output.read_text(), "it says that it waits")
        process.terminate()
        assert process.wait(30) != 0
    assert "The lines from 1 on may not be stored" in output.read_text()


def test_an_import_says_how_it_understood_the_file(untrained, tmp_path, name):
    rows = [f"{name},a,addToCart,1,1700000000", *[f"{name},a,order,1,1700000009"] * 2]
    (path := tmp_path / "a.csv").write_text("\n".join(["visitor_id,sku,event,qty,ts", *rows]))
    dry, first, second = (
        tiderank("import", "events", path, "--server", untrained.address, *flags)
        for flags in (["--dry-run"], [], [])
    )
    assert dry.stderr == first.stderr
    assert "user_id=visitor_id; item_id=sku; type=event; time=ts; quantity=qty" in dry.stderr
    assert "order 2 (purchase, interest), addtocart 1 (cart, interest)" in dry.stderr
    assert first.stdout == "events: 3 accepted, 0 duplicates, 0 rejected\n"
    assert second.stdout == "events: 0 accepted, 3 duplicates, 0 rejected\n"


def test_an_item_is_listed_again_once_in_stock_unless_the_shop_hid_it(empty, tmp_path):
    def listed_after(rows):
        (path := tmp_path / "a.csv").write_text(rows)
        assert tiderank("import", "items", path, "--server", empty.address).returncode == 0
        return sorted(empty.client.recommend("u").item_ids)

    assert listed_after("id,availability\na,in stock\nb,out of stock\nc,out of stock\n") == ["a"]
    assert listed_after("id,hidden\nc,true\n") == ["a"]
    assert listed_after("id,availability\nb,in stock\nc,in stock\n") == ["a", "b"]
