"""OpenAI's /v1/completions and /v1/models."""

import json
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from shuoshu.errors import ShuoshuError
from shuoshu.serve.desk import Controls
from shuoshu.serve.refusals import Json, Refusal, as_refusal
from shuoshu.serve.scribe import MAX_LENGTH, Piece, Scribe, Stream
from shuoshu.serve.shelf import Shelf
from shuoshu.settings import Writing
from shuoshu.settings.checks import MAX_SEED
from shuoshu.writing.sampling import Sample

DEFAULT_MAX_TOKENS = 16  # OpenAI's. A poem or a translation is written whole.


class StreamOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class Completion(Controls):
    prompt: str | list[str] | None = None
    max_tokens: int | None = Field(None, ge=1, le=MAX_LENGTH)
    stop: str | list[str] | None = None
    echo: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None  # Only a label.
    # Clients send these whether or not they are used.
    best_of: int | None = None
    suffix: Literal[""] | None = None
    logprobs: None = None
    logit_bias: dict[str, float] | None = Field(None, max_length=0)
    presence_penalty: float | None = Field(None, ge=0, le=0)
    frequency_penalty: float | None = Field(None, ge=0, le=0)


def routes(shelf: Shelf, scribe: Scribe) -> APIRouter:
    router = APIRouter()

    @router.get("/models")
    def list_models() -> Response:
        return Json({"object": "list", "data": [*map(_as_model, shelf.describe())]})

    @router.get("/models/{name}")
    def get_model(name: str) -> Response:
        shelf.find(name)
        return Json(next(_as_model(entry) for entry in shelf.describe() if entry["id"] == name))

    @router.post("/completions")
    async def complete(asked: Completion, request: Request) -> Response:
        if asked.best_of not in (None, asked.n or 1):
            raise Refusal(400, "best_of is not supported. Leave it out.", param="best_of")
        model = await scribe.model(asked.model)
        prompts = asked.prompt if isinstance(asked.prompt, list) else [asked.prompt or ""]
        most = asked.max_tokens or (MAX_LENGTH if model.task.items else DEFAULT_MAX_TOKENS)
        seed = None if asked.seed is None else asked.seed % (MAX_SEED + 1)
        limits: dict[str, Any] = {
            "length": 100_000_000,
            "max_tokens": most,
            "stop": asked.stop or (),
            "seed": seed,
        }
        bursts = scribe.write(model, prompts, Writing(**asked.settings() | limits))
        reply = _Reply(asked, asked.model or shelf.find(None)[0])
        if asked.stream:
            return await Stream.begun(reply.events(bursts), "text/event-stream")
        async with aclosing(bursts):
            async for burst in bursts:
                reply.add(burst)
                if await request.is_disconnected():
                    break
        return Json(reply.whole())

    return router


def _as_model(entry: dict[str, Any]) -> dict[str, Any]:
    return {"id": entry["id"], "object": "model", "created": entry["created"], "owned_by": "user"}


class _Reply:
    def __init__(self, asked: Completion, model: str) -> None:
        self._asked, self._begun, self._finished = asked, 0, list[Sample]()
        self._head = {
            "id": f"cmpl-{secrets.token_hex(12)}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def add(self, burst: list[Piece]) -> None:
        self._finished += [piece.sample for piece in burst if piece.is_last]

    def whole(self) -> dict[str, Any]:
        pieces = (Piece(index, s.text, s, is_last=True) for index, s in enumerate(self._finished))
        return self._head | {"choices": [*map(self._choice, pieces)], "usage": self._usage()}

    async def events(self, bursts: AsyncGenerator[list[Piece]]) -> AsyncGenerator[str]:
        async with aclosing(bursts):
            try:
                async for burst in bursts:
                    self.add(burst)
                    yield "".join(
                        _event(self._head | {"choices": [self._choice(p)]}) for p in burst
                    )
            except ShuoshuError as error:
                if not self._begun:
                    raise
                yield _event(as_refusal(error).record)
                return
        if self._asked.stream_options and self._asked.stream_options.include_usage:
            yield _event(self._head | {"choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"

    def _choice(self, piece: Piece) -> dict[str, Any]:
        echoes = self._asked.echo and piece.index == self._begun
        self._begun = piece.index + 1
        return {
            "index": piece.index,
            "text": piece.sample.prompt + piece.text if echoes else piece.text,
            "logprobs": None,
            "finish_reason": (piece.sample.reason or "stop") if piece.is_last else None,
        }

    def _usage(self) -> dict[str, int]:
        read = sum(sample.prompt_tokens for sample in self._finished if sample.number == 0)
        written = sum(sample.tokens for sample in self._finished)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _event(record: dict[str, Any]) -> str:
    return f"data: {json.dumps(record)}\n\n"
