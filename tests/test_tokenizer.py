import warnings
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tokenizations import segmentation, vocabulary
from tokenizations.bulk import BulkEncoder
from tokenizations.unigram import FIRST_BYTE, FIRST_PIECE, Unigram
from tokenizations.vocabulary import choose_pieces

TRAPS = ["[CLS]", "[UNK]", "<0x41>", "<", "[", "\n", "\r\n", " ", "\u2028", "阿菱", "道：“", "𠮷"]
TRAPS += ["▁", "\0", "<scene>", " the", "先生"]
awkward_text = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4)).map("".join)


@pytest.fixture(scope="module")
def stock(trained):
    return AutoTokenizer.from_pretrained(trained.model_path)


@given(text=awkward_text)
@example(text="[MASK]<0xE5> . don't")
def test_any_text_round_trips_with_the_same_ids_as_stock_transformers(model, stock, text):
    ids = model.tokenizer.encode(text)

    assert model.tokenizer.decode(ids) == text
    assert all(token >= FIRST_BYTE for token in ids)
    assert stock(text)["input_ids"] == ids
    assert stock.decode(ids) == text


@pytest.fixture(scope="module")
def encoders(tale):
    counts = choose_pieces([tale, " the <a [b ▁▁" * 9], len(tale), names=["<a", "[b", "▁▁"])
    tokenizer = Unigram.from_counts(counts, ["<scene>"])
    return tokenizer, BulkEncoder(tokenizer)


@given(texts=st.lists(awkward_text.filter(bool), max_size=3))
def test_bulk_encoding_gives_the_same_ids(encoders, texts):
    tokenizer, bulk = encoders

    assert [ids.tolist() for ids in bulk.encode_all(texts)] == [*map(tokenizer.encode, texts)]


def test_bulk_encoding_does_not_drift_in_a_long_document(encoders, tale):
    tokenizer, bulk = encoders

    assert bulk.encode_all([tale * 15])[0].tolist() == tokenizer.encode(tale) * 15


def test_english_words_are_those_seen_often_enough_in_order_of_frequency():
    text = " b a the cat the a zebra the cat b a the cat the zebra b"

    pieces = choose_pieces([text], len(text), method="word", min_count=3)

    assert [piece for piece in pieces if len(piece) > 1] == [" the", " b", " a", " cat"]


def test_words_are_cut_as_stock_jieba_cuts_them(tale, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import jieba
    stock = jieba.Tokenizer()
    stock.tmp_dir = tmp_path

    counted = segmentation.count_words([tale])

    expected = Counter(word for word in stock.cut(tale) if len(word) > 1 and word.isalnum())
    assert {word: count for word, count in counted.items() if word.isalnum()} == expected


def test_a_hand_worked_case():
    tokenizer = Unigram.from_counts({"悟空": 5, "孙": 2, "悟": 1, "空": 1})

    names = [tokenizer.tokens[token] for token in tokenizer.encode("孙悟空空é")]

    assert names == ["孙", "悟空", "空", "<0xC3>", "<0xA9>"]


def test_vocab_txt_has_one_line_for_each_id():
    tokenizer = Unigram.from_counts({"\n": 3, "\u2028": 2, "好": 1})
    tokenizer.save(Path())

    lines = Path("vocab.txt").read_text(encoding="utf-8").splitlines()

    assert lines[:5] == ["[PAD]", "[UNK]", "[MASK]", "[CLS]", "[SEP]"]
    assert lines[FIRST_PIECE:] == ["\\n", "\\u2028", "好"]


def test_workers_count_as_one_process_does_and_keep_added_names(tale, monkeypatch):
    lines, names = tale.splitlines(), ["阿菱道"]
    alone = segmentation.count_words(lines, names)
    monkeypatch.setattr(segmentation, "CHARACTERS_PER_WORKER", 1000)
    monkeypatch.setattr(segmentation.os, "process_cpu_count", lambda: 2)

    assert segmentation.count_words(lines, names) == alone
    assert alone["阿菱道"] > 10
    assert alone["：“"] == tale.count("：“")


def test_the_vocabulary_grows_with_the_text_unless_a_size_is_given(tale):
    short, whole = choose_pieces([tale[:3000]], 3000), choose_pieces([tale], len(tale))
    fixed = choose_pieces([tale], len(tale), names=["齐天大圣"], size=200)

    assert sum(len(piece) > 1 for piece in short) < sum(len(piece) > 1 for piece in whole)
    assert len(fixed) == 200
    assert "齐天大圣" in fixed
    assert list(whole.values()) == sorted(whole.values(), reverse=True)


def test_words_come_from_a_bounded_sample_of_the_whole_text(monkeypatch):
    seen = []
    monkeypatch.setattr(vocabulary, "SAMPLE_CHARACTERS", 10_000)
    monkeypatch.setattr(vocabulary, "count_words", lambda lines, _: seen.extend(lines) or Counter())

    choose_pieces(["甲" * 50_000, "乙" * 50_000], 100_000)

    assert len("".join(seen)) <= 12_000
    assert set("".join(seen)) == {"甲", "乙"}
