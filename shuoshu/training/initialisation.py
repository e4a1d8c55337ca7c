"""Initial weights that already know what a GPT-2 is slow to learn.

The first columns of the embedding hold the position, the last holds the token's frequency, and
those between hold the company that the token keeps.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import GPT2LMHeadModel

from shuoshu.dataset.shards import Shards
from shuoshu.model_folder.network import build_network, make_config
from shuoshu.model_folder.weights import HEAD, TABLE, Weights
from shuoshu.training.word_vectors import WordVectors
from tokenizations.tokenizer import Tokenizer

POSITION_SCALE = 0.14
COMPANY_SCALE = 0.04
FREQUENCY_SCALE = 0.04
NEW_ROW_SPREAD = 0.3
# How much a word vector counts beside the book's own evidence.
VECTOR_WEIGHT = 2.0
# Added to both tokens' counts, so that one chance meeting of rare tokens means little.
COUNT_SMOOTHING = 10
# Pairs are counted in at most this many blocks, spread through the text.
SAMPLE_BLOCKS, BLOCK_TOKENS = 40, 50_000


def new_network(config: dict[str, Any], tokenizer: Tokenizer) -> GPT2LMHeadModel:
    return GPT2LMHeadModel(make_config(config, tokenizer))


def grown_network(
    config: dict[str, Any], tokenizer: Tokenizer, weights: Weights
) -> GPT2LMHeadModel:
    """A pretrained network, with a row near the average for each token that was added to it."""
    for name in (name for name in (TABLE, HEAD) if name in weights):
        table = torch.from_numpy(weights[name])
        if added := len(tokenizer) - len(table):
            noise = NEW_ROW_SPREAD * table.std(0) * torch.randn(added, table.size(1))
            weights[name] = torch.cat([table, table.mean(0) + noise]).numpy()
    return build_network(config, tokenizer, weights)


@torch.no_grad()
def initialise(
    network: GPT2LMHeadModel, shards: Shards, vectors: WordVectors | None = None
) -> None:
    config, body = network.config, network.transformer
    position_width = min(config.n_embd // config.n_head, config.n_embd // 2) // 2 * 2
    _look_back(network, position_width)

    pairs = _sample_pairs(shards)
    counts = pairs[0].bincount(minlength=config.vocab_size).float()
    company = _company(pairs, counts, rank=(config.n_embd - position_width - 1) // 2)
    if vectors:
        company[vectors.ids] += _fit(torch.from_numpy(vectors.rows), company[vectors.ids])
        company = _equal_lengths(company)
    body.wte.weight.mul_(0.5)
    body.wte.weight[:, position_width:][:, : company.size(1)] += COMPANY_SCALE * company

    # GPT-2 has no output bias, but a constant last feature makes one of the last column.
    log_counts = counts.log1p()
    network.lm_head.weight[:, -1] = FREQUENCY_SCALE * (log_counts - log_counts.mean())
    body.ln_f.weight[-1] = 0
    body.ln_f.bias[-1] = 1 / FREQUENCY_SCALE


def _look_back(network: GPT2LMHeadModel, width: int) -> None:
    """Make head h of the first layer attend to the token h + 1 places back."""
    config, body = network.config, network.transformer
    speeds = torch.logspace(math.log10(math.pi / 2), -math.log10(config.n_positions), width // 2)
    angles = torch.arange(config.n_positions)[:, None] * speeds
    body.wpe.weight.mul_(0.5)
    body.wpe.weight[:, :width] = POSITION_SCALE * torch.cat([angles.sin(), angles.cos()], dim=1)

    # Conv1D stores (in, out), and its outputs run: queries, keys, values, each head by head.
    weights = body.get_parameter("h.0.attn.c_attn.weight").view(config.n_embd, 3, config.n_head, -1)
    queries, keys, _ = weights[:width, :, :, :width].unbind(1)
    for head in range(config.n_head):
        cos, sin = ((head + 1) * speeds).cos().diag(), ((head + 1) * speeds).sin().diag()
        queries[:, head] += torch.cat([torch.cat([cos, sin], dim=1), torch.cat([-sin, cos], dim=1)])
        keys[:, head] += torch.eye(width)


def _sample_pairs(shards: Shards) -> Tensor:
    """(2, pairs): tokens, and the tokens that follow them."""
    spacing = max(BLOCK_TOKENS, len(shards) // SAMPLE_BLOCKS)
    blocks = [
        torch.from_numpy(shards.read(start, min(BLOCK_TOKENS, len(shards) - start) + 1))
        for start in range(0, len(shards), spacing)
    ]
    return torch.cat([block.unfold(0, 2, 1) for block in blocks]).T


def _company(pairs: Tensor, counts: Tensor, rank: int) -> Tensor:
    """(vocabulary, 2 * rank) rows that are alike for tokens with like neighbours."""
    size = len(counts)
    codes, together = (pairs[0] * size + pairs[1]).unique(return_counts=True)
    cells = torch.stack([codes // size, codes % size])
    lift = together * counts.sum() / (counts[cells] + COUNT_SMOOTHING).prod(0)
    matrix = torch.sparse_coo_tensor(cells, lift.log1p(), (size, size), check_invariants=True)
    left, strengths, right = torch.svd_lowrank(matrix.coalesce(), min(rank + 8, size))
    rows = torch.cat([(side * strengths.sqrt())[:, :rank] for side in (left, right)], dim=1)
    return _equal_lengths(rows - rows.mean(0))


def _fit(vectors: Tensor, company: Tensor) -> Tensor:
    """Turn vectors of any width to lie closest to these rows, which other tokens' rows match."""
    vectors = functional.normalize(vectors)
    vectors = vectors - vectors.mean(0)
    left, _, right = torch.linalg.svd(vectors.T @ company, full_matrices=False)
    return VECTOR_WEIGHT * _equal_lengths(vectors @ left @ right)


def _equal_lengths(rows: Tensor) -> Tensor:
    """So that rare tokens' rows count for as much as common ones'."""
    return functional.normalize(rows) * math.sqrt(rows.size(1))
