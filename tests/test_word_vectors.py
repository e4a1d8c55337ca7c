import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from torch.nn.functional import cosine_similarity
from training import notes_of, train

import shuoshu
from shuoshu.errors import InputError
from shuoshu.training.word_vectors import read_word_vectors
from tokenizations.unigram import Unigram

TOKENIZER = Unigram.from_counts({"悟空": 3, " the": 2, "好": 1})
BODY = (
    "别的 9 9 9 \n悟空 1 2 3 \nthe end 7 7 7\nthe -1e-1 0 .5\n\u3000 8 8 8\n悟空 6 6 6\n".encode()
)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vectors", data)
    return buffer.getvalue()


def read(data):
    Path("vectors").write_bytes(data)
    return read_word_vectors(Path("vectors"), TOKENIZER)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("header", [b"", b"6 3\n", b"\xef\xbb\xbf6 3\r\n"])
def test_only_the_vocabularys_rows_are_read(pack, header):
    vectors = read(pack(header + BODY))

    assert [TOKENIZER.tokens[id_] for id_ in vectors.ids] == ["悟空", " the"]
    np.testing.assert_allclose(vectors.rows, [[1, 2, 3], [-0.1, 0, 0.5]])


@pytest.mark.parametrize(
    "data",
    [
        b"",
        "悟空 1 2 3".encode("gbk"),
        "2 3\n悟空 1 2".encode(),
        "悟空 1 nan 3".encode(),
        "1 3\n悟空 ".encode() + np.ones(3, "f4").tobytes(),
        gzip.compress(BODY)[:-9],
        b"x" * 200_000,
    ],
    ids=range(7),
)
def test_other_files_are_refused(data):
    with pytest.raises(InputError, match="--word_vectors"):
        read(data)


def test_memory_does_not_grow_with_the_file():
    Path("vectors").write_bytes(
        (b"other" + b" 0.123456" * 300 + b"\n") * 5000 + b"the" + b" 1" * 300
    )

    tracemalloc.start()
    vectors = read_word_vectors(Path("vectors"), TOKENIZER)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert vectors.rows.shape == (1, 300)
    assert peak < 1_000_000


@pytest.mark.parametrize("width", [20, 300])
@pytest.mark.usefixtures("short_passages")
def test_words_with_like_vectors_start_out_alike(book, tale, width):
    characters = [*dict.fromkeys(c for c in tale[:600] if c.strip() and tale[:2000].count(c) > 3)]
    rows = np.random.default_rng(0).normal(size=(len(characters), width))
    rows[1::2] = rows[:-1:2]
    lines = (" ".join([c, *map(str, row)]) for c, row in zip(characters, rows, strict=True))
    Path("vectors").write_text("\n".join(lines), encoding="utf-8")

    model = shuoshu.load(train(book, events := [], word_vectors="vectors", lr=1e-6).model_path)

    table = model.network.lm_head.weight[model.tokenizer.encode("".join(characters)), :-1]
    assert cosine_similarity(table[1::2], table[:-1:2]).mean() > 0.5
    assert cosine_similarity(table[2:], table[:-2]).mean() < 0.2
    assert f"cover {len(characters)} of" in notes_of(events)
