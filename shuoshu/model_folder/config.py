"""The parts of a GPT-2 config that describe the network."""

import json
from pathlib import Path
from typing import Any

from shuoshu.corpus.decoding import read_text
from shuoshu.errors import SettingsError
from shuoshu.storage import BUNDLED

PRESETS = {
    "test": "model_config_test.json",
    "small": "model_config_small.json",
    "base": "model_config.json",
    "wide": "model_config_wide.json",
}
# Above GPT-2 XL's 1.5 billion.
MAX_PARAMETERS = 2_000_000_000

DEFAULT_SHAPE = {"n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024}
_OTHER_NAMES = {
    "n_ctx": "n_positions",  # GPT2-Chinese's name, which transformers ignores.
    "max_position_embeddings": "n_positions",
    "hidden_size": "n_embd",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
_SIZES = {
    "n_layer": range(1, 257),
    "n_embd": range(4, 16_385),
    "n_head": range(1, 257),
    "n_positions": range(2, 65_537),
    "n_inner": range(1, 65_537),
}
_FRACTIONS = ("resid_pdrop", "embd_pdrop", "attn_pdrop", "layer_norm_epsilon", "initializer_range")
_SWITCHES = (
    "scale_attn_weights",
    "scale_attn_by_inverse_layer_idx",
    "reorder_and_upcast_attn",
    "tie_word_embeddings",
)


def read_model_config(name: str) -> dict[str, Any]:
    """Read --model_config, which is a file or a preset."""
    try:
        return describe_network(json.loads(read_text(_find(name))))
    except (json.JSONDecodeError, RecursionError) as cause:
        raise _refusal(name, f"it is not valid JSON ({cause})") from None
    except ValueError as cause:
        raise _refusal(name, str(cause)) from None


def describe_network(stated: object) -> dict[str, Any]:
    """Check a config, or raise ValueError. Keys such as vocab_size, dtype and auto_map go."""
    if not isinstance(stated, dict) or stated.get("model_type", "gpt2") != "gpt2":
        raise ValueError("it is not a GPT-2 config")
    renamed = {ours: stated[other] for other, ours in _OTHER_NAMES.items() if other in stated}
    known = {*_SIZES, *_FRACTIONS, *_SWITCHES, "activation_function"}
    config = {k: v for k, v in (renamed | stated).items() if k in known and v is not None}
    if not config and "model_type" not in stated:
        raise ValueError("it is not a GPT-2 config")
    config = DEFAULT_SHAPE | config
    for key, value in config.items():
        if not _is_valid(key, value):
            raise ValueError(f"{key} cannot be {value!r}")
    if config["n_embd"] % config["n_head"]:
        raise ValueError("n_embd must be a multiple of n_head")
    if block_parameters(config) > MAX_PARAMETERS:
        raise ValueError(f"it has more than {MAX_PARAMETERS:,} parameters")
    return config


def block_parameters(config: dict[str, Any]) -> int:
    """The weights in the blocks' matrices, which leaves out the embeddings."""
    width = config["n_embd"]
    return int(config["n_layer"] * width * (4 * width + 2 * config.get("n_inner", 4 * width)))


def _find(name: str) -> Path:
    # config/model_config_small.json works outside a checkout too.
    for path in (Path(name), BUNDLED / name, BUNDLED / "config" / PRESETS.get(name, name)):
        if path.is_file():
            return path
    raise _refusal(name, "there is no such file")


def _is_valid(key: str, value: Any) -> bool:
    if key in _SIZES:
        return type(value) is int and value in _SIZES[key]
    if key in _FRACTIONS:
        return type(value) in (int, float) and 0 <= value < 1
    if key in _SWITCHES:
        return type(value) is bool
    if value in ("gelu", "gelu_new"):
        return True
    from transformers.activations import ACT2FN  # Slow, and few configs need it.

    return isinstance(value, str) and value in ACT2FN


def _refusal(name: str, reason: str) -> SettingsError:
    return SettingsError(
        f"--model_config {name} cannot be used: {reason}. The presets are {', '.join(PRESETS)}."
    )
