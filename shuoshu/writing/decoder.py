"""What the sampling loop asks of a model: ids in, logits out, with a cache."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

type Logits = NDArray[np.float32]


class Feed(NamedTuple):
    """Tokens for one sequence. They follow its first `start` tokens, and replace any others."""

    slot: int
    start: int
    ids: Sequence[int]


class Decoder(Protocol):
    """A model that remembers up to `context` tokens in each of a fixed number of slots."""

    context: int

    def feed(self, feeds: Sequence[Feed]) -> Logits:
        """Read tokens, and return (feeds, vocabulary) scores for the token after each feed."""

    def copy(self, sources: Sequence[int], targets: Sequence[int], length: int) -> None:
        """Give each target slot the first `length` tokens that its source had."""
