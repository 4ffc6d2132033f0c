"""What a file reader gave, in forms that are easy to compare."""

from tiderank.files.findings import BadRow

TIME = 1_706_724_300  # 2024-01-31 18:05:00 UTC


def entries(reader):
    return [row if isinstance(row, BadRow) else row[1] for row in reader]


def brief(reader):
    return [(e.user_id, e.item_id, e.type, e.value) for e in entries(reader)]
