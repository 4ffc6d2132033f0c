import json

import pytest


@pytest.fixture(params=[2**20, 300], ids=["one piece", "many pieces"])
def file(request, tmp_path, monkeypatch):
    monkeypatch.setattr("tiderank.files.text.PIECE_BYTES", request.param)

    def file(content, name="a.csv"):
        if isinstance(content, list):
            content, name = "".join(json.dumps(row) + "\n" for row in content), "a.jsonl"
        (path := tmp_path / name).write_text(content)
        return path

    return file
