"""The console: one page, with no build step, that calls the public API."""

from importlib.resources import files

from starlette.responses import Response
from starlette.routing import Route

_FILES = {
    "/": ("index.html", "text/html"),
    "/console/style.css": ("style.css", "text/css"),
    **{
        f"/console/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("page", "charts", "health", "explore")
    },
}
# Even if a title did become markup, it could run nothing and send nothing anywhere.
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def routes() -> list[Route]:
    return [_route(path, *file) for path, file in _FILES.items()]


def _route(path: str, name: str, media_type: str) -> Route:
    content = (files(__name__) / name).read_bytes()
    return Route(path, lambda _: Response(content, headers=_HEADERS, media_type=media_type))
