"""What a reader has to tell about a file: errors, bad rows and remarks."""

from dataclasses import dataclass, field


class FileError(Exception):
    """The file as a whole cannot be read."""


@dataclass(frozen=True)
class BadRow:
    line: int
    reason: str


@dataclass
class Findings:
    """How the file was understood. Dictionaries without values serve as ordered sets."""

    format_name: str = ""
    used_columns: dict[str, dict[str, None]] = field(default_factory=dict)  # By meaning.
    unused_columns: dict[str, None] = field(default_factory=dict)
    unused_cells: dict[str, tuple[int, BadRow]] = field(default_factory=dict)  # A count, the first.
    left_out: dict[str, int] = field(
        default_factory=dict
    )  # Sound rows that are no event, by cause.
    unknown_products: int = 0  # Order lines that the product export does not explain.
    remarks: dict[str, None] = field(default_factory=dict)

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def pass_over(self, meaning: str, cell: BadRow) -> None:
        count, first = self.unused_cells.get(meaning, (0, cell))
        self.unused_cells[meaning] = count + 1, first
