"""What languages and tools print for a missing value. As an id, each is a tracking bug."""

PLACEHOLDERS = frozenset(
    [
        *("undefined", "null", "NULL", "(null)", "None", "<nil>", "\\N", "[object Object]"),
        *("NaN", "nan", "NA", "<NA>", "N/A", "#N/A", "(not set)"),
    ]
)
