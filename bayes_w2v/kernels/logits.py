"""The logit of a cell ``(w, c)``: minus its energy, plus an offset for its row and its column."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

type Rows = np.ndarray | Tensor | slice

NUMBERS_PER_BLOCK = 1 << 22  # 16 MB of float32: large enough for fast matrix products


class Energy(nn.Module):
    """How badly a word vector and a context vector go together, and what a fit may assume of that.

    Attributes:
        symmetry: The maps of the vectors that leave all probabilities as they are, which choose
            the frame: ``"linear"``, ``"rigid"`` (shifts and rotations), ``"rotation"`` or ``None``.
        is_bilinear, is_dot_product: Whether it is minus the dot product of ``features``, and
            whether those are the vectors themselves.
        tied: One table serves for words and contexts.
        on_sphere: Length means nothing, so a fit holds the vectors on a sphere.
        exponential: The raw vectors are the logarithms of positive ones.
    """

    symmetry: str | None = None
    is_bilinear = is_dot_product = tied = on_sphere = exponential = False

    def features(self, words: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError(f"{self.name} must define features(words, contexts)")

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def module(self) -> nn.Module:
        """What holds the weights: the user's own module, if this only wraps one."""
        return self

    def log_prior(self, dim: int) -> Tensor | None:
        """Of its weights, if they have a prior."""
        return None

    def frozen(self) -> Self:
        """A copy that learns nothing more."""
        return copy.deepcopy(self).requires_grad_(False).eval()


class Tables(NamedTuple):
    """Two tables, (rows, width) and (columns, width), and their offsets."""

    left: Tensor
    right: Tensor
    row_offset: Tensor
    column_offset: Tensor

    def detached(self) -> Tables:
        return Tables(*(table.detach() for table in self))


def unpacked[T: (np.ndarray, Tensor)](left: T, right: T, width: int) -> tuple[T, T, T, T]:
    """As in ``Tables``, from two that hold their offsets as two more features."""
    return left[..., :width], right[..., :width], left[..., width], right[..., width + 1]


@dataclass(frozen=True, eq=False)
class Logits:
    """``energy`` at the ``raw`` vectors. Whatever it returns is differentiable, except ``blocks``.

    A bilinear energy is evaluated by matrix products.
    """

    energy: Energy
    raw: Tables

    def features(self) -> Tables:
        left, right, row_offset, column_offset = self.raw
        return Tables(*self.energy.features(left, right), row_offset, column_offset)

    def between(self, words: Tensor, contexts: Tensor) -> Tensor:
        """Minus the energy of each word vector with each context vector."""
        if self.energy.is_bilinear:
            left, right = self.energy.features(words, contexts)
            return left @ right.T
        blocks = words.split(max(NUMBERS_PER_BLOCK // contexts.numel(), 1))
        return torch.cat([self.paired(block[:, None], contexts) for block in blocks])

    def paired(self, words: Tensor, contexts: Tensor) -> Tensor:
        """Minus the energies of vectors that broadcast together."""
        words, contexts = torch.broadcast_tensors(words, contexts)
        energies = self.energy(words, contexts)
        if energies.shape not in (words.shape[:-1], (*words.shape[:-1], 1)):
            raise ValueError(
                f"For two tensors of shape {tuple(words.shape)}, the energy must give one number "
                f"for each pair of vectors, but it gave the shape {tuple(energies.shape)}"
            )
        return -energies.reshape(words.shape[:-1])

    def at(self, vectors: Tensor) -> Tensor:
        """For any word vectors, with every context and without a row offset."""
        return self.between(vectors, self.raw.right).add_(self.raw.column_offset)

    def rows(self, words: Rows) -> Tensor:
        return self.at(self.raw.left[words]).add_(self.raw.row_offset[words, None])

    def cells(self, rows: Rows, columns: Rows) -> Tensor:
        left, right, row_offset, column_offset = self.raw
        return self.paired(left[rows], right[columns]) + row_offset[rows] + column_offset[columns]

    def row_blocks(self, words: np.ndarray) -> list[np.ndarray]:
        """``words`` in runs whose logits take little memory, also while they are computed."""
        each = len(self.raw.right) if self.energy.is_bilinear else self.raw.right.numel()
        height = max(NUMBERS_PER_BLOCK // each, 1)
        return [words[start : start + height] for start in range(0, len(words), height)]

    def blocks(self, words: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Some words at a time, without row offsets, in a buffer that the next block may reuse."""
        blocks = self.row_blocks(words)
        if not (self.energy.is_bilinear and blocks):
            yield from ((rows, self.at(self.raw.left[rows]).detach()) for rows in blocks)
            return
        left, right, _, column_offset = self.features().detached()
        buffer = left.new_empty(len(blocks[0]), len(right))
        for rows in blocks:
            yield rows, torch.addmm(column_offset, left[rows], right.T, out=buffer[: len(rows)])

    def gradients(self, side: int, own: Tensor, others: Tensor) -> Tensor:
        """Each logit's gradient in the ``own`` vector: (own, others, dim), or (1, others, dim)."""
        if self.energy.is_dot_product:
            return others[None]
        with torch.enable_grad():
            spread = own.detach()[:, None].repeat(1, len(others), 1).requires_grad_()
            logits = self.paired(others, spread) if side else self.paired(spread, others)
            return torch.autograd.grad(logits.sum(), spread)[0]


def softmax_(logits: Tensor) -> Tensor:
    """Turn each row into probabilities in place, and return the rows' log normalizers."""
    peak = logits.amax(dim=1, keepdim=True)
    mass = logits.sub_(peak).exp_().sum(dim=1, keepdim=True)
    logits.div_(mass)
    return (peak.double() + mass.double().log()).squeeze(1)
