"""Project Gutenberg's header and licence."""

import re
from collections.abc import Iterator

from shuoshu.corpus.blocks import Record
from shuoshu.corpus.ledger import Ledger

# Neither the header nor the licence is longer than this, so a book that follows is safe.
REACH = 24_000

_MARKER = re.compile(
    r"""^[ \t]*(?:
        (?P<start>\*{3}\s?START\ OF\ TH\w+\ PROJECT\ GUTENBERG[^*]{0,300}\*{3}
                 |\*END.{0,9}SMALL\ PRINT.*)
        (?:\s{0,99}(?:Produced|E-?text\ prepared|Transcribed)\ (?:by|from)\ .*
           # Further lines of credit, unless the story follows with no blank line.
           (?:(?:\n[ -~]+){1,4}(?=\n\n))?)?
      | (?:\*{3}\s?)?END\ OF\ (?:TH\w+\ )?PROJECT\ GUTENBERG.*
    )""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_NAME = re.compile("Gutenberg|GUTENBERG")
_LICENCE_LINE = re.compile(r"(?:Gutenberg|GUTENBERG|new eBooks|FULL LICENSE).*")


def drop_gutenberg(blocks: Record, ledger: Ledger) -> Iterator[str]:
    held = ""
    for block in blocks:
        held += block
        # A header or a licence may go on in the next block.
        if not _NAME.search(held, max(0, len(held) - REACH)) or len(held) > 40 * REACH:
            yield _without_boilerplate(held, ledger)
            held = ""
    if held:
        yield _without_boilerplate(held, ledger)


def _without_boilerplate(text: str, ledger: Ledger) -> str:
    if not _NAME.search(text):
        return text
    markers = list(_MARKER.finditer(text))
    kept, done = [], 0
    for index, marker in enumerate(markers):
        start, end = marker.span()
        if end <= done:
            continue
        if marker["start"]:
            first = _NAME.search(text, max(done, start - REACH), end)
            start = text.rfind("\n", 0, first.start() if first else start) + 1
        else:
            later = (other.start() for other in markers[index + 1 :] if other["start"])
            limit = min(next(later, len(text)), start + REACH)
            end = max([end, *(line.end() for line in _LICENCE_LINE.finditer(text, end, limit))])
        kept.append(text[done:start])
        for line in text[max(done, start) : end].split("\n"):
            ledger.remove("Gutenberg", line)
        done = end
    return "".join([*kept, text[done:]])
