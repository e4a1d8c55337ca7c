"""Keeping a small model from circling, while names and punctuation recur as they should."""

from collections.abc import Sequence
from functools import lru_cache
from typing import override

import numpy as np

from shuoshu.settings import Writing
from shuoshu.writing.decoder import Logits
from shuoshu.writing.filters import penalise_repeats
from shuoshu.writing.script import Rule
from tokenizations.tokenizer import Tokenizer

PHRASE_WINDOW = 1000
# Lengths count a Chinese character or three letters as one, and punctuation as nothing.
FREE_PHRASE_LENGTH = 4
MAX_MATCH_TOKENS = 100


class Repeats(Rule):
    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int], settings: Writing) -> None:
        self._lengths, self._settings = _lengths(tokenizer), settings
        # A character for each id, so that str.rfind can search them.
        self._tokens = ""
        self._words = np.zeros(settings.penalty_window, np.intp)
        self._count = 0
        for token in prompt[-max(PHRASE_WINDOW, settings.penalty_window) :]:
            self.accept(token, "")

    @override
    def steer(self, logits: Logits) -> None:
        words = self._words[: self._count]
        logits[words] = penalise_repeats(logits[words], self._settings.repetition_penalty)
        if self._settings.phrase_penalty:
            for token, excess in self._continuations().items():
                logits[token] -= self._settings.phrase_penalty * excess

    @override
    def forbids(self, before: str, new: str) -> bool:
        """Chinese doubles a character at most, and no text has much use for longer runs."""
        for character in new:
            if before[-1:] == character and not character.isdigit():
                most = 2 if character.isalpha() and not character.isascii() else 3
                if before.endswith(character * most):
                    return True
            before = before[-3:] + character
        return False

    @override
    def accept(self, token: int, new: str) -> None:
        self._tokens = self._tokens[-PHRASE_WINDOW:] + chr(token)
        if self._lengths[token] and len(self._words):
            self._words[self._count % len(self._words)] = token
            self._count += 1

    def _continuations(self) -> dict[int, float]:
        """The tokens that followed the latest ones before, and the repeat that each would make."""
        tokens, lengths, excesses = self._tokens, self._lengths, dict[int, float]()
        end = len(tokens) - 1
        while (place := tokens.rfind(tokens[-2:], 0, end)) >= 0:
            end, following = place + 1, ord(tokens[place + 2])
            matched, length = 0, lengths[following]
            most = min(end + 1, MAX_MATCH_TOKENS)
            while matched < most and tokens[end - matched] == tokens[-1 - matched]:
                length += lengths[ord(tokens[end - matched])]
                matched += 1
            # A repeat that runs straight on from what it repeats is a loop, however short.
            looping = matched + 1 >= len(tokens) - 1 - end
            excess = (length + matched) if looping else length - FREE_PHRASE_LENGTH
            if excess > excesses.get(following, 0):
                excesses[following] = excess
        return excesses


@lru_cache(maxsize=8)
def _lengths(tokenizer: Tokenizer) -> list[float]:
    texts = (spelling.decode(errors="ignore") for spelling in tokenizer.spellings)
    return [len("".join(filter(str.isalpha, text)).encode()) / 3 for text in texts]
