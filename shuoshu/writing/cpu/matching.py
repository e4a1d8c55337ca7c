"""The longest run of characters that two texts share."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Codes = NDArray[np.uint32]

# A short probe allows long steps, but would be found all over a long sample.
SHORT_SAMPLE, SHORT_PROBE, LONG_PROBE = 200, 2, 6


@njit(cache=True, nogil=True)
def longest_match(sample: Codes, source: Codes, longest: int, covered: NDArray[np.bool_]) -> int:
    """Its length, or `longest` if that is more.

    If `covered` is not empty, every run over `longest` is marked in it instead.
    A longer run must hold a whole probe, even if the source is probed only that often.
    """
    is_short = len(sample) <= SHORT_SAMPLE
    most_probe, mask = (SHORT_PROBE, (1 << 13) - 1) if is_short else (LONG_PROBE, (1 << 17) - 1)
    latest, earlier = np.empty(mask + 1, np.int32), np.empty(len(sample), np.int32)
    probe = place = 0
    while longest < len(sample):
        if probe != min(most_probe, longest // 2 + 1):
            probe = min(most_probe, longest // 2 + 1)
            latest[:] = -1
            for start in range(len(sample) - probe + 1):
                bucket = _hash(sample, start, probe) & mask
                earlier[start], latest[bucket] = latest[bucket], start
            place = max(0, place - longest - 2)
        if place + probe > len(source):
            break
        step, start = longest + 2 - probe, latest[_hash(source, place, probe) & mask]
        while start >= 0:
            right, most = 0, min(len(sample) - start, len(source) - place)
            while right < most and sample[start + right] == source[place + right]:
                right += 1
            left, most = 0, min(start, place)
            while left < most and sample[start - left - 1] == source[place - left - 1]:
                left += 1
            if left + right > longest and len(covered):
                for index in range(start - left, start + right):
                    covered[index] = True
            elif left + right > longest:
                longest = left + right
            start = earlier[start]
        place += step
    return longest


@njit(inline="always")
def _hash(codes: Codes, start: int, length: int) -> int:
    mixed = 0
    for i in range(start, start + length):
        mixed = mixed * 40_503 + codes[i]
    return mixed
