"""GPT-2's forward pass, compiled by Numba on first use and then cached.

The pass is a series of phases, each a set of independent tasks. Every thread runs `forward` and
claims whichever tasks are left, so a slow or late thread holds no one up, and the result does not
depend on how many there are. A row is one token of one sequence.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import float32
from numpy.typing import NDArray

from shuoshu.writing.cpu.simd import TILE, fetch, fetch_and_add, float_from_bits, larger
from shuoshu.writing.cpu.simd import multiply_tile as multiply
from shuoshu.writing.cpu.weights import EXPAND, GELU, MERGE, QKV, RELU, TANH_GELU, Floats, Packed

PREPARE, MULTIPLY, REMEMBER, ATTEND = range(4)
# What is known of each row. Those whose logits are wanted come first.
SLOT, POSITION, TOKEN = range(3)
# A thread reads memory fastest in long stretches.
TASK_TILES = 128 // TILE
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)


class Memory(NamedTuple):
    """The key-value cache, and each row's work in progress. Whole numbers come with scales."""

    keys: NDArray[Any]  # (slot, layer, head, tile of positions, feature, TILE)
    values: NDArray[Any]  # (slot, layer, head, tile of features, position, TILE)
    key_scales: Floats  # (slot, layer, head, position)
    value_scales: Floats
    stream: Floats  # (row, width): the residual stream.
    inputs: NDArray[Any]  # (row, depth): what the next matrix multiplies.
    input_scales: Floats
    outputs: Floats  # (row, outputs): what the last matrix gave.
    attention: Floats  # (row, head, positions or features)


def _kernel[F: Callable[..., Any]](function: F) -> F:
    # Nothing here allocates, and threads would fight over the counts of references to arrays.
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled: F = njit(fastmath=True, error_model="numpy", **options)(function)
    return compiled


@njit(cache=True, nogil=True, fastmath=True, _nrt=False)
def forward(
    model: Packed, memory: Memory, rows: NDArray[np.int64], wanted: int, counters: NDArray[np.int64]
) -> None:
    """Add the rows to the cache, and leave the first `wanted` rows' logits in `memory.outputs`.

    `counters` start at zero, and hold each phase's tasks claimed and tasks done.
    """
    last = len(model.places) - 1
    for matrix in range(last + 1):
        # After the last layer's keys and values, the other rows have no further use.
        count = len(rows) if matrix <= last - 4 else wanted
        for phase in range(4 if matrix % 4 == QKV and matrix < last else 2):
            if phase == ATTEND and matrix == last - 4:
                count = wanted
            tasks = count if phase == PREPARE else count * model.heads
            if phase == MULTIPLY:
                tasks = -(-model.places[matrix, 2] // TASK_TILES) if count else 0
            claimed, done = counters[matrix, phase, 0:], counters[matrix, phase, 1:]
            task = fetch_and_add(claimed, 1)
            while task < tasks:
                head, row = divmod(task, max(count, 1))
                if phase == PREPARE:
                    _prepare(model, memory, matrix, rows, task)
                elif phase == MULTIPLY:
                    _multiply(model, memory, matrix, count, task)
                elif phase == REMEMBER:
                    _remember(model, memory, matrix // 4, rows, row, head)
                else:
                    _attend(model, memory, matrix // 4, rows, row, head)
                fetch_and_add(done, 1)
                task = fetch_and_add(claimed, 1)
            while fetch(done) < tasks:
                pass


@_kernel
def _prepare(model: Packed, memory: Memory, matrix: int, rows: NDArray[np.int64], row: int) -> None:
    """Turn what came before into the matrix's inputs."""
    depth, stream, values = model.places[matrix, 1], memory.stream[row], memory.outputs[row]
    if matrix == 0:
        token, position = model.tokens[rows[row, TOKEN]], model.positions[rows[row, POSITION]]
        for i in range(depth):
            stream[i], values[i] = token[i], position[i]
    if matrix % 2 == 0:
        _add_and_normalise(stream, values, float32(model.epsilon))
    elif matrix % 4 == MERGE:
        size = depth // model.heads
        for head in range(model.heads):
            target, mixed = values[head * size :], memory.attention[row, head]
            for i in range(size):
                target[i] = mixed[i]
    gains, shifts, total = model.gains[matrix], model.shifts[matrix], ZERO
    for i in range(depth):
        values[i] = values[i] * gains[i] + shifts[i]
        total += abs(values[i])
    # The second bound keeps the sum of the products with int8 weights inside an int32.
    inputs = memory.inputs[row]
    scale = larger(_scale_for(values[:depth], inputs), total * float32(128 / 2e9))
    scale = scale if inputs.itemsize == 2 else ONE
    for i in range(depth):
        inputs[i] = _rounded(values[i] / scale, inputs)
    memory.input_scales[row] = scale


@_kernel
def _add_and_normalise(stream: Floats, values: Floats, epsilon: float32) -> None:
    mean = variance = ZERO
    for i in range(len(stream)):
        stream[i] += values[i]
        mean += stream[i]
    mean /= float32(len(stream))
    for i in range(len(stream)):
        variance += (stream[i] - mean) * (stream[i] - mean)
    factor = ONE / np.sqrt(variance / float32(len(stream)) + epsilon)
    for i in range(len(stream)):
        values[i] = (stream[i] - mean) * factor


@_kernel
def _multiply(model: Packed, memory: Memory, matrix: int, count: int, number: int) -> None:
    """Some tiles of the matrix's outputs, for every row."""
    depth, first = model.places[matrix, 1], number * TASK_TILES * TILE
    end = min(first + TASK_TILES * TILE, model.places[matrix, 2] * TILE)
    for column in range(first, end, TILE):
        tile = model.tiles[model.places[matrix, 0] + (depth + depth % 2) * column :]
        for row in range(0, count - 3, 4):
            multiply(4, memory.inputs[row:], tile, depth, memory.outputs[row:], column)
        for row in range(count - count % 4, count):
            multiply(1, memory.inputs[row:], tile, depth, memory.outputs[row:], column)
    scales, biases = model.scales[matrix][first:], model.biases[matrix][first:]
    for row in range(count):
        values, scale = memory.outputs[row][first:end], memory.input_scales[row]
        for i in range(len(values)):
            values[i] = values[i] * scale * scales[i] + biases[i]
        if matrix % 4 == EXPAND:
            _activate(values, model.activation)


@_kernel
def _activate(values: Floats, activation: int) -> None:
    if activation == GELU:  # Abramowitz and Stegun's erf, 7.1.26, which is within 1.5e-7.
        for i in range(len(values)):
            x = values[i]
            t = ONE / (ONE + float32(0.3275911 / 2**0.5) * abs(x))
            series = float32(1.421413741) + t * (float32(-1.453152027) + t * float32(1.061405429))
            series = t * (float32(0.254829592) + t * (float32(-0.284496736) + t * series))
            values[i] = larger(x, ZERO) - HALF * abs(x) * series * _exp(-HALF * x * x)
    elif activation == RELU:
        for i in range(len(values)):
            values[i] = larger(values[i], ZERO)
    else:  # Both are x times a sigmoid.
        linear = float32((8 / np.pi) ** 0.5 if activation == TANH_GELU else 1)
        cubic = linear * float32(0.044715 if activation == TANH_GELU else 0)
        for i in range(len(values)):
            x = values[i]
            values[i] = x / (ONE + _exp(-x * (linear + cubic * x * x)))


@_kernel
def _remember(
    model: Packed, memory: Memory, layer: int, rows: NDArray[np.int64], row: int, head: int
) -> None:
    slot, position, width = rows[row, SLOT], rows[row, POSITION], memory.stream.shape[1]
    size = width // model.heads
    key, value = (
        memory.outputs[row][width + head * size :][:size],
        memory.outputs[row][2 * width + head * size :][:size],
    )
    keys, values = memory.keys[slot, layer, head], memory.values[slot, layer, head]
    key_scale, value_scale = (
        _scale_for(key, memory.inputs[row]),
        _scale_for(value, memory.inputs[row]),
    )
    for i in range(size):
        keys[position // TILE, i, position % TILE] = _rounded(
            key[i] / key_scale, memory.inputs[row]
        )
        values[i // TILE, position, i % TILE] = _rounded(value[i] / value_scale, memory.inputs[row])
    memory.key_scales[slot, layer, head, position] = key_scale
    memory.value_scales[slot, layer, head, position] = value_scale


@_kernel
def _attend(
    model: Packed, memory: Memory, layer: int, rows: NDArray[np.int64], row: int, head: int
) -> None:
    slot, seen = rows[row, SLOT], rows[row, POSITION] + 1
    size, work = memory.stream.shape[1] // model.heads, memory.attention[row, head:]
    query, keys = memory.outputs[row][head * size :], memory.keys[slot, layer, head]
    start = len(memory.values[slot, layer, head]) * TILE  # The mixed values go before the scores.
    for tile in range((seen + TILE - 1) // TILE):
        multiply(1, query, keys[tile], size, work, start + tile * TILE)

    scores, best, total = work[0][start:], float32(-1e30), ZERO
    scale, scales = model.attention_scales[layer], memory.key_scales[slot, layer, head]
    for i in range(seen):
        scores[i] *= scale * scales[i]
        best = larger(best, scores[i])
    for i in range(seen):
        scores[i] = _exp(scores[i] - best)
        total += scores[i]
    scales = memory.value_scales[slot, layer, head]
    for i in range(seen):
        scores[i] *= scales[i] / total
    for tile in range(start // TILE):
        multiply(1, scores, memory.values[slot, layer, head, tile], seen, work, tile * TILE)


@_kernel
def _scale_for(values: Floats, like: NDArray[Any]) -> float32:
    """What to divide the values by to keep them in an array like this one."""
    largest = float32(1e-20)
    for i in range(len(values)):
        largest = larger(largest, abs(values[i]))
    return largest / float32(32_000) if like.itemsize == 2 else ONE


@_kernel
def _rounded(value: float32, like: NDArray[Any]) -> float32:
    return np.rint(value) if like.itemsize == 2 else value


@_kernel
def _exp(x: float32) -> float32:
    """To float32's precision, in arithmetic that vectorises. Results stay well clear of zero."""
    x = -larger(-larger(x, float32(-50)), float32(-50))
    power = np.rint(x * float32(1 / np.log(2)))
    r = x - power * float32(np.log(2))
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = ONE + r * (ONE + r * (HALF + r * (float32(1 / 6) + r * series)))
    result: float32 = series * float_from_bits(np.int32((np.int32(power) + 127) << 23))
    return result
