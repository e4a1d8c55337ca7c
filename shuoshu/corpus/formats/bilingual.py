"""Rows that hold an English sentence and a Chinese one. A record is the two, with a tab between."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from shuoshu.corpus.blocks import Record
from shuoshu.corpus.files import File
from shuoshu.corpus.formats import format_of
from shuoshu.corpus.formats.columns import find_column
from shuoshu.corpus.formats.json_values import read_values
from shuoshu.corpus.formats.tables import HEADER_ROWS, SAMPLE_LINES, read_lines, read_rows
from shuoshu.corpus.ledger import Ledger
from shuoshu.errors import InputError
from shuoshu.settings import Reading

HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")

_ENGLISH = ("en", "eng", "english", "英文", "英语", "英語")
_CHINESE = ("zh", "cn", "cmn", "zho", "chinese", "mandarin", "中文", "汉语", "漢語")
_SOURCE, _TARGET = ("source", "src", "input", "原文"), ("target", "tgt", "output", "译文", "譯文")
# Numbers, dates, language codes and Tatoeba's credits.
_NO_SENTENCE = re.compile(r"[\W\d]*|eng|cmn|CC[- ]?(BY|0).*")
_OPEN_CELL = re.compile(r'(^|\t)"([^"\t]|"")*+\Z')  # It goes on in the next line.
MAX_ROW_LENGTH = 10_000


def read_bilingual(file: File, settings: Reading, ledger: Ledger) -> Iterator[Record]:
    rows = _rows(file, settings, ledger)
    first = list(islice(rows, SAMPLE_LINES))
    places = None
    for index, cells in enumerate(first[:HEADER_ROWS]):
        if places := _named_places(cells):
            first = first[index + 1 :]
            break
    # A row with more sentences than most has a delimiter inside one, and could be cut anywhere.
    widths = Counter(len(cells if places else _sentences(cells)) for cells in first)
    width = max(widths, key=widths.__getitem__, default=0)
    for row in chain(first, rows):
        cells = row if places else _sentences(row)
        chosen = [cells[place] for place in places if place < len(cells)] if places else cells
        chinese = [cell for cell in chosen if HAN.search(cell)]
        english = [cell for cell in chosen if not HAN.search(cell) and re.search("[A-Za-z]", cell)]
        if chinese and english and len(cells) <= max(2, width) and "\ufffd" not in "".join(chosen):
            yield ["\t".join(" ".join(side[0].split()) for side in (english, chinese))]
        else:
            ledger.remove("malformed", " | ".join(row).replace("\n", " ").strip() or "(no text)")


def _sentences(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not _NO_SENTENCE.fullmatch(cell.strip())]


def _named_places(names: list[str]) -> list[int] | None:
    for languages in ((_ENGLISH, _CHINESE), (_SOURCE, _TARGET)):
        places = [
            p for choices in languages if (p := find_column(names, None, choices)) is not None
        ]
        if len(places) == 2:
            return places
    return None


def _rows(file: File, settings: Reading, ledger: Ledger) -> Iterator[list[str]]:
    kind = format_of(file)
    if kind in (".json", ".jsonl", ".ndjson"):
        return map(_cells_of, read_values(file, settings, ledger))
    if kind not in (".txt", ".tsv", ".csv"):
        raise InputError(f"{file.name} is not a table of pairs. Give TSV, CSV or JSON Lines.")
    lines = read_lines(file, settings, ledger)
    sample = list(islice(lines, SAMPLE_LINES))
    if 2 * sum("\t" in line for line in sample) >= sum(map(bool, map(str.strip, sample))):
        return _tabbed(chain(sample, lines))
    return read_rows(file, chain(sample, lines))


def _tabbed(lines: Iterator[str]) -> Iterator[list[str]]:
    """A spreadsheet quotes such a cell, but in Tatoeba's files a quotation mark is just text."""
    for line in filter(str.strip, lines):
        while len(line) < MAX_ROW_LENGTH and _OPEN_CELL.search(line) and (more := next(lines, "")):
            line += more
        try:
            yield next(csv.reader([line], delimiter="\t", strict=True))
        except csv.Error:
            yield line.rstrip("\n").split("\t")


def _cells_of(fields: dict[str, str]) -> list[str]:
    texts, places = [*fields.values()], _named_places([*fields])
    return [texts[place] for place in places] if places else texts
