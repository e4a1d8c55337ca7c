"""Training batches as a function of the seed and the step, so that resuming needs no state."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from shuoshu.dataset.shards import Tokens
from shuoshu.settings import Sampling

UNSCORED = -100  # A target that torch's losses ignore.


class Stream(Protocol):
    """Tokens that wrap around, such as `Shards`."""

    def __len__(self) -> int: ...

    def read(self, start: int, count: int) -> Tokens: ...


@dataclass(frozen=True, slots=True)
class InMemory:
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.tokens)

    def read(self, start: int, count: int) -> Tokens:
        return self.tokens[np.arange(start, start + count) % len(self)]


@dataclass(frozen=True, slots=True)
class Sampler:
    """Cuts `tokens` tokens into batches of `size` windows, from a new offset in each epoch.

    strided: shuffled windows that start `stride` apart and wrap around, so none is left out.
    random: shuffled windows that don't overlap, and stop short of the end.
    sequential: the same windows, ordered so that each row continues that of the batch before.
    """

    sampling: Sampling
    tokens: int
    size: int
    context: int
    stride: int
    seed: int = 0

    @property
    def windows_per_epoch(self) -> int:
        if self.sampling == "strided":
            return math.ceil(self.tokens / self.stride)
        # As many as fit after the largest offset. A text too short for any wraps around.
        fitting = max(1, self.tokens // self.context - 1)
        return fitting if self.sampling == "random" else max(1, fitting // self.size) * self.size

    def batch(self, stream: Stream, step: int) -> Tokens:
        """The step's windows, (size, context + 1): inputs, and targets one token later."""
        return self._read(stream, range(step * self.size, (step + 1) * self.size))

    def epoch(self, stream: Stream) -> Iterator[Tokens]:
        """The batches of the first epoch. The last may be smaller."""
        count = self.windows_per_epoch
        for first in range(0, count, self.size):
            yield self._read(stream, range(first, min(first + self.size, count)))

    def _read(self, stream: Stream, numbers: range) -> Tokens:
        places = (divmod(number, self.windows_per_epoch) for number in numbers)
        starts = (int(_starts(self, epoch)[index]) for epoch, index in places)
        return np.stack([stream.read(start, self.context + 1) for start in starts])


@lru_cache(maxsize=1)
def _starts(sampler: Sampler, epoch: int) -> Tokens:
    random, count = np.random.default_rng([sampler.seed, epoch]), sampler.windows_per_epoch
    if sampler.sampling == "strided":
        return random.integers(sampler.tokens) + sampler.stride * random.permutation(count)
    offset = random.integers(sampler.context)
    if sampler.sampling == "random":
        return offset + sampler.context * random.permutation(count)
    return offset + sampler.context * np.arange(count).reshape(sampler.size, -1).T.flatten()
