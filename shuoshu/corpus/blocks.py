"""Text in blocks of a bounded size, so that no file or line is ever in memory whole."""

import re
from collections.abc import Callable, Iterable, Iterator

# A book, a row of a table or a string in JSON. It is read once, before the next is asked for.
type Record = Iterable[str]

# Long enough to show how a book is laid out, and short enough to follow a change of layout.
BLOCK_LENGTH = 32_000

# Where to cut, best first: a paragraph's end, a line's, a sentence's, a word's.
_CUTS = [
    re.compile(pattern)
    for pattern in (
        r"""[。！？”」.!?"'][^\S\n]{0,9}\n(?=\s)""",
        r"[。！？”」.]\n",
        r"\n",
        r"[。！？][”’」』]*|\. ",
        r"\s",
    )
]


class Entry(list[str]):
    """A record from a table or from JSON, with the other texts of its row or object by name."""

    def __init__(self, text: str, fields: dict[str, str]) -> None:
        super().__init__([text])
        self.fields = fields


def lines_in(record: Record) -> Iterator[str]:
    """With their line ends. The last has none, and may be empty."""
    unfinished: list[str] = []
    for piece in record:
        *ended, rest = piece.split("\n")
        for line in ended:
            yield "".join([*unfinished, line, "\n"])
            unfinished.clear()
        unfinished.append(rest)
    yield "".join(unfinished)


def into_blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the same text, cut inside a line only where a line is longer than a block."""
    held: list[str] = []
    length = 0
    for piece in pieces:
        held.append(piece)
        length += len(piece)
        if length >= 3 * BLOCK_LENGTH:
            text, start = "".join(held), 0
            while len(text) - start >= 3 * BLOCK_LENGTH:
                cut = _find_cut(text, start + BLOCK_LENGTH)
                yield text[start:cut]
                start = cut
            held, length = [text[start:]], len(text) - start
    if length:
        yield "".join(held)


def batches[T](items: Iterable[T], length: int, measure: Callable[[T], int]) -> Iterator[list[T]]:
    """Group items until their measures add up to `length`."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += measure(item)
        if total >= length:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _find_cut(text: str, start: int) -> int:
    found = (cut.search(text, start, start + BLOCK_LENGTH) for cut in _CUTS)
    return next((match.end() for match in found if match), start)
