"""How Segment's and RudderStack's libraries send their key and their body."""

import base64
import json
import re
import zlib

from starlette.responses import JSONResponse, Response

from ..handlers.validation import MAX_REQUEST_BYTES, InvalidError
from . import json_codec
from .access import Keys
from .calls import Call, explained

_GZIP_MAGIC = b"\x1f\x8b"
_WRITE_KEY = re.compile(rb'"writeKey"\s*:\s*("(?:[^"\\]|\\.){0,1024}")')


def as_bearer(authorization: str) -> str:
    """Most libraries send the key as the user name of HTTP Basic."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return authorization
    try:
        return "Bearer " + base64.b64decode(credentials).decode().rsplit(":", 1)[0]
    except ValueError:
        return authorization


def answer(call: Call, body: bytes, keys: Keys | None) -> Response:
    """With `keys`, the caller is not admitted yet, and the body must hold one of them."""
    try:
        content = _unzipped(body)
    except InvalidError as error:
        raise call.refused(explained(error)) from None
    if keys:
        call.admit(keys, f"Bearer {_write_key(content)}")
    return JSONResponse(call.run(lambda: json_codec.decoded(content)))


def _unzipped(body: bytes) -> bytes:
    """Stops just past the limit, however far the body would expand."""
    is_whole = True
    if body.startswith(_GZIP_MAGIC) and len(body) <= MAX_REQUEST_BYTES:
        stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            body = stream.decompress(body, MAX_REQUEST_BYTES + 1)
        except zlib.error as error:
            raise InvalidError(f"body is not gzip: {error}") from error
        is_whole = stream.eof and not stream.unused_data
    json_codec.check_size(body)
    if not is_whole:
        raise InvalidError("body is not one whole gzip stream")
    return body


def _write_key(content: bytes) -> str:
    """The last one, found without parsing the JSON, so that an unauthorised call is cheap."""
    found = _WRITE_KEY.match(content, content.rfind(b'"writeKey"'))
    try:
        return json.loads(found[1]).encode().decode() if found else ""
    except ValueError:
        return ""
