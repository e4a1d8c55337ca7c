"""The decoder for GPUs, and for a model that is being trained: transformers' own GPT-2."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GPT2LMHeadModel

from shuoshu.writing.decoder import Feed, Logits


class TorchDecoder:
    """It is also the cache that it passes to the network, whose layers call `update`."""

    def __init__(self, network: GPT2LMHeadModel, slots: int) -> None:
        config = network.config
        self.context: int = config.n_positions
        self._network = network
        shape = (config.n_layer, 2, slots, self.context, config.n_head)
        self._cache = torch.zeros(*shape, config.n_embd // config.n_head, device=network.device)

    @torch.inference_mode()
    def feed(self, feeds: Sequence[Feed]) -> Logits:
        logits = np.empty((len(feeds), self._network.config.vocab_size), np.float32)
        by_length = defaultdict(list)
        for index, feed in enumerate(feeds):
            by_length[len(feed.ids)].append(index)
        for indices in by_length.values():
            logits[indices] = self._read([feeds[index] for index in indices]).cpu().numpy()
        return logits

    def copy(self, sources: Sequence[int], targets: Sequence[int], length: int) -> None:
        self._cache[:, :, [*targets], :length] = self._cache[:, :, [*sources], :length]

    def update(self, keys: Tensor, values: Tensor, layer: int, **unused: Any) -> list[Tensor]:
        """Store (feeds, heads, tokens, head width) keys and values, and return all so far."""
        for cache, new in zip(self._cache[layer], (keys, values), strict=True):
            cache[self._slots[:, None], self._positions] = new.transpose(1, 2).to(cache.dtype)
        return [*self._cache[layer][:, self._slots, : self._seen].transpose(2, 3)]

    def _read(self, feeds: list[Feed]) -> Tensor:
        device, length = self._network.device, len(feeds[0].ids)
        table = torch.tensor([[slot, start, *ids] for slot, start, ids in feeds], device=device)
        self._slots, self._positions = (
            table[:, 0],
            table[:, 1:2] + torch.arange(length, device=device),
        )
        self._seen = max(feed.start for feed in feeds) + length
        visible = torch.arange(self._seen, device=device) <= self._positions[:, None, :, None]
        output = self._network(
            inputs_embeds=self._network.transformer.wte(table[:, 2:]),
            position_ids=self._positions,
            attention_mask=torch.where(visible, 0.0, -torch.inf),
            cache=self,
            use_cache=True,
            logits_to_keep=1,
        )
        logits: Tensor = output.logits[:, -1].float()
        return logits
