"""Who may ask, and how much they may send."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shuoshu.serve.refusals import Refusal

MAX_BODY_BYTES = {"/api/books": 500_000_000, "/api/drafts/": 40_000_000, "/": 2_000_000}

_LOOPBACK = re.compile(r"(?i)(localhost|127(\.[0-9]{1,3}){3}|\[::1])(:[0-9]+)?")
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send) if scope["type"] == "lifespan" else None
        path, headers, received = scope["path"], Headers(scope=scope), 0
        limit = next((n for start, n in MAX_BODY_BYTES.items() if path.startswith(start)), 0)
        too_large = Refusal(413, f"The request is over the limit of {limit / 1e6:.0f} MB.")

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        async def marking(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_large = int(headers.get("content-length", 0)) > limit
        refusal = self._check(path, headers) or (too_large if is_large else None)
        return await (refusal.response if refusal else self._app)(scope, counting, marking)

    def _check(self, path: str, headers: Headers) -> Refusal | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site can point its own name at this machine, but it cannot know a token.
        if not self._token and not _LOOPBACK.fullmatch(host):
            return Refusal(403, "Use localhost or 127.0.0.1, or start the server with --token.")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return Refusal(403, "Pages from other sites may not use this server.")
        if not path.startswith(("/api", "/v1")):
            return None  # The page's own files hold no secrets.
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return Refusal(403, "Pages from other sites may not use this server.")
        given = headers.get("authorization", "").removeprefix("Bearer ").encode()
        if self._token and not secrets.compare_digest(given, self._token.encode()):
            message = "Send the token that the server printed, as the API key or after #token=."
            return Refusal(401, message, code="invalid_api_key")
        return None
