"""Batches of whole, short documents: poems and sentence pairs. A row holds one, and padding."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from shuoshu.dataset.shards import Tokens
from shuoshu.dataset.windows import UNSCORED, Stream
from tokenizations.tokenizer import Tokenizer

# Documents are sorted by length in pools of this many batches, so a batch needs little padding.
POOL_BATCHES = 50
_BLOCK_TOKENS = 1 << 22


class Padded(NamedTuple):
    """(rows, longest) inputs and targets, and the number of real inputs in each row.

    The targets of prompts and of padding are UNSCORED.
    """

    inputs: Tokens
    targets: Tokens
    lengths: Tokens


def encode_pairs(
    pairs: Sequence[tuple[str, str]], tokenizer: Tokenizer
) -> list[tuple[Tokens, Tokens]]:
    ids: list[Any] = tokenizer.encode_all([side for pair in pairs for side in pair])
    return [*zip(ids[::2], ids[1::2], strict=True)]


def lay_out(prompt: Tokens, answer: Tokens, tokenizer: Tokenizer) -> Tokens:
    ids = [tokenizer.start, *prompt.tolist(), tokenizer.separator, *answer.tolist()]
    return np.array(ids + tokenizer.closing, np.int64)


class ItemSampler:
    """Like `Sampler`, a function of the seed and the step. It skips what exceeds `context`."""

    def __init__(
        self, stream: Stream, tokenizer: Tokenizer, size: int, context: int, seed: int = 0
    ) -> None:
        self._stream, self._tokenizer, self._size, self._seed = stream, tokenizer, size, seed
        blocks = (
            (start, stream.read(start, min(_BLOCK_TOKENS, len(stream) - start)))
            for start in range(0, len(stream), _BLOCK_TOKENS)
        )
        starts = np.concatenate([s + np.flatnonzero(ids == tokenizer.start) for s, ids in blocks])
        # Where one token both ends a document and starts the next, the last target is the next's.
        lengths = np.diff(starts, append=len(stream)) - len(tokenizer.closing)
        self._starts, self._lengths = starts[lengths <= context], lengths[lengths <= context]
        self.batches_per_epoch = math.ceil(len(self._starts) / size)
        self._order = lru_cache(maxsize=1)(self._shuffle)

    def __len__(self) -> int:
        return len(self._starts)

    def batch(self, step: int) -> Padded:
        epoch, place = divmod(step, self.batches_per_epoch)
        chosen = self._order(epoch)[place]
        lengths = self._lengths[chosen]
        width = int(lengths.max())
        rows = np.stack([self._stream.read(start, width + 1) for start in self._starts[chosen]])
        columns = np.arange(width)
        real = columns < lengths[:, None]
        answering = columns >= (rows == self._tokenizer.separator).argmax(1)[:, None]
        inputs = np.where(real, rows[:, :-1], self._tokenizer.padding or 0)
        return Padded(inputs, np.where(real & answering, rows[:, 1:], UNSCORED), lengths)

    def epoch(self) -> Iterator[Padded]:
        return map(self.batch, range(self.batches_per_epoch))

    def _shuffle(self, epoch: int) -> list[Tokens]:
        random = np.random.default_rng([self._seed, epoch])
        order = random.permutation(len(self))
        pools = np.arange(len(self)) // (POOL_BATCHES * self._size)
        order = order[np.lexsort((self._lengths[order], pools))]
        batches = np.split(order, range(self._size, len(order), self._size))
        return [batches[index] for index in random.permutation(len(batches))]
