"""Text to ids and back, for any tokenizer in Hugging Face's format."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import tokenizers
from numpy.typing import ArrayLike, NDArray

FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt")

# GPT-2 names a printable byte by itself, and the others by the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_OF_NAME = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


class Tokenizer:
    """`roles` names the special tokens as tokenizer_config.json does: bos_token, eos_token..."""

    def __init__(self, backend: tokenizers.Tokenizer, roles: Mapping[str, str]) -> None:
        # A book that says "[CLS]" means those five characters.
        backend.encode_special_tokens = True
        self._backend, self._roles = backend, dict(roles)
        self.start, self.end = self.id_of(roles["bos_token"]), self.id_of(roles["eos_token"])

    def save(self, folder: Path) -> None:
        """Write FILES, which AutoTokenizer loads with no code of ours."""
        config = {
            # Without a class, AutoTokenizer takes GPT-2's own and encodes Chinese to nothing.
            "tokenizer_class": "PreTrainedTokenizerFast",
            "split_special_tokens": True,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
            **self._roles,
        }
        listing = (token if token.isprintable() else repr(token)[1:-1] for token in self.tokens)
        contents = (self._backend.to_str(), json.dumps(config, indent=2), "\n".join(listing))
        for name, content in zip(FILES, contents, strict=True):
            (folder / name).write_text(content + "\n", encoding="utf-8", newline="\n")

    def __len__(self) -> int:
        return len(self.tokens)

    def id_of(self, name: str) -> int:
        if (id_ := self._backend.token_to_id(name)) is None:
            raise ValueError(f"it has no {name}")
        return int(id_)

    @cached_property
    def tokens(self) -> list[str]:
        """The name of each id."""
        ids = self._backend.get_vocab()
        if max(ids.values()) != len(ids) - 1:
            raise ValueError("its ids have gaps")
        return sorted(ids, key=ids.__getitem__)

    @cached_property
    def digest(self) -> str:
        """Identifies the vocabulary: the same digest gives every id the same meaning."""
        return hashlib.sha256(json.dumps(self.tokens).encode()).hexdigest()

    def extends(self, other: Tokenizer) -> bool:
        """Whether each of the other's ids means the same here."""
        return self.tokens[: len(other)] == other.tokens

    @cached_property
    def newline(self) -> int | None:
        return self.spellings.index(b"\n") if b"\n" in self.spellings else None

    @property
    def unknown(self) -> int | None:
        """The id that stands for a character with no token, if one can."""
        return self._id_for("unk_token")

    @property
    def padding(self) -> int | None:
        return self._id_for("pad_token")

    @cached_property
    def separator(self) -> int:
        """What comes between a prompt and its answer."""
        own = self._id_for("sep_token")
        return self.encode("\n")[-1] if own is None else own

    @property
    def closing(self) -> list[int]:
        """What follows a document: nothing, if one token both ends it and starts the next."""
        return [] if self.end == self.start else [self.end]

    @property
    def pieces(self) -> dict[str, int]:
        """The ids of the tokens that are named by their text."""
        named = zip(self.tokens, self.spellings, strict=True)
        return {name: id_ for id_, (name, text) in enumerate(named) if name.encode() == text}

    @cached_property
    def spellings(self) -> list[bytes]:
        """The UTF-8 that each id writes, which may be part of a character, or nothing."""
        added = self._backend.get_added_tokens_decoder()
        by_bytes = isinstance(self._backend.decoder, tokenizers.decoders.ByteLevel)

        def spell(id_: int, name: str) -> bytes:
            if id_ in added:
                return b"" if added[id_].special else name.encode()
            if by_bytes:
                return bytes(map(BYTE_OF_NAME.__getitem__, name))
            if byte := re.fullmatch("<0x([0-9A-F]{2})>", name):
                return bytes.fromhex(byte[1])
            # Decoders drop the space before a text's first word, so this is its second.
            once, twice = (self._backend.decode([id_] * count) for count in (1, 2))
            return str(twice.removeprefix(once)).encode()

        return [spell(id_, name) for id_, name in enumerate(self.tokens)]

    @property
    def byte_merges(self) -> list[str]:
        """The pairs that it joins, if it is a tokenizer like OpenAI's."""
        stored = json.loads(self._backend.to_str())
        if (stored["pre_tokenizer"] or {}).get("type") != "ByteLevel" or stored["normalizer"]:
            return []
        return [" ".join(pair) for pair in stored["model"].get("merges", [])]

    def gap(self, before: int, token: int) -> bytes:
        """What is written between two tokens."""
        return b""

    def encode(self, text: str) -> list[int]:
        return [*self._backend.encode_batch_fast([text])[0].ids]

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.integer]]:
        """What `encode` gives for each text, on all cores."""
        return [np.array(text.ids, np.int64) for text in self._backend.encode_batch_fast(texts)]

    def decode(self, ids: ArrayLike) -> str:
        spellings, pairs = self.spellings, pairwise([self.start, *np.asarray(ids).tolist()])
        text = b"".join(self.gap(before, token) + spellings[token] for before, token in pairs)
        return text.decode(errors="replace")

    def covering(self, characters: Mapping[str, int]) -> Self:
        """A copy with new ids for the characters that it cannot write. They come with counts."""
        backend = tokenizers.Tokenizer.from_str(self._backend.to_str())
        written = {character: self.decode(self.encode(character)) for character in characters}
        backend.add_tokens([c for c in characters if c != " " and written[c] in ("", " ")])
        return type(self)(backend, self._roles)

    def _id_for(self, role: str) -> int | None:
        # OpenAI's GPT-2 names its end of text for every role.
        id_ = self.id_of(self._roles[role]) if role in self._roles else None
        return None if id_ == self.end else id_
