"""The likelihood of a corpus in slices, each with its own word vectors and context biases."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.data.axes import Axis
from bayes_w2v.data.corpus import Corpus, corpus_of
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.kernels.logits import Logits
from bayes_w2v.models.likelihoods.likelihood import Likelihood
from bayes_w2v.models.likelihoods.sampled import Sampled
from bayes_w2v.models.likelihoods.sampled_counts import SampledCounts
from bayes_w2v.models.pair_models import SkipGram

_FEWEST_COLUMNS = 32  # that even the smallest slice samples for a word


def corpus_with(data: Dataset, names: Iterable[str], asker: str) -> tuple[Corpus, list[Axis]]:
    """The corpus behind ``data``, and its axes of these names."""
    corpus, axes = corpus_of(data), []
    for name in names:
        if corpus is None or name not in corpus.axes or len(corpus.axes[name].labels) < 2:
            raise ValueError(f"{asker} needs a Corpus with at least two values of {name}=")
        axes.append(corpus.axes[name])
    assert corpus is not None
    return corpus, axes


def split_by_slice(corpus: Corpus, axes: list[Axis]) -> dict[int, Corpus]:
    """The documents of each slice that has any, by its number."""
    ids = corpus.slice_ids(axes)
    return {k: corpus.with_text(corpus.text.select(ids == k)) for k in np.unique(ids).tolist()}


class BySlice[Member: Likelihood](Likelihood):
    """The sum of ``slices``, which are some of ``count``. ``slice_totals`` are (count, names)."""

    table_ndims = 3, 2, 1, 2

    def __init__(self, slices: dict[int, Member], count: int) -> None:
        self.slices, self.names = slices, next(iter(slices.values())).names
        self.slice_totals = words, contexts = [np.zeros((count, size)) for size in self.shape]
        for number, one in slices.items():
            words[number], contexts[number] = one.word_totals, one.context_totals
        self.word_totals, self.context_totals = words.sum(axis=0), contexts.sum(axis=0)

    def log_prob(self, logits: Logits) -> Tensor:
        each = by_slice(logits)
        return torch.stack([one.log_prob(each[k]) for k, one in self.slices.items()]).sum()


def by_slice(logits: Logits) -> list[Logits]:
    tables = zip(logits.raw.left, logits.raw.column_offset, strict=True)
    return [replace(logits, raw=logits.raw._replace(left=u, column_offset=b)) for u, b in tables]


class SlicedCounts(BySlice[SampledCounts], Sampled):
    """Sampled skip-gram counts of each slice that holds any pairs."""

    step_factor = 0.4  # the shared tables start from a fit of their own

    def __init__(
        self, subsets: dict[int, Corpus], count: int, columns: float, rng: np.random.Generator
    ) -> None:
        slices: dict[int, SampledCounts] = {}
        for number, subset in subsets.items():
            if (counts := subset.counts()).matrix.data.any():
                slices[number] = SampledCounts(counts, SkipGram(), columns, rng)
        if len(slices) < 2:
            raise ValueError("Fewer than two slices hold any pairs")
        super().__init__(slices, count)
        self.rng, self.information = rng, [self.word_totals, self.context_totals]
        self.usual_steps = min(one.usual_steps for one in slices.values())

    @property
    def members(self) -> list[Sampled]:
        return [*self.slices.values()]

    def set_effort(self, columns: float, step_share: float) -> None:
        for one in self.slices.values():
            # Fewer pairs leave less unseen mass, so fewer columns keep the same sampling noise.
            share = one.context_totals.sum() / self.context_totals.sum()
            fewer = max(columns * share, min(columns, _FEWEST_COLUMNS))
            one.set_effort(columns if columns >= self.shape[1] else fewer, step_share)

    def renormalize(self, rate: float = 1.0) -> None:
        for one in self.slices.values():
            one.renormalize(rate)

    def is_sound(self, logits: Logits) -> bool:
        return max(self.slices.values(), key=lambda one: one.word_totals.sum()).is_sound(logits)
