import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from transformers import GPT2Config, GPT2LMHeadModel

import shuoshu
from shuoshu.writing.cpu import decoder as cpu
from shuoshu.writing.cpu.weights import ACTIVATIONS
from shuoshu.writing.decoder import Feed
from shuoshu.writing.torch_decoder import TorchDecoder
from tokenizations.unigram import Unigram

TOKENIZER = Unigram.from_counts(dict.fromkeys("天地玄黄宇宙洪荒", 1))
CONFIGS = [
    *({"activation_function": name} for name in [*ACTIVATIONS, "mish"]),
    {"n_embd": 15, "n_head": 3, "n_inner": 7, "n_positions": 131},
    {"n_embd": 160, "n_head": 2, "n_layer": 1},
    {"n_embd": 4, "n_head": 4, "n_layer": 3, "layer_norm_epsilon": 0.1},
    {"tie_word_embeddings": False, "reorder_and_upcast_attn": True},
    {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True},
]


def make(options):
    """A saved network, with no weight left at zero or one, and its logits for a random text."""
    torch.manual_seed(0)
    shape = {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 100} | options
    network = GPT2LMHeadModel(GPT2Config(**shape, vocab_size=len(TOKENIZER))).eval()
    for weight in network.parameters():
        weight.data += 0.15 * torch.randn_like(weight)
    network.save_pretrained("random")
    TOKENIZER.save(Path("random"))
    ids = torch.randint(len(TOKENIZER), (network.config.n_positions,))
    return network, ids.tolist(), network(ids[None]).logits[0].detach().numpy()


@pytest.mark.parametrize("options", CONFIGS, ids=str)
@pytest.mark.parametrize("kind", ["float32", "int8", "torch"])
def test_each_decoder_gives_the_logits_of_transformers(options, kind):
    network, ids, expected = make(options)
    model = shuoshu.load("random", exact=kind == "float32")
    decoder = TorchDecoder(network, 3) if kind == "torch" else model.decoder(3)

    got = [*decoder.feed([Feed(2, 0, ids[:70]), Feed(0, 0, ids[:1])])]
    decoder.copy([2], [1], 66)
    got += [*decoder.feed([Feed(1, 66, ids[66:69]), Feed(0, 1, ids[1:4])])]
    got += [decoder.feed([Feed(2, place, [ids[place]])])[0] for place in range(70, len(ids))]

    wanted = expected[[69, 0, 68, 3, *range(70, len(ids))]]
    error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    assert error < (0.04 if kind == "int8" else 1e-5)


def test_threads_and_company_change_no_bit(monkeypatch):
    _, ids, _ = make({})
    model = shuoshu.load("random")
    alone = [model.decoder(1).feed([Feed(0, 0, ids[:length])])[0] for length in range(1, 91, 10)]
    monkeypatch.setattr(cpu, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(cpu, "MAX_THREADS", 4)

    for _ in range(20):
        feeds = [Feed(slot, 0, ids[: 10 * slot + 1]) for slot in range(9)]
        np.testing.assert_array_equal(model.decoder(9).feed(feeds), alone)


@pytest.mark.parametrize("feed", [(1, 0, [1]), (0, 99, [1, 1]), (0, 0, [999]), (0, 0, [-1])])
def test_compiled_code_is_never_sent_out_of_bounds(feed):
    make({})

    with pytest.raises(IndexError):
        shuoshu.load("random").decoder(1).feed([Feed(*feed)])


def test_int8_costs_under_a_hundredth_of_a_bit(model, tale):
    text, context = tale[-1500:], model.config["n_positions"]
    ids = model.tokenizer.encode(text)

    def bits(decoder):
        logits = [decoder.feed([Feed(0, n % context, [t])])[0] for n, t in enumerate(ids[:-1])]
        nats = torch.nn.functional.cross_entropy(
            torch.tensor(np.array(logits)), torch.tensor(ids[1:])
        )
        return nats.item() * len(ids) / math.log(2) / len(text)

    assert bits(model.decoder(1)) == pytest.approx(bits(TorchDecoder(model.network, 1)), abs=0.01)


def test_writing_imports_no_torch_and_works_without_wide_vectors(python, model, tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    flags = ("--model_path", model.path, "--length", 20, "--temperature", 0)

    result = python(
        "-X", "importtime", ROOT / "generate.py", "话说", *flags, env=os.environ | plain
    )

    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numba" in imported
    assert imported.isdisjoint({"torch", "transformers"})
    [text] = shuoshu.write(model, "话说", shuoshu.Writing(length=20, temperature=0))
    assert result.stdout == f"话说{text}\n"
