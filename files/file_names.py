"""What a file's name says of its format."""

from pathlib import Path

JSON_LINES = (".jsonl", ".ndjson", ".json")
XML = (".xml", ".rss", ".atom")
STANDARD_INPUT = Path("-")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()
