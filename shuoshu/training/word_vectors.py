"""Reading word2vec's text format: an optional header, then a word and its numbers on each line."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shuoshu.errors import InputError
from tokenizations.tokenizer import Tokenizer

MAX_WIDTH = 4096
MAX_LINE_BYTES = 32 * MAX_WIDTH
# Numbers as text shrink to about a third.
MAX_EXPANSION, ALWAYS_ALLOWED_BYTES = 100, 64_000_000

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


@dataclass(frozen=True, slots=True)
class WordVectors:
    ids: list[int]
    rows: NDArray[np.float32]


def read_word_vectors(path: Path, tokenizer: Tokenizer) -> WordVectors:
    """The vectors of the vocabulary's words. Nothing else in the file is kept, or parsed."""
    wanted: dict[bytes, list[int]] = {}
    for id_, spelling in enumerate(tokenizer.spellings):
        wanted.setdefault(spelling.strip(), []).append(id_)  # English words hold their space.
    wanted.pop(b"", None)
    found: dict[int, NDArray[np.float32]] = {}
    width = 0
    for number, line in enumerate(_lines(path), 1):
        if number == 1 and len(header := line.split()) == 2 and all(map(bytes.isdigit, header)):
            width = int(header[1])
        elif (word := line.split(maxsplit=1)) and (not width or word[0] in wanted):
            values = line.split()[1:]
            width = width or len(values)
            if len(values) <= width:  # A longer line is for a phrase that starts with the word.
                row = _parse(values, width, path, number)
                found |= dict.fromkeys(wanted.pop(word[0], []), row)
    if not found:
        raise _refusal(path, "has none of the book's words")
    return WordVectors([*found], np.stack([*found.values()]))


def _parse(values: list[bytes], width: int, path: Path, number: int) -> NDArray[np.float32]:
    try:
        row = np.array([*map(float, values)])
    except ValueError:
        row = np.array([])
    if not 1 < len(row) == width <= MAX_WIDTH or not (abs(row) < 1e9).all():
        raise _refusal(path, f"does not have a word and its numbers on line {number:,}")
    return row.astype(np.float32)


def _lines(path: Path) -> Iterator[bytes]:
    allowance = max(MAX_EXPANSION * path.stat().st_size, ALWAYS_ALLOWED_BYTES)
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            opening = file.peek(8)
            if opening.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                largest = max(archive.infolist(), key=lambda member: member.file_size)
                file = stack.enter_context(archive.open(largest))
            for magic, opener in _OPENERS.items():
                if opening.startswith(magic):
                    file = stack.enter_context(opener(file))
            for line in iter(partial(file.readline, MAX_LINE_BYTES), b""):
                allowance -= len(line)
                if len(line) == MAX_LINE_BYTES or allowance < 0:
                    raise _refusal(
                        path,
                        f"is over the limit of {MAX_LINE_BYTES:,} bytes a line, or expands over"
                        f" {MAX_EXPANSION} times",
                    )
                yield line.removeprefix(codecs.BOM_UTF8)
    except (OSError, EOFError, RuntimeError, zipfile.error, zlib.error, lzma.LZMAError) as cause:
        raise _refusal(path, f"is damaged ({cause})") from None


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"--word_vectors {path} {reason}. Give word2vec's text format, in UTF-8.")
