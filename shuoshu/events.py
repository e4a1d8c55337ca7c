"""What the library tells its caller while it works, in place of printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Note:
    """A sentence for the user."""

    text: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Progress:
    """The state of training after a step."""

    fraction: float
    step: int
    loss: float
    learning_rate: float
    gradient_norm: float
    tokens_per_second: float
    validation_bits_per_char: float | None
    sample: str | None = None  # A preview, on the step after each validation.


type Report = Callable[[Note | Progress], None]


def ignore(event: Note | Progress) -> None:
    """The default `Report`."""
