"""BERT-style vocab.txt files, as UER's and GPT2-Chinese's models use them."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self, override

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from tokenizations.tokenizer import Tokenizer

_COMMON_ROLES = {"pad_token": "[PAD]", "unk_token": "[UNK]"}
GPT2_CHINESE = {**_COMMON_ROLES, "bos_token": "[MASK]", "eos_token": "[CLS]"}
# Its [SEP] ends each line, so only the next [CLS] shows that a text has ended.
UER = {**_COMMON_ROLES, "bos_token": "[CLS]", "eos_token": "[CLS]"}

_PLACEHOLDER = re.compile(r"\[(PAD|UNK|CLS|MASK|unused[0-9]+)]|<[ST]>")
_CHINESE_WORD = re.compile("[\u3400-\u9fff]{2,}")
_WORD_START = "\ue000"  # Marks a place while decoding, and is never written.


class WordPiece(Tokenizer):
    """Text is lower-cased, [SEP] is a line break, and ## joins the pieces of an English word.

    The space between two such words has no token. Other spaces are lost until they are given one.
    """

    @classmethod
    def from_names(cls, names: Sequence[str], roles: Mapping[str, str]) -> Self:
        ids = {name: id_ for id_, name in enumerate(names)}
        if missing := [name for name in (*roles.values(), "[SEP]") if name not in ids]:
            raise ValueError(f"it has no {missing[0]}")
        # A name that is listed twice means its later id.
        ids |= {f"[unused{len(names) + i}]": i for i, name in enumerate(names) if ids[name] != i}
        backend = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Lowercase(),  # Only a line break can now be [SEP].
                normalizers.Replace("\n", "[SEP]"),
            ]
        )
        # GPT2-Chinese gives each digit a token of its own.
        word = "[a-z]{1,100}" if roles == GPT2_CHINESE else "[a-z0-9]{1,100}"
        spaces = "".join(name for name in names if len(name) == 1 and name.isspace())
        unwritten = rf"(?<=[a-z]) (?=[a-z])|[^\S{spaces}]"
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(unwritten), "removed"),
                pre_tokenizers.Split(Regex(rf"\[SEP\]|{word}|."), "isolated"),
            ]
        )
        backend.decoder = decoders.Sequence(
            [
                decoders.Replace(Regex(r"\A(?=[a-z])"), _WORD_START),
                decoders.Replace(Regex(r"\A##(?=.)"), ""),
                decoders.Replace("[SEP]", "\n"),
                decoders.Fuse(),
                decoders.Replace(Regex(f"(?<=[a-z]){_WORD_START}"), " "),
                decoders.Replace(_WORD_START, ""),
            ]
        )
        backend.add_special_tokens([*roles.values()])
        # Added tokens match longest first, which stands in for a word-level model's segmenter.
        backend.add_tokens([*filter(_CHINESE_WORD.fullmatch, names)])
        return cls(backend, roles)

    @cached_property
    @override
    def spellings(self) -> list[bytes]:
        def spell(name: str) -> str:
            if name == "[SEP]":
                return "\n"
            return "" if _PLACEHOLDER.fullmatch(name) else name.removeprefix("##") or name

        return [spell(name).encode() for name in self.tokens]

    @override
    def gap(self, before: int, token: int) -> bytes:
        starts_word = "a" <= self.tokens[token][:1] <= "z"
        return b" " if starts_word and self.spellings[before][-1:].islower() else b""

    @override
    def covering(self, characters: Mapping[str, int]) -> Self:
        text = self._backend.normalizer.normalize_str("".join(characters).replace("\n", ""))
        inside_words = (f"##{character}" for character in re.findall("[a-z0-9]", text))
        known = set(self.tokens)
        new = [name for name in dict.fromkeys([*text, *inside_words]) if name not in known]
        return self.from_names([*self.tokens, *new], self._roles)
