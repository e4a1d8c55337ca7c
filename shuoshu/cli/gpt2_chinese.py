"""GPT2-Chinese's flags that are not settings of ours. docs/gpt2-chinese.md has the whole list."""

import re
from argparse import SUPPRESS, Namespace
from pathlib import Path

from shuoshu.cli.flags import Parser
from shuoshu.errors import SettingsError

_WORDS = "the vocabulary decides whether words are tokens"
_SUBWORDS = "shuoshu learns its own subwords, and a pretrained model brings its own"
# Why each is not needed. A name that ends in = takes a value.
UNNECESSARY = {
    "train": {
        "fp16_opt_level=": "torch chooses each operation's precision",
        "segment": _WORDS,
        "bpe_token": _SUBWORDS,
        "encoder_json=": _SUBWORDS,
        "vocab_bpe=": _SUBWORDS,
    },
    "generate": {
        "batch_size=": "--nsamples alone says how many samples are written",
        "model_config=": "the model's folder holds its config",
        "no_wordpiece": "the model's vocabulary decides how text is cut",
        "segment": _WORDS,
        "fast_pattern": "writing always uses the cache",
    },
}
_THEIR_VOCABULARIES = re.compile(r"(\./)?cache/vocab(_(small|all|guwen|seg))?\.txt")


def add_flags(parser: Parser, command: str) -> None:
    for name in UNNECESSARY[command]:
        action = "store" if name.endswith("=") else "store_true"
        parser.add_argument(f"--{name.rstrip('=')}", action=action, help=SUPPRESS)
    if command == "train":
        parser.add_argument("--raw_data_path", metavar="TEXT", help="The same as INPUT.")
        parser.add_argument(
            "--raw", action="store_true", help="Learn data/train.json even if there are shards."
        )


def translate(arguments: Namespace, command: str) -> list[str]:
    """Rewrite the arguments as ours, and return a note on each that is left out."""
    notes = [
        f"--{name.rstrip('=')} is not needed: {reason}."
        for name, reason in UNNECESSARY[command].items()
        if getattr(arguments, name.rstrip("="))
    ]
    named = arguments.tokenizer_path
    if named and _THEIR_VOCABULARIES.fullmatch(named) and not Path(named).exists():
        notes.append(f"{named} is GPT2-Chinese's and is not here, so --tokenizer_path is not used.")
        arguments.tokenizer_path = None
    if command == "train":
        _choose_inputs(arguments)
    return notes


def _choose_inputs(arguments: Namespace) -> None:
    from shuoshu.dataset.numbered import find_numbered
    from shuoshu.dataset.sources import PREPARED, TRAIN_JSON
    from shuoshu.model_folder import USUAL_VOCABULARY

    raw = arguments.raw_data_path
    if arguments.inputs:
        if raw:
            raise SettingsError("Name the book once: as INPUT or as --raw_data_path.")
        return
    folder = Path(arguments.tokenized_data_path or PREPARED)
    if not arguments.raw and find_numbered(folder):
        if USUAL_VOCABULARY.is_file() and not (
            arguments.tokenizer_path or arguments.pretrained_model
        ):
            arguments.tokenizer_path = str(USUAL_VOCABULARY)
    elif arguments.raw or (raw and (Path(raw).exists() or not folder.exists())):
        arguments.inputs = [raw or TRAIN_JSON]
