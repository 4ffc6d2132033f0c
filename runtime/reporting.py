"""How a process reports: errors that are meant for the user, and a log without secrets."""

import logging
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can put right. It is shown without a traceback."""


class Redactor(logging.Formatter):
    """Libraries quote what they were given, so secrets are removed from every log line."""

    def __init__(self, process: str, secrets: Iterable[str]) -> None:
        super().__init__(f"%(asctime)s {process} %(levelname)s %(message)s")
        self._secrets = sorted(secrets, key=len, reverse=True)

    def redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    def format(self, record: logging.LogRecord) -> str:
        return self.redacted(super().format(record))


def start_logging(process: str, level: int, secrets: Iterable[str]) -> Redactor:
    (handler := logging.StreamHandler()).setFormatter(redactor := Redactor(process, secrets))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("tiderank").setLevel(level)
    return redactor
