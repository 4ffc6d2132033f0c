"""The limits of the API that the file readers need too."""

MAX_ID_BYTES = 256  # Also of a tag.
MAX_TAGS = 100  # Also of the numbers in one upsert.
MAX_CONTEXT_TAGS = 20
MAX_DESCRIPTION_BYTES = 8192
MAX_EMBEDDING_LENGTH = 4096
YEAR_10000 = 253_402_300_800  # In epoch seconds. Every time is before it.
