"""Setting text aside for validation."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

# Enough to tell better weights from worse; every character more is one that is not learned.
VALIDATION_SHARE = 0.015
MIN_VALIDATION, MAX_VALIDATION = 1_500, 30_000
STRETCH_LENGTH = 500

_SENTENCE_END = re.compile(r"[。！？.!?][”’」』]?\n?|\n")


@dataclass(frozen=True, slots=True)
class SplitDocument:
    """A document's text, divided. Either part may be empty."""

    training: str
    validation: str


def split_stretches(documents: Iterable[str], length: int) -> Iterator[SplitDocument]:
    """Take evenly spaced stretches for validation, from documents of `length` characters in all."""
    wanted = _validation_length(length)
    count = max(2, round(wanted / STRETCH_LENGTH))
    stretch = round(wanted / count)
    starts = (round((index + 0.5) * length / count) for index in range(count))
    # Crossing an edge switches between training and validation. The next edge is the last.
    edges = [edge for start in starts for edge in (start, start + stretch)][::-1]

    offset = 0
    for document in documents:
        parts: tuple[list[str], list[str]] = [], []
        done = 0
        while edges and edges[-1] < offset + len(document):
            edge = edges[-1] - offset
            nearby = _SENTENCE_END.search(document, edge, edge + stretch // 4)
            cut = nearby.end() if nearby else edge
            parts[len(edges) % 2].append(document[done:cut])
            done = cut
            edges.pop()
        parts[len(edges) % 2].append(document[done:])
        offset += len(document)
        yield SplitDocument(*map("".join, parts))


def split_groups(
    documents: Iterable[str], length: int, key: Callable[[str], str]
) -> Iterator[SplitDocument]:
    """Take whole documents for validation, and with each, all that have its key."""
    threshold = 2**32 * _validation_length(length) / length
    first = None  # Always taken, so that a short list has one.
    for document in documents:
        code = zlib.crc32(key(document).encode())
        first = code if first is None else first
        taken = code < threshold or code == first
        yield SplitDocument("", document) if taken else SplitDocument(document, "")


def _validation_length(length: int) -> float:
    return min(max(length * VALIDATION_SHARE, MIN_VALIDATION), MAX_VALIDATION, length / 10)
