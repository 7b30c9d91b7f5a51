"""The likelihood in plain dense torch: slow, obvious, and what the kernels are tested against."""

import torch
from torch import Tensor

from bayes_w2v.kernels.exact import Tables


def log_probabilities(tables: Tables, *, joint: bool) -> Tensor:
    """log P(c, w) if ``joint``, else log P(c | w), as (words, contexts)."""
    logits = tables.left @ tables.right.T + tables.row_offset[:, None] + tables.column_offset
    return logits - torch.logsumexp(logits, dim=(0, 1) if joint else 1, keepdim=True)


def log_likelihood(counts: Tensor, tables: Tables, *, joint: bool) -> Tensor:
    return (counts * log_probabilities(tables, joint=joint)).sum()
