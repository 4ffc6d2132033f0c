"""The client that the commands use, and the settings that it takes."""

from ..client import Client
from ..runtime.reporting import UserError
from ..runtime.settings import Settings

CLIENT_SETTINGS = ("server", "api_key", "api_key_file", "tls", "tls_ca")
_PATIENCE_SECONDS = 2  # Someone at a terminal should hear soon that no server is there.


def connect(settings: Settings, is_long_job: bool = False) -> Client:
    try:
        key = settings.api_key.split(",")[0].strip()
        if not key and settings.api_key_file:
            key = settings.api_key_file.read_text("utf-8-sig").split(",")[0].strip()
        return Client(
            settings.server,
            api_key=key,
            tls=settings.tls_ca or settings.tls,
            retry_seconds=10 if is_long_job else _PATIENCE_SECONDS,
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot use the key or the certificate: {error}") from error
