"""Quotation marks that pair up. A small model often forgets that someone is speaking."""

import re

CLOSERS = {"“": "”", "‘": "’", "「": "」", "『": "』"}
_MARKS = re.compile('[“”‘’「」『』"]')
_BREAK = "。！？!?…"
# Speech is held back this far at most, in case its closing mark turns out to be missing.
MAX_HELD = 100


def owed_after(text: str, owed: str = "") -> str:
    """The closing marks that are still to come, innermost first."""
    for mark in _MARKS.findall(text):
        if mark in owed:
            owed = owed.partition(mark)[2]
        elif (closer := CLOSERS.get(mark, mark * (mark == '"'))) not in owed:
            owed = closer + owed
    return owed


class QuoteMender:
    """Drops a closing mark that closes nothing, and closes a speech when the next one opens."""

    def __init__(self, owed: str) -> None:
        self._owed = owed
        self._held: str | None = None  # What has followed the open speech's last sentence.
        self._previous = ""

    def push(self, text: str) -> str:
        return "".join(map(self._mend, text))

    def release(self) -> str:
        held, self._held = self._held, None
        return held or ""

    def _mend(self, character: str) -> str:
        owed, held = self._owed, self._held
        is_apostrophe = character == "’" and self._previous.isascii() and self._previous.isalpha()
        self._previous = character
        if character in "“‘「『" and CLOSERS[character] in owed:
            if held is None:
                return ""
            self._held, self._owed = None, owed[owed.index(CLOSERS[character]) :]
            return owed.removesuffix(self._owed[1:]) + held + character
        if character in "”’」』" and not is_apostrophe:
            if character not in owed:
                return ""
            inner, _, self._owed = owed.partition(character)
            self._held = None
            return (held or "") + inner + character
        if character in CLOSERS:
            self._held, self._owed = None, CLOSERS[character] + owed
        elif owed and character in _BREAK:
            self._held = ""
        elif held is not None and len(held) < MAX_HELD:
            self._held = held + character
            return ""
        else:
            self._held = None
        return (held or "") + character
