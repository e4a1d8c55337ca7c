from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shuoshu.corpus.chapters import MAX_CHAPTER_LENGTH, is_heading, split_chapters
from shuoshu.corpus.split import split_stretches


@pytest.mark.parametrize(
    "line",
    [
        *("第一回　渡口听书", "  正文 第001章 下山，入城", "第一○回", "第十章风起", "楔子"),
        *("卷三 秋水", "第二卷 第五章 夜渡", "Chapter 3", "CHAPTER IV. The Ferry", "XII"),
    ],
)
def test_headings(line):
    assert is_heading(line)


@pytest.mark.parametrize(
    "line", ["第二回合，他又输了。", "他翻到第三章 便睡了", "引子弹上膛", "诗曰："]
)
def test_sentences_that_are_not_headings(line):
    assert not is_heading(line)


def test_chapters_hold_every_line(tale):
    chapters = list(map("".join, split_chapters(tale.splitlines(keepends=True))))

    assert "".join(chapters) == tale
    assert [chapter[:3] for chapter in chapters[1:4]] == ["第一回", "第二回", "第三回"]
    assert len(chapters) == 13


def test_a_book_with_no_headings_is_taken_in_bounded_pieces():
    line = "没有回目的一段话。\n"

    lengths = [len("".join(chapter)) for chapter in split_chapters([line] * 50_000)]

    assert sum(lengths) == 50_000 * len(line)
    assert max(lengths) < MAX_CHAPTER_LENGTH + len(line)


@given(st.lists(st.text("甲乙丙。”\n", min_size=1, max_size=60), min_size=1), st.integers(1, 40))
def test_the_split_loses_nothing_and_leaves_most_for_training(documents, repeats):
    documents = ["开" * 200, *(document * repeats for document in documents)]
    length = sum(map(len, documents))

    parts = list(split_stretches(documents, length))

    assert [Counter(p.training + p.validation) for p in parts] == [*map(Counter, documents)]
    assert 0 < sum(len(part.validation) for part in parts) < length / 6


def test_validation_is_spread_through_the_book(tale):
    parts = split_stretches([tale] * 10, 10 * len(tale))

    with_validation = [index for index, part in enumerate(parts) if part.validation]

    assert with_validation[0] <= 1
    assert with_validation[-1] >= 8
    assert len(with_validation) >= 6
