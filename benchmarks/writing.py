"""Tokens a second when writing, beside llama.cpp and transformers on the same weights."""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import shuoshu
from shuoshu.model import Model
from shuoshu.model_folder.config import read_model_config
from shuoshu.model_folder.network import quiet_transformers
from shuoshu.training.initialisation import new_network
from tokenizations.unigram import FIRST_PIECE, Unigram

TOKENS, ROUNDS = 200, 5
LARGE_VOCABULARY = 21_128


def save_large(folder: Path) -> Path:
    """Random weights multiply as fast as trained ones, and are the worst case for sampling."""
    torch.manual_seed(0)
    characters = (chr(0x4E00 + number) for number in range(LARGE_VOCABULARY - FIRST_PIECE))
    tokenizer = Unigram.from_counts(dict.fromkeys(characters, 1))
    with quiet_transformers():
        new_network(read_model_config("base"), tokenizer).save_pretrained(folder)
    tokenizer.save(folder)
    return folder


def rate(write: Callable[[], int]) -> float:
    began = time.perf_counter()
    return write() / (time.perf_counter() - began)


def ours(model: Model, tokens: int = TOKENS, samples: int = 1) -> int:
    settings = shuoshu.Writing(length=10**8, max_tokens=tokens, nsamples=samples)
    return sum(s.tokens for s, _ in shuoshu.samples(model, "话说", settings) if s.done)


def stock(model: Model, tokens: int = 50) -> int:
    ids = torch.tensor([model.tokenizer.encode("话说")])
    with quiet_transformers():
        model.network.generate(ids, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True)
    return tokens


def quantise(model: Model, programs: Path, folder: Path) -> Path:
    whole, quantised = folder / "f32.gguf", folder / "q8.gguf"
    shuoshu.export(model.path, whole)
    command: list[Path | str] = [programs / "llama-quantize", whole, quantised, "Q8_0"]
    subprocess.run(command, check=True, capture_output=True)
    return quantised


def llama(file: Path, programs: Path) -> float:
    """llama-bench, which does no sampling, at its best number of threads."""
    threads = ",".join(map(str, range(1, (os.process_cpu_count() or 1) + 1)))
    flags = ["-m", str(file), "-p", "0", "-n", str(TOKENS), "-t", threads, "-r", "1", "-o", "json"]
    done = subprocess.run([programs / "llama-bench", *flags], check=True, capture_output=True)
    return max(float(run["avg_ts"]) for run in json.loads(done.stdout))


def compare(path: Path, programs: Path, folder: Path) -> None:
    model = shuoshu.load(path, shuoshu.Computing(device="cpu"))
    config, file = model.config, quantise(model, programs, folder)
    engines: dict[str, Callable[[], float]] = {
        "shuoshu": lambda: rate(lambda: ours(model)),
        "llama.cpp, Q8_0": lambda: llama(file, programs),
        "shuoshu, two contexts long": lambda: rate(lambda: ours(model, 2 * config["n_positions"])),
        "shuoshu, eight samples in all": lambda: rate(lambda: ours(model, samples=8)),
        "transformers' `generate`": lambda: rate(lambda: stock(model)),
    }
    ours(model)
    stock(model, 1)
    # They take turns, so that a machine whose speed drifts treats them alike.
    rounds = [[measure() for measure in engines.values()] for _ in range(ROUNDS)]
    for name, rates in zip(engines, zip(*rounds, strict=True), strict=True):
        shape = f"{config['n_layer']} x {config['n_embd']}"
        print(f"| {shape} | {name} | {statistics.median(rates):,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path", type=Path, help="A trained model; a 12 x 768 one is added.")
    parser.add_argument("llama", type=Path, help="The folder of llama.cpp's programs.")
    arguments = parser.parse_args()
    print("| Shape | Engine | Tokens a second |\n|---|---|---|")
    with TemporaryDirectory() as scratch:
        for path in (arguments.model_path, save_large(Path(scratch, "large"))):
            compare(path, arguments.llama, Path(scratch))
