"""Priors that carry knowledge about particular words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayes_w2v.common.checks import check_positive
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.data.names import find_names
from bayes_w2v.models.priors import STARTING_SCALE, Prior, checked_scale
from bayes_w2v.reading.vector_files import read_vectors

_PINNED_PRECISION = 1e9  # an sd of 3e-5, which no interval shows
# The names in a saved fit.
STORED_SIDES, STORED_BELIEFS = ("words", "contexts"), ("centers", "variances", "scaled", "pinned")


class RowBeliefs(NamedTuple):
    """For one table: each row's ``centers`` and own ``variances``, which rows get the prior's
    scale on top of that (``scaled``), and which coordinates are ``pinned`` at their center."""

    centers: Tensor
    variances: Tensor
    scaled: Tensor
    pinned: Tensor

    @classmethod
    def none(cls, rows: int, dim: int) -> RowBeliefs:
        centers, variances = torch.zeros(rows, dim), torch.zeros(rows)
        return cls(centers, variances, variances == 0, centers != 0)


@dataclass(frozen=True, eq=False, repr=False)
class RowPrior(Prior):
    """``Pretrained`` or ``Anchors``, laid out for the words and the contexts in ``names``."""

    names: tuple[list[str], list[str]]
    sides: tuple[RowBeliefs, RowBeliefs]
    scale: float | None = None
    starting_scale: float = STARTING_SCALE
    is_anchored: bool = False
    frame: tuple[np.ndarray, np.ndarray] | None = None
    fixes_frame = is_informed = True

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        side = int(name == "context_vectors")
        scales = self.row_precisions(side).rsqrt()[:, None]
        prior = dist.Normal(self.centers(side), scales, validate_args=False)
        with plate:
            return self.pin(side, pyro.sample(name, prior.to_event(1)))

    @property
    def name(self) -> str:
        return "Anchors" if self.is_anchored else "Pretrained"

    def __repr__(self) -> str:
        return f"{self.name}(scale={self.scale})"

    def bind(self, data: Dataset, dim: int) -> RowPrior:
        if data.names != self.names:
            raise ValueError(f"This {self.name} prior was fitted to other words. Make a new one.")
        return self

    def row_precisions(self, side: int) -> Tensor:
        beliefs, precision = self.sides[side], (self.scale or self.starting_scale) ** -2
        return 1 / (beliefs.variances + beliefs.scaled / precision)

    def coordinate_precisions(self, side: int, by_row: Tensor) -> Tensor:
        pinned = self.sides[side].pinned
        return torch.where(pinned, _PINNED_PRECISION, by_row[:, None]) if pinned.any() else by_row

    def centers(self, side: int) -> Tensor:
        return self.sides[side].centers

    def pin(self, side: int, vectors: Tensor, at: float | None = None) -> Tensor:
        beliefs = self.sides[side]
        return torch.where(beliefs.pinned, beliefs.centers if at is None else at, vectors)

    def scaled_deviations(self, side: int, vectors: Tensor, modes: dict[str, Tensor]) -> Tensor:
        beliefs = self.sides[side]
        return (vectors - beliefs.centers) * (beliefs.scaled[:, None] & ~beliefs.pinned)

    def stored(self) -> dict[str, object]:
        return {
            f"{side}.{name}": table.numpy()
            for side, beliefs in zip(STORED_SIDES, self.sides, strict=True)
            for name, table in zip(STORED_BELIEFS, beliefs, strict=True)
        }

    def starting_vectors(self, from_data: Callable[[], list[Tensor]]) -> list[Tensor]:
        if not self.is_anchored:
            return [side.centers + 0.01 * torch.randn_like(side.centers) for side in self.sides]
        # Turn the start so that its first dimension already runs between the anchors.
        (words, contexts), signs = from_data(), self.centers(0)[:, 0]
        axis = words[signs > 0].mean(dim=0) - words[signs < 0].mean(dim=0)
        turn = torch.linalg.qr(axis[:, None], mode="complete").Q
        turn *= torch.sign(axis @ turn[:, 0])
        return [words @ turn, contexts @ turn]


class Knowledge(NamedTuple):
    """What is known beforehand. For words and for contexts: ``vectors`` by name, and the
    ``variances`` of a coordinate of each. Other words get the prior ``scale``, if that is known."""

    vectors: list[pd.DataFrame]
    variances: list[np.ndarray]
    scale: float | None = None
    frame: tuple[np.ndarray, np.ndarray] | None = None


@runtime_checkable
class EarlierFit(Protocol):
    def knowledge(self) -> Knowledge: ...


class _Informed(Prior):
    is_informed = True

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        raise ValueError(f"{self.name} needs a vocabulary, so it cannot simulate")


@dataclass(frozen=True, eq=False)
class Pretrained(_Informed):
    """Centers each known word on its existing vector, so that a small corpus adapts it.

    Args:
        vectors: An earlier ``Fit``, which also brings its contexts and its uncertainty; the path
            of a word2vec or GloVe file; gensim vectors; or a dict or DataFrame by word.
        scale: How far a coordinate may move. By default ``fit`` chooses it.
        frozen: Words that stay exactly as they are, or ``True`` for all that are known.

    New words get the usual prior. The fit keeps the coordinates of ``vectors``.

    >>> prior = Pretrained(post, frozen=["cat"])
    >>> np.allclose(bw.fit(bw.SkipGram(4, prior=prior), corpus, "map", steps=9)["cat"], post["cat"])
    True
    """

    vectors: Any = field(repr=False)
    scale: float | None = None
    _: KW_ONLY
    frozen: bool | Iterable[str] = False
    # Adapting vectors have little way to go, and large steps would only shake them.
    starting_scale, step_factor = 0.1, 0.3

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_scale(self.scale))
        object.__setattr__(self, "vectors", _knowledge(self.vectors))
        if not isinstance(self.frozen, bool):
            object.__setattr__(self, "frozen", _listed(self.frozen))

    def bind(self, data: Dataset, dim: int) -> RowPrior:
        tables, variances, usual, frame = self.vectors
        if (found := tables[0].shape[1]) != dim:
            raise ValueError(f"The pretrained vectors have {found} dimensions, and the model {dim}")
        if (used := tables[0][tables[0].index.isin(data.words)]).empty:
            raise ValueError(
                f"The pretrained vectors have none of the words, such as {data.words[0]!r}"
            )
        if not isinstance(self.frozen, bool):
            find_names("frozen word", dict.fromkeys(used.index, 0), self.frozen)
        if usual is None and len(used) > dim:
            usual = float(np.sqrt(used.var().mean()))  # vectors come in any units
        words, contexts = (
            self._beliefs(*side, usual or STARTING_SCALE)
            for side in zip(data.names, tables, variances, strict=True)
        )
        return RowPrior(data.names, (words, contexts), self.scale, self.starting_scale, frame=frame)

    def _beliefs(
        self, names: list[str], table: pd.DataFrame, variances: np.ndarray, usual: float
    ) -> RowBeliefs:
        beliefs = RowBeliefs.none(len(names), table.shape[1])
        indices = pd.Index(table.index, dtype=object).get_indexer(names)
        known, rows = torch.from_numpy(indices >= 0), indices[indices >= 0]
        beliefs.centers[known] = torch.from_numpy(table.to_numpy()[rows]).float()
        beliefs.variances.fill_(usual**2)
        beliefs.variances[known] = torch.from_numpy(variances[rows]).float()
        beliefs.scaled.copy_(known)
        frozen = self.frozen if isinstance(self.frozen, bool) else pd.Index(names).isin(self.frozen)
        beliefs.pinned[known & torch.as_tensor(frozen)] = True
        return beliefs


@dataclass(frozen=True, eq=False)
class Anchors(_Informed):
    """Gives the first dimension a meaning, by fixing some words there (Hurtado Bodell et al. 2019).

    The fitted vectors keep that dimension, so ``fit[word][0]`` places any word on it.

    Args:
        positive: Words whose first coordinate is fixed at ``value``.
        negative: Words whose first coordinate is fixed at minus ``value``.
        neutral: Words whose first coordinate is fixed at zero.
        value: How far each end is from zero.
        scale: Of the ``Normal`` prior on all the other coordinates. By default ``fit`` chooses it.

    >>> prior = Anchors(["cat", "dog"], ["rice", "soup"])
    >>> fit = bw.fit(bw.SkipGram(4, prior=prior), corpus, "map", steps=30)
    >>> bool(fit["horse"][0] > 0 > fit["bread"][0])
    True
    """

    positive: Iterable[str]
    negative: Iterable[str]
    neutral: Iterable[str] = ()
    _: KW_ONLY
    value: float = 1.0
    scale: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_scale(self.scale))
        check_positive("value", self.value)
        for name in ("positive", "negative", "neutral"):
            object.__setattr__(self, name, list(dict.fromkeys(_listed(getattr(self, name)))))
        words = pd.Index([*self.positive, *self.negative, *self.neutral])
        if not (self.positive and self.negative):
            raise ValueError("Anchors needs at least one positive and one negative word")
        if words.has_duplicates:
            raise ValueError(f"{words[words.duplicated()][0]!r} is in two lists of anchors")

    def bind(self, data: Dataset, dim: int) -> RowPrior:
        words, contexts = (RowBeliefs.none(size, dim) for size in data.shape)
        lists = enumerate((self.negative, self.neutral, self.positive), -1)
        signs = {word: sign for sign, listed in lists for word in listed}
        rows = find_names("anchor", {name: k for k, name in enumerate(data.words)}, signs)
        words.centers[rows, 0] = torch.tensor(list(signs.values())) * float(self.value)
        words.pinned[rows, 0] = True
        return RowPrior(data.names, (words, contexts), self.scale, is_anchored=True)


def _listed(words: Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(map(str, words))


def _knowledge(vectors: Any) -> Knowledge:
    match vectors:
        case Knowledge():
            return vectors
        case EarlierFit():
            return vectors.knowledge()
        case str() | PathLike():
            table = read_vectors(vectors)
        case pd.DataFrame():
            table = vectors
        case Mapping():
            table = pd.DataFrame(np.array(list(vectors.values())), list(vectors))
        case (
            object(wv=object(vectors=rows, index_to_key=keys))
            | object(vectors=rows, index_to_key=keys)
        ):  # gensim's model, or its vectors
            table = pd.DataFrame(rows, keys)
        case _:
            raise TypeError(
                f"vectors must be a Fit, a path, gensim vectors or a dict, not {vectors!r:.60}"
            )
    table = table.rename(index=str).astype(np.float32).copy()
    if table.index.has_duplicates or not np.isfinite(table.to_numpy()).all():
        raise ValueError("Pretrained vectors must be finite, with one row for each word")
    return Knowledge([table, table[:0]], [np.zeros(len(table)), np.zeros(0)])
