"""From what the user names to records: addresses, folders and zips become files, and are read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from shuoshu.corpus.blocks import Record
from shuoshu.corpus.files import File, open_archive
from shuoshu.corpus.formats import FORMATS, READERS, Reader, format_of, read_any
from shuoshu.corpus.ledger import Ledger, describe_skipped
from shuoshu.corpus.ordering import reading_order
from shuoshu.errors import InputError
from shuoshu.events import Note, Report
from shuoshu.settings import Reading

type Input = str | os.PathLike[str]

# Hidden files, Word's lock files, and what macOS and Windows leave behind.
_CLUTTER = re.compile(r"(^|/)(\.|~\$|__MACOSX|\$RECYCLE\.BIN)")
# Only runs and prepared folders hold these, and they are not text to learn.
_OUR_FILES = {"run.json", "last_run.json", "tokenizer_config.json"}


@dataclass(frozen=True, slots=True)
class Books:
    """Files on disk in reading order, named after the first input."""

    name: str
    paths: Sequence[Path]


def find_books(inputs: Sequence[Input], report: Report) -> Books:
    """Download addresses and look into folders. The inputs keep the order they were given in."""
    named = [_locate(name, report) for name in inputs]
    skipped: list[str] = []
    paths = [path for top in named for path in (_walk(top, skipped) if top.is_dir() else [top])]
    if skipped:
        report(Note(describe_skipped(skipped)))
    return Books(named[0].resolve().name if named[0].is_dir() else named[0].stem, paths)


def read_records(
    paths: Iterable[Path], settings: Reading, ledger: Ledger, read: Reader = read_any
) -> Iterator[Record]:
    for path in paths:
        yield from _read(File.on_disk(path), settings, ledger, read)


def _locate(name: Input, report: Report) -> Path:
    if isinstance(name, str) and re.match(r"(?i)https?://", name):
        from shuoshu.corpus.download import download

        return download(name, report)
    if not os.fspath(name):  # An unset shell variable would otherwise mean the current folder.
        raise InputError("An input's name is empty. Name a file or a folder.")
    return Path(name)


def _walk(top: Path, skipped: list[str]) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    sizes = {}
    for folder, folders, files in top.walk(on_error=fail):
        if _OUR_FILES.intersection(files) or (folder != top and _CLUTTER.match(folder.name)):
            skipped.append(str(folder))
            folders.clear()
            continue
        for path in (folder / name for name in files):
            sizes[path.relative_to(top).as_posix()] = path.stat().st_size if path.is_file() else 0
    return [top / name for name in _choose(str(top), sizes, skipped)]


def _choose(holder: str, sizes: dict[str, int], skipped: list[str]) -> list[str]:
    """The names of the books among a folder's or a zip's files, in reading order."""
    chosen: list[str] = []
    for name in sorted(sorted(sizes), key=reading_order):
        path = PurePosixPath(name)
        is_book = sizes[name] and path.suffix.lower() in FORMATS and not _CLUTTER.search(str(path))
        (chosen if is_book else skipped).append(name)
    if not chosen:
        raise InputError(f"{holder} holds no books. Their names end in {', '.join(FORMATS)}.")
    return chosen


def _read(file: File, settings: Reading, ledger: Ledger, read: Reader) -> Iterator[Record]:
    if not file.size:
        raise InputError(f"{file.name} is empty. Name a file that holds text.")
    if format_of(file) in READERS:
        ledger.files += 1
        yield from read(file, settings, ledger)
        return
    with open_archive(file) as members:
        sizes = {name: member.size for name, member in members.items()}
        for name in _choose(file.name, sizes, ledger.skipped):
            yield from _read(members[name], settings, ledger, read)
