"""Documents to a stream of tokens: as running text, or as whole items."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import numpy as np

from shuoshu.corpus.blocks import batches
from shuoshu.corpus.ledger import Ledger
from shuoshu.corpus.split import SplitDocument
from shuoshu.dataset.items import encode_pairs, lay_out
from shuoshu.dataset.shards import Tokens, token_type
from shuoshu.errors import InputError
from shuoshu.settings import Preparing
from shuoshu.tasks import Items
from tokenizations.tokenizer import Tokenizer

BATCH_CHARACTERS = 2_000_000
TOO_LONG = "too long"


@dataclass(frozen=True, slots=True)
class Encoded:
    """What is left once the training tokens are written."""

    validation: Tokens
    validation_characters: int
    items: int = 0
    longest_item: int = 0


def encode_text(parts: Iterable[SplitDocument], tokenizer: Tokenizer, stream: IO[bytes]) -> Encoded:
    dtype, stretches = token_type(len(tokenizer)), []
    start, end = np.array([tokenizer.start], dtype), np.array(tokenizer.closing, dtype)
    for batch in batches(parts, BATCH_CHARACTERS, lambda part: len(part.training)):
        stretches += [part.validation for part in batch if part.validation]
        for ids in tokenizer.encode_all([part.training for part in batch if part.training]):
            stream.writelines([start, ids.astype(dtype), end])
    validation = "".join(stretches)
    return Encoded(np.array(tokenizer.encode(validation)), len(validation))


def encode_items(
    parts: Iterable[SplitDocument],
    items: Items,
    settings: Preparing,
    tokenizer: Tokenizer,
    stream: IO[bytes],
    ledger: Ledger,
) -> Encoded:
    dtype, most = token_type(len(tokenizer)), items.max_tokens(settings)
    validation, characters, count, longest = [], 0, 0, 0
    for batch in batches(parts, BATCH_CHARACTERS // 10, lambda part: len(part.training)):
        pairs = [items.pair(part.training or part.validation) for part in batch]
        encoded = encode_pairs(pairs, tokenizer)
        for part, (_, answer), sides in zip(batch, pairs, encoded, strict=True):
            if max(map(len, sides)) > most:
                ledger.remove(TOO_LONG, part.training or part.validation)
                continue
            ids = lay_out(*sides, tokenizer)
            longest = max(longest, len(ids))
            if part.training:
                stream.write(ids.astype(dtype))
                count += 1
            else:
                validation.append(ids)
                characters += len(answer)
    if not (count and validation):
        raise InputError(
            f"Too little is left to learn and to validate ({ledger.dropped[TOO_LONG]:,} were too"
            " long). Give more different lines, or a larger --max_length."
        )
    return Encoded(np.concatenate(validation), characters, count, longest)
