"""How samples compare with real text, and what int8 costs."""

import argparse
import math
import re
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np

import shuoshu
from shuoshu.model import Model
from shuoshu.writing.decoder import Feed

SAMPLES, LENGTH = 20, 1000
SCORED_TOKENS = 3000


def _share(pattern: str) -> Callable[[str], float]:
    return lambda text: 100 * len(re.findall(pattern, text)) / len(text)


def _distinct(length: int) -> Callable[[str], float]:
    def measure(text: str) -> float:
        runs = [text[start : start + length] for start in range(len(text) - length + 1)]
        return 100 * len(set(runs)) / len(runs)

    return measure


MEASURES: dict[str, Callable[[str], float]] = {
    "Distinct pairs, %": _distinct(2),
    "Distinct runs of 4, %": _distinct(4),
    "Distinct runs of 10, %": _distinct(10),
    "Doubled characters, %": _share(r"(\w)\1"),
    "Commas and stops, %": _share("[，。]"),
    "Speeches opened, %": _share("“"),
    "Quotes out of turn, per sample": lambda text: len(re.findall("“[^”]*(?=“)|”[^“]*(?=”)", text)),
    "Samples that stutter or loop, %": lambda text: (
        100 * bool(re.search(r"(\w)\1{3}|(.{10,})\2\2", text))
    ),
}


def compare(columns: dict[str, list[str]]) -> None:
    print("| |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for name, measure in MEASURES.items():
        means = (statistics.mean(map(measure, texts)) for texts in columns.values())
        print("|", name, "|", " | ".join(f"{mean:.1f}" for mean in means), "|")


def bits_per_char(model: Model, text: str) -> float:
    """Through the decoder that writes, a token at a time."""
    ids, decoder, nats = model.tokenizer.encode(text)[:SCORED_TOKENS], model.decoder(1), 0.0
    for place, token in enumerate(ids[:-1]):
        [logits] = decoder.feed([Feed(0, place % decoder.context, [token])]).astype(float)
        nats += np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[ids[place + 1]]
    return nats / math.log(2) / len(model.tokenizer.decode(ids[1:]))


def main(model_path: str, text: str) -> None:
    model = shuoshu.load(model_path)
    starts = range(0, len(text) - LENGTH, len(text) // SAMPLES)
    prompts = [text[start : start + 30] for start in starts]
    choices = {
        "Default": shuoshu.Writing(length=LENGTH, seed=0),
        "`--repetition_penalty 1`": shuoshu.Writing(length=LENGTH, seed=0, repetition_penalty=1),
    }
    written = {name: shuoshu.write(model, prompts, settings) for name, settings in choices.items()}
    compare({"Real text": [text[start : start + LENGTH] for start in starts]} | written)
    exact = bits_per_char(shuoshu.load(model_path, exact=True), text)
    print(
        f"\nint8 adds {bits_per_char(model, text) - exact:.4f} to {exact:.3f} bits per character."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path", help="A model.")
    parser.add_argument("text", type=Path, help="UTF-8 text that it has not learned.")
    arguments = parser.parse_args()
    main(arguments.model_path, arguments.text.read_text(encoding="utf-8"))
