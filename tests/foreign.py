"""Small checkpoints, laid out as other projects save theirs."""

import json
import string
from pathlib import Path

import tokenizers
import torch
from transformers import BertTokenizer, GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

SHAPE = {"n_layer": 1, "n_embd": 32, "n_head": 2, "n_positions": 48}
LACKING = "“”‘’…—菱"
PAD, UNK, CLS, SEP, MASK = 0, 100, 101, 102, 103


def bert_names(text):
    """BERT's layout, with a token that splitlines() would take for a line end."""
    head = ["[PAD]", *(f"[unused{n}]" for n in range(1, 100)), "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    letters = [*string.ascii_lowercase, *string.digits]
    english = [*letters, *(f"##{letter}" for letter in letters), "hello", "world", "##ing", "2024"]
    characters = sorted({c for c in text if not c.isascii() and c.strip()} - {*LACKING})
    return [
        *head,
        "<S>",
        "\u2028",
        ",",
        *english,
        *characters,
        *(f"##{c}" for c in characters[:99]),
    ]


def gpt2_chinese_names(text):
    names = bert_names(text)
    names[1:5] = "“”’‘"
    return names


def write_names(path, names):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(names) + "\n", encoding="utf-8", newline="\n")
    return path


def network(vocab_size, **options):
    torch.manual_seed(0)
    return GPT2LMHeadModel(GPT2Config(**SHAPE, vocab_size=vocab_size, **options)).eval()


def uer(folder, text):
    names = bert_names(text)
    model = network(len(names))  # Its config says that texts end with 50256.
    model.save_pretrained(folder)
    write_names(Path(folder, "vocab.txt"), names)
    return model, BertTokenizer({name: id_ for id_, name in enumerate(names)})


def gpt2_chinese(folder, text, prefix=""):
    """A pickle in torch's first format, a config with no model_type, and no vocabulary."""
    size = len(gpt2_chinese_names(text))
    model = network(size)
    weights = model.state_dict() | {"transformer.h.0.attn.bias": torch.ones(1, 1, 48, 48).tril()}
    Path(folder).mkdir(parents=True)
    renamed = {prefix + name: weight for name, weight in weights.items()}
    torch.save(renamed, Path(folder, "pytorch_model.bin"), _use_new_zipfile_serialization=False)
    config = SHAPE | {"n_ctx": 48, "vocab_size": size, "num_labels": 1, "torchscript": False}
    Path(folder, "config.json").write_text(json.dumps(config), encoding="utf-8")
    return model


def byte_pairs(folder, text):
    """As OpenAI's GPT-2, but in float16, with a padded table and tokens that split characters."""
    trainer = tokenizers.ByteLevelBPETokenizer()
    trainer.train_from_iterator([text], 700, special_tokens=["<|endoftext|>"], show_progress=False)
    model = network(704).half()
    model.save_pretrained(folder)
    trainer.save_model(str(folder))
    return model.float(), GPT2Tokenizer.from_pretrained(folder)
