"""Every error, in the shape that OpenAI's clients read."""

import json
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from shuoshu.errors import ShuoshuError

_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


class Json(Response):
    """Escaped, so that half a character from a browser cannot break it."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class Refusal(HTTPException):
    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(status, message)
        self.param, self.code = param, code

    @property
    def record(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status_code, "invalid_request_error")
        return {
            "error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        }

    @property
    def response(self) -> Response:
        return Json(self.record, self.status_code)


def as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            return Refusal(error.status_code, error.detail)
        case RequestValidationError():
            first = error.errors()[0]
            param = next((part for part in first["loc"][1:] if isinstance(part, str)), None)
            unknown = first["type"] == "extra_forbidden"
            reason = "This parameter is not supported" if unknown else first["msg"]
            return Refusal(400, f"{param or 'The request'}: {reason}.", param=param)
    return Refusal(500 if isinstance(error, OSError) else 400, str(error))


def handle(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ShuoshuError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    return as_refusal(error).response
