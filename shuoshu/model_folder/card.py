"""The README.md that goes with a model."""

import re
from typing import Any

from shuoshu.dataset.shards import Manifest
from shuoshu.model_folder import Facts

_CARD = """---
library_name: transformers
pipeline_tag: text-generation
tags: [gpt2, shuoshu]
---

# {name}

A GPT-2 that shuoshu {how}. It imitates its text, and may recite parts of it: check the text's
rights before you share this model.

| | |
|---|---|
| Task | {facts.task} |
| Data | {name}: {text.characters:,} characters in {text.documents:,} documents, {text.tokens:,} tokens |
| Size | {weights:,} weights: {config[n_layer]} layers x {config[n_embd]}, context {config[n_positions]:,}, vocabulary {text.vocab_size:,} |
| Training | {facts.steps:,} steps |
| Score | {facts.validation_bits_per_char:.3f} bits per character, on {text.validation_characters:,} characters set aside for validation |

shuoshu writes with it as `generate.py --model_path THIS_FOLDER`. {usage}
"""  # noqa: E501
_PROSE = """So does transformers, up to the end of the context:

```python
from transformers import pipeline

print(pipeline("text-generation", "THIS_FOLDER")("话说")[0]["generated_text"])
```"""
_ITEMS = "Other programs must give it the start token, a prompt as shuoshu writes it, and [SEP]."


def describe(facts: Facts, text: Manifest, config: dict[str, Any], weights: int) -> str:
    return _CARD.format(
        name=re.sub(r"[^\w .·-]", " ", text.name),  # A file's name is not Markdown.
        how="fine-tuned" if "pretrained_model" in facts.settings else "trained from nothing",
        usage=_ITEMS if text.items else _PROSE,
        facts=facts,
        text=text,
        config=config,
        weights=weights,
    )
