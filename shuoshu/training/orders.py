"""Each step's batch and noise, as a function of the seed and the run's position."""

from dataclasses import dataclass

import numpy as np

from shuoshu.dataset.items import ItemSampler
from shuoshu.dataset.shards import Shards, Tokens
from shuoshu.training.plan import Plan
from shuoshu.training.restraint import Splitter
from shuoshu.training.schedule import Position, split_rate
from shuoshu.training.shortlist import Shortlist, draw_shortlist, listing_chances

# Targets are counted in about this many tokens' batches.
COUNTED_TOKENS = 300_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Order:
    """A step's whole batch. The gradients come out multiplied by `loss_scale`."""

    inputs: Tokens
    targets: Tokens
    shortlist: Shortlist | None  # If there is one, both are places in it.
    seed: int
    loss_scale: float


class Orders:
    def __init__(self, shards: Shards, plan: Plan, seed: int) -> None:
        self._shards, self._plan, self._seed = shards, plan, seed
        self._items = self._chances = None
        self._splitter = Splitter(shards.tokenizer)
        if shards.manifest.items:
            self._items = ItemSampler(shards, shards.tokenizer, plan.step_rows, plan.context, seed)
        if plan.shortlist:
            steps = range(1 + min(COUNTED_TOKENS, len(shards)) // plan.step_tokens)
            targets = np.concatenate([self._batch(step)[1].flatten() for step in steps])
            self._chances = listing_chances(targets, len(shards.tokenizer), plan.shortlist)

    def draw(self, position: Position, loss_scale: float) -> Order:
        inputs, targets = self._batch(position.step, split_rate(self._plan, position))
        shortlist = None
        random = np.random.default_rng([self._seed, position.step, 1])
        if self._plan.swap_rate:  # Swapping a few inputs makes the text harder to recite.
            swapped = random.random(inputs.shape) < self._plan.swap_rate
            inputs = np.where(swapped, random.choice(inputs.flatten(), inputs.shape), inputs)
        if self._chances is not None:
            shortlist, inputs, targets = draw_shortlist(inputs, targets, self._chances, random)
        seed = int(random.integers(2**31))
        return Order(
            inputs=inputs, targets=targets, shortlist=shortlist, seed=seed, loss_scale=loss_scale
        )

    def _batch(self, step: int, splitting: float = 0) -> tuple[Tokens, Tokens]:
        if self._items:
            return self._items.batch(step)[:2]
        tokens = self._plan.sampler(self._shards.manifest, self._seed).batch(self._shards, step)
        if splitting:
            random = np.random.default_rng([self._seed, step, 2])
            tokens = self._splitter.split(tokens, splitting, random)
        return tokens[:, :-1], tokens[:, 1:]
