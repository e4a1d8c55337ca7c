"""Faster ways to compute what GPT-2 computes. None of them changes the saved model."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, GPT2LMHeadModel
from transformers.activations import NewGELUActivation

from shuoshu.dataset.windows import UNSCORED
from shuoshu.hardware import Hardware

# Plain attention keeps a context-squared matrix for each head; past this, flash attention wins.
MAX_PLAIN_CONTEXT = 512
# This many tokens' logits stay in the processor's cache.
LOSS_CHUNK = 512


@dataclass(slots=True)
class Dice:
    """What dropout draws from. On a CPU, a row gets the same noise however its batch is divided."""

    seed: int = 0
    first_row: int = 0

    def cast(self, seed: int, first_row: int) -> None:
        self.seed, self.first_row = seed, first_row
        torch.manual_seed(seed + first_row)


def use_fast_kernels(network: GPT2LMHeadModel, hardware: Hardware, dice: Dice) -> None:
    on_cpu = hardware.device.type == "cpu"
    if (
        on_cpu
        and hardware.dtype == torch.bfloat16
        and network.config.n_positions <= MAX_PLAIN_CONTEXT
    ):
        AttentionInterface.register("shuoshu_plain", plain_attention)
        network.set_attn_implementation("shuoshu_plain")
    places = count()
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, nn.GELU("tanh"))
            elif isinstance(child, nn.Dropout) and on_cpu:
                setattr(parent, name, ByteDropout(child.p, dice, next(places)))


def plain_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    dropout: float,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Causal attention as two matrix products: in bfloat16, twice the CPU flash kernel's speed.

    Takes (batch, heads, tokens, head width), and returns (batch, tokens, heads, head width).
    """
    new, total = query.size(2), key.size(2)
    future = query.new_full((new, total), -math.inf).triu(1 + total - new)
    scores = torch.baddbmm(future, query.flatten(0, 1), key.flatten(0, 1).mT, alpha=scaling)
    mixed = functional.dropout(scores.softmax(-1), dropout) @ value.flatten(0, 1)
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2), None


class ByteDropout(nn.Dropout):
    """Dropout with its rate rounded to 256ths, so that one random number serves eight values."""

    def __init__(self, p: float, dice: Dice, place: int) -> None:
        super().__init__(p)
        self._dice, self._place = dice, place

    def forward(self, input: Tensor) -> Tensor:
        dropped = min(round(self.p * 256), 255)
        if not (self.training and dropped):
            return input
        rows, size = len(input), input[0].numel()
        words = math.ceil(size / 8)
        random = np.random.PCG64([self._dice.seed, self._place])
        drawn = random.advance(self._dice.first_row * words).random_raw((rows, words))
        kept = torch.from_numpy(drawn.view(np.uint8)[:, :size] >= dropped).view(input.shape)
        return input * kept.view(torch.uint8).to(input.dtype).mul_(256 / (256 - dropped))


def output_loss(hidden: Tensor, table: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """Mean cross-entropy of `hidden @ table.T + bias`, where the bias does not learn."""
    if hidden.device.type != "cpu":
        return functional.cross_entropy(functional.linear(hidden, table, bias), targets)
    if not (scored := targets != UNSCORED).all():
        hidden, targets = hidden[scored], targets[scored]
    loss: Tensor = _ChunkedLoss.apply(hidden, table, bias, targets)
    return loss


class _ChunkedLoss(torch.autograd.Function):
    """Takes the gradients along with the loss, so that the logits are never all in memory."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, table: Tensor, bias: Tensor | None, targets: Tensor
    ) -> Tensor:
        loss, table_gradient, hidden_gradients = hidden.new_zeros(()), torch.zeros_like(table), []
        if torch.is_autocast_enabled("cpu"):
            table = table.to(torch.get_autocast_dtype("cpu"))
        chunks = zip(
            hidden.to(table.dtype).split(LOSS_CHUNK), targets.split(LOSS_CHUNK), strict=True
        )
        for states, wanted in chunks:
            errors = functional.linear(states, table, bias).softmax(-1)
            right = torch.arange(len(wanted)), wanted
            loss -= errors[right].float().clamp(min=1e-37).log().sum()
            errors[right] -= 1  # Chances minus the truth: the gradient for the logits.
            hidden_gradients.append(errors @ table)
            table_gradient += errors.T @ states
        ctx.save_for_backward(torch.cat(hidden_gradients).to(hidden.dtype), table_gradient)
        return loss / len(targets)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        hidden_gradient, table_gradient = ctx.saved_tensors
        scale = upstream[0] / len(hidden_gradient)
        return hidden_gradient * scale, table_gradient * scale, None, None
