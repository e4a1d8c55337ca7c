"""Memory and threads for the forward pass."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from shuoshu.writing.cpu.forward import Memory, forward
from shuoshu.writing.cpu.simd import TILE
from shuoshu.writing.cpu.weights import Packed, aligned_zeros
from shuoshu.writing.decoder import Feed, Logits

# A prompt is read this many tokens at a time, so that their inputs stay in the processor's cache.
MAX_ROWS = 64
# Waking a thread takes as long as multiplying by this many weights.
WORK_PER_THREAD = 4_000_000
# More than this only wait for memory.
MAX_THREADS = min(8, os.process_cpu_count() or 1)

_helpers = ThreadPoolExecutor(MAX_THREADS, "shuoshu-decoder")


class CpuDecoder:
    """A sequence's logits are the same, bit for bit, whatever else is fed along with it."""

    def __init__(self, model: Packed, slots: int) -> None:
        self.context, width = model.positions.shape
        self._model, self._rows = model, max(MAX_ROWS, slots)
        size, heads = width // model.heads, (slots, len(model.attention_scales), model.heads)
        position_tiles, feature_tiles = math.ceil(self.context / TILE), math.ceil(size / TILE)
        dtype = np.int16 if model.tiles.dtype == np.int8 else np.float32
        depth = TILE * math.ceil(model.gains.shape[1] / TILE)
        self._memory = Memory(
            keys=aligned_zeros((*heads, position_tiles, size, TILE), dtype),
            values=aligned_zeros((*heads, feature_tiles, self.context, TILE), dtype),
            key_scales=aligned_zeros((*heads, self.context), np.float32),
            value_scales=aligned_zeros((*heads, self.context), np.float32),
            stream=aligned_zeros((self._rows, width), np.float32),
            inputs=aligned_zeros((self._rows, depth + 32), dtype),
            input_scales=aligned_zeros((self._rows,), np.float32),
            # Rows a multiple of 4 KB apart would compete for the same places in the cache.
            outputs=aligned_zeros((self._rows, model.scales.shape[1] + 16), np.float32),
            attention=aligned_zeros(
                (self._rows, model.heads, (feature_tiles + position_tiles) * TILE), np.float32
            ),
        )

    def feed(self, feeds: Sequence[Feed]) -> Logits:
        earlier, last = [], []
        for slot, start, ids in feeds:
            # The compiled code checks no index.
            if not (0 <= slot < len(self._memory.keys) and 0 <= start <= self.context - len(ids)):
                raise IndexError(f"There is no room for {len(ids)} tokens at {slot}, {start}.")
            if not 0 <= min(ids) <= max(ids) < len(self._model.tokens):
                raise IndexError("A token is not in the vocabulary.")
            *others, final = ((slot, place, token) for place, token in enumerate(ids, start))
            earlier += others
            last.append(final)
        while len(earlier) + len(last) > self._rows:
            self._run(earlier[: self._rows], wanted=0)
            del earlier[: self._rows]
        self._run(last + earlier, wanted=len(last))
        return self._memory.outputs[: len(last), : len(self._model.tokens)].copy()

    def copy(self, sources: Sequence[int], targets: Sequence[int], length: int) -> None:
        memory, tiles = self._memory, math.ceil(length / TILE)
        memory.keys[targets, :, :, :tiles] = memory.keys[sources, :, :, :tiles]
        memory.values[targets, ..., :length, :] = memory.values[sources, ..., :length, :]
        for scales in (memory.key_scales, memory.value_scales):
            scales[targets, ..., :length] = scales[sources, ..., :length]

    def _run(self, rows: list[tuple[int, int, int]], wanted: int) -> None:
        model = self._model
        counters = np.zeros((len(model.places), 4, 8), np.int64)
        run = partial(forward, model, self._memory, np.array(rows, np.int64), wanted, counters)
        # A helper that starts late finds every task claimed, so none is waited for.
        for _ in range(1, min(MAX_THREADS, len(rows) * len(model.tiles) // WORK_PER_THREAD)):
            _helpers.submit(run)
        run()
