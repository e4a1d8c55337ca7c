from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import shuoshu
from shuoshu import Batching
from shuoshu.dataset.windows import InMemory, Sampler
from shuoshu.errors import InputError

seeds, sizes, contexts = st.integers(0, 9), st.integers(1, 6), st.integers(1, 20)


def epoch_of(length, epoch, context, stride, seed):
    """The windows of a stream whose tokens are their own positions."""
    size = Sampler("strided", length, 1, context, stride).windows_per_epoch
    sampler = Sampler("strided", length, size, context, stride, seed)
    return sampler.batch(InMemory(np.arange(length)), epoch)


@given(st.integers(1, 500), st.integers(0, 3), st.integers(1, 40), st.integers(0, 39), seeds)
def test_every_token_is_a_target_in_every_strided_epoch(length, epoch, stride, overlap, seed):
    windows = epoch_of(length, epoch, stride + overlap, stride, seed)

    assert set(windows[:, 1:].flat) == set(range(length))


def test_each_epoch_cuts_at_a_fresh_offset():
    offsets = {epoch_of(6400, epoch, 64, 64, 0)[0, 0] % 64 for epoch in range(8)}

    assert len(offsets) > 4


@given(st.integers(200, 400), sizes, contexts, seeds)
def test_random_windows_are_shuffled_and_never_overlap(length, size, context, seed):
    settings = Batching(sampling="random", batch_size=size, context=context, seed=seed)

    inputs, targets = map(torch.cat, zip(*shuoshu.batches(range(length), settings), strict=True))

    assert torch.equal(targets, inputs + 1)
    assert length - 2 * context < inputs.unique().numel() == inputs.numel()
    assert not torch.equal(inputs, inputs.sort(0).values)


@given(st.integers(300, 400), sizes, contexts, seeds)
def test_each_sequential_row_continues_the_same_row_before(length, size, context, seed):
    settings = Batching(sampling="sequential", batch_size=size, context=context, seed=seed)

    batches = list(shuoshu.batches(range(length), settings))

    assert len(batches) > 1
    assert all(inputs.shape == (size, context) for inputs, _ in batches)
    for (_, targets), (inputs, _) in pairwise(batches):
        assert torch.equal(inputs[:, 0], targets[:, -1])


def test_batches_come_from_a_prepared_folder_by_default(book):
    manifest = shuoshu.prepare(book)

    rows = sum(len(inputs) for inputs, _ in shuoshu.batches(settings=Batching(context=50)))

    assert rows == pytest.approx(sum(manifest.shard_tokens) / 50, abs=1)
    with pytest.raises(InputError, match="too few"):
        shuoshu.batches([1, 2, 3])
