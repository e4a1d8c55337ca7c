"""The rules of tone and rhyme, for a poem as it grows a character at a time.

In a line, the 2nd, 4th and 6th characters alternate in tone. A couplet's two lines are opposite
(对), and a couplet begins as the one before it ended (粘). Even lines end on one level rhyme, each
on another character. Odd lines end on an oblique tone, but the first may rhyme.
"""

from shuoshu.corpus.normalisation import simplify
from shuoshu.tasks.poem.forms import Form, form_of, lines_of
from shuoshu.tasks.poem.rhymes import LEVEL, OBLIQUE, RhymeBook

_OPPOSITE = {LEVEL: OBLIQUE, OBLIQUE: LEVEL}


class Metre:
    """A character that has several readings may use any, and an unknown one passes."""

    def __init__(self, form: Form, book: RhymeBook, groups: set[str]) -> None:
        self.form, self.book, self.groups = form, book, groups
        self.text = ""  # Without punctuation.
        self.openings = {LEVEL, OBLIQUE}  # What the poem's second character may have been.
        self.rhymed: set[str] = set()

    @property
    def place(self) -> tuple[int, int]:
        """The next character's line and column, from zero."""
        return divmod(len(self.text), self.form.width)

    def tones(self) -> dict[str, str]:
        """For each opening that is still possible, the next character's tone, if it is bound."""
        line, column = self.place
        if column % 2 == 0:
            return {}
        same = ((line + 1) // 2 + column // 2) % 2 == 0
        return {opening: opening if same else _OPPOSITE[opening] for opening in self.openings}

    def add(self, character: str, *, surely: bool = False) -> str | None:
        """Take the next character, and return the rule that it breaks, if any."""
        (line, column), sound, broken = self.place, self.book.sound(character, surely=surely), None
        if (wanted := self.tones()) and sound.tones:
            fitting = {opening for opening, tone in wanted.items() if tone in sound.tones}
            self.openings, broken = fitting or self.openings, None if fitting else "tones"
        elif column == self.form.width - 1 and line % 2:
            fitting = self.groups & sound.rhymes if sound.tones else self.groups
            if not fitting or simplify(character) in self.rhymed:
                broken = "rhyme"
            self.groups = fitting or self.groups
        elif column == self.form.width - 1 and line and sound.tones == {LEVEL}:
            broken = "ending"
        if column == self.form.width - 1 and (line % 2 or not line):
            self.rhymed.add(simplify(character))
        self.text += character
        return broken


def broken_rules(body: str, book: RhymeBook) -> set[str]:
    """Those of shape, tones, rhyme and ending that a whole poem breaks."""
    if not (form := form_of(body)):
        return {"shape"}
    metre = Metre(form, book, set(book.groups))
    return {rule for character in "".join(lines_of(body)) if (rule := metre.add(character))}
