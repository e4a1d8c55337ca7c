"""Counting a text's words with jieba, on several cores."""

import json
import operator
import os
import re
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

# A worker takes as long to load jieba's dictionary as to cut this many characters.
CHARACTERS_PER_WORKER = 100_000
# Each holds its own copy of the dictionary, about 70 MB.
MAX_WORKERS = 4

# jieba cuts between marks, but ：“ and 。” are among a novel's commonest words.
_MARKS = re.compile(r"[^\w\s]{2,4}")


def count_words(lines: Sequence[str], names: Sequence[str] = ()) -> Counter[str]:
    """Count the words of two or more characters. jieba keeps each of `names` whole."""
    worth_starting = sum(map(len, lines)) // CHARACTERS_PER_WORKER
    workers = min(worth_starting, os.process_cpu_count() or 1, MAX_WORKERS)
    if workers < 2:
        return _count("\n".join(lines), names)
    shares = ("\n".join(lines[worker::workers]) for worker in range(workers))
    with ThreadPoolExecutor(workers) as pool:
        return sum(pool.map(_count_in_a_process, shares, repeat(names)), Counter())


def _count_in_a_process(text: str, names: Sequence[str]) -> Counter[str]:
    # multiprocessing would run the caller's script again in each worker, and once a subinterpreter
    # has existed, torch's autograd refuses to run. So this file is run as a plain program.
    request = json.dumps([text, names]).encode()
    reply = subprocess.run(
        [sys.executable, "-P", __file__], input=request, capture_output=True, check=True
    )
    return Counter(json.loads(reply.stdout))


def _count(text: str, names: Sequence[str]) -> Counter[str]:
    with warnings.catch_warnings(action="ignore"):  # jieba's source has invalid escapes.
        import jieba

    cutter = jieba.Tokenizer()
    # initialize() would log, leave a 9 MB cache, and spend a second on words that the text lacks.
    with cutter.get_dict_file() as file:
        entries = file.read().decode().split()
    known, counts = entries[::3], list(map(int, entries[1::3]))
    openings = {*text, *map(operator.add, text, text[1:], strict=False)}
    for word, count in zip(known, counts, strict=True):
        if word[:2] in openings:
            cutter.FREQ[word] = count
            for end in range(1, len(word)):
                cutter.FREQ.setdefault(word[:end], 0)  # jieba walks a word by its prefixes.
    cutter.total, cutter.initialized = sum(counts), True
    for name in names:
        cutter.add_word(name)
    words = Counter(word for word in cutter.cut(text) if len(word) > 1 and not word.isspace())
    words.update(_MARKS.findall(text))
    return words


if __name__ == "__main__":
    json.dump(_count(*json.load(sys.stdin)), sys.stdout)
