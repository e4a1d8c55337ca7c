"""The four forms, and the heading that asks the model for one."""

import re
from dataclasses import dataclass

from shuoshu.corpus.formats.bilingual import HAN
from shuoshu.settings.forms import FORM_NAMES

MAX_TITLE_LENGTH = 8
# What may stand between lines, as people type them.
BREAKS = re.compile(r"[，。！？；、,.!;\s]+")
_SERIES = re.compile(r"[一二三四五六七八九十百○]+首|\s+其[一二三四五六七八九十百○]+$|[（(].*")


@dataclass(frozen=True, slots=True)
class Form:
    name: str
    lines: int
    width: int

    @property
    def chinese(self) -> str:
        return FORM_NAMES[self.name][0]


FORMS = {
    form.name: form
    for form in (Form("wujue", 4, 5), Form("qijue", 4, 7), Form("wulv", 8, 5), Form("qilv", 8, 7))
}
_BY_SHAPE = {(form.width,) * form.lines: form for form in FORMS.values()}


def lines_of(body: str) -> list[str]:
    return [*filter(None, BREAKS.split(body))]


def form_of(body: str) -> Form | None:
    return _BY_SHAPE.get(tuple(map(len, lines_of(body))))


def punctuate(lines: list[str]) -> str:
    return "".join(line + "，。"[number % 2] for number, line in enumerate(lines))


def heading(form: Form, title: str) -> str:
    """A long title ends with its subject, and its place in a series says nothing."""
    return form.chinese + "".join(HAN.findall(_SERIES.sub("", title)))[-MAX_TITLE_LENGTH:]
