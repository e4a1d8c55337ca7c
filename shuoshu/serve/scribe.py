"""Writing for many clients. They take turns on one thread, a short burst each.

Nothing is written until a client asks for its next burst, so one that has gone costs nothing.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from shuoshu import pipeline
from shuoshu.model import Model
from shuoshu.serve.refusals import Refusal
from shuoshu.serve.shelf import Shelf
from shuoshu.settings import Writing
from shuoshu.writing.sampling import Sample

MAX_SAMPLES = 16
MAX_LENGTH = 20_000  # Tokens or characters, in a sample.
MAX_PROMPT_LENGTH = 500_000
# Each of the first has a cache in memory, and the others wait for a place.
MAX_WRITING, MAX_REQUESTS = 16, 64
BURST_SECONDS = 0.025


@dataclass(slots=True)
class Piece:
    index: int
    text: str
    sample: Sample
    is_last: bool


class Scribe:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._thread = ThreadPoolExecutor(1, "shuoshu-scribe")
        self._places = asyncio.Semaphore(MAX_WRITING)
        self.requests = 0

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def model(self, name: str | None) -> Model:
        self._refuse_if_full()
        return await self.run(self._shelf.model, name)

    async def write(
        self, model: Model, prompts: Sequence[str], settings: Writing
    ) -> AsyncGenerator[list[Piece]]:
        if not 0 < len(prompts) * settings.nsamples <= MAX_SAMPLES:
            raise Refusal(400, f"A request may have 1 to {MAX_SAMPLES} samples in all.", param="n")
        if max(map(len, prompts)) > MAX_PROMPT_LENGTH:
            message = f"A prompt may have {MAX_PROMPT_LENGTH:,} characters."
            raise Refusal(400, message, param="prompt")
        self._refuse_if_full()
        self.requests += 1
        try:
            async with self._places:
                bursts = _bursts(model, prompts, settings)
                while burst := await self.run(next, bursts, None):
                    yield burst
        finally:
            self.requests -= 1

    def _refuse_if_full(self) -> None:
        if self.requests >= MAX_REQUESTS:
            raise Refusal(429, f"{MAX_REQUESTS} requests are already waiting. Try again shortly.")


class Stream(StreamingResponse):
    """Lines that are closed, and so give up their place, as soon as the client leaves."""

    def __init__(self, first: str, lines: AsyncGenerator[str], media_type: str) -> None:
        async def whole() -> AsyncIterator[str]:
            yield first
            async for line in lines:
                yield line

        super().__init__(whole(), media_type=media_type)
        self._lines = lines

    @classmethod
    async def begun(cls, lines: AsyncGenerator[str], media_type: str) -> Stream:
        """Take the first line now, so that a bad request still gets an error status."""
        return cls(await anext(lines), lines, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._lines):
            await super().__call__(scope, receive, send)


def _bursts(model: Model, prompts: Sequence[str], settings: Writing) -> Iterator[list[Piece]]:
    burst: list[Piece] = []
    index, deadline = 0, 0.0  # The first piece goes out at once.
    for sample, text in pipeline.samples(model, prompts, settings):
        if burst and burst[-1].index == index:
            text = burst.pop().text + text
        burst.append(Piece(index, text, sample, sample.done))
        index += sample.done
        if time.monotonic() > deadline:
            yield burst
            burst, deadline = [], time.monotonic() + BURST_SECONDS
    yield burst
