"""The fused optimizer, against torch's own."""

import pytest
import torch

from bayes_w2v.inference.steps.adam import FusedAdam


@pytest.mark.parametrize("is_by_row", [False, True])
def test_steps_equal_torchs_adam(is_by_row):
    """One moment for a row is the same as one for each number, if those are all of one size."""
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.zeros(7, 5, requires_grad=True) for _ in range(2))
    fused, plain = FusedAdam(), torch.optim.Adam([theirs], 0.1, betas=(0.75, 0.8))
    fused.rate, fused.by_row = 0.1, {ours} if is_by_row else set()
    fused.remember(4)
    for _ in range(6):
        sizes = 0.5 + torch.rand(7, 1 if is_by_row else 5, generator=generator)
        ours.grad = sizes * torch.randn(7, 5, generator=generator).sign()
        theirs.grad = ours.grad.clone()
        fused([ours])
        plain.step()
    torch.testing.assert_close(ours, theirs)
