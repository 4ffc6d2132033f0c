"""The console: one page, with no build step, that calls the public API."""

from importlib.resources import files
from pathlib import PurePath

from starlette.responses import Response
from starlette.routing import Route

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Even if a title did become markup, it could run nothing and send nothing anywhere.
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def routes() -> list[Route]:
    return [
        _route(file.name, file.read_bytes(), media_type)
        for file in files(__name__).iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    ]


def _route(name: str, content: bytes, media_type: str) -> Route:
    path = "/" if name == "index.html" else f"/console/{name}"
    return Route(path, lambda _: Response(content, headers=_HEADERS, media_type=media_type))
