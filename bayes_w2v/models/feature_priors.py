"""Priors under which a word's vector is drawn around the sum of its features' vectors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayes_w2v.common.checks import check_integer, check_share
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.models.feature_table import FeatureTable
from bayes_w2v.models.priors import STARTING_SCALE, Prior, SphericalNormal, checked_scale

type Labels = str | Iterable[str] | None
type Described = Mapping[str, Labels] | pd.Series | pd.DataFrame | Callable[[str], Labels]

# Held-out English and Russian text is predicted best near this share, and nearly as well from 0.4
# to 0.8. The scale, which is chosen for each corpus, makes up for the rest.
_SHARE = 0.6
# Of coordinate descent, at the start and after each step. On 69,000 words, three from zero come
# within 1% of the least loss.
_FIRST_SWEEPS, _SWEEPS = 3, 1


@dataclass(frozen=True, eq=False, repr=False)
class FeaturePrior(Prior):
    """``Features`` or ``Subwords``, laid out for one vocabulary."""

    source: _ByFeatures
    table: FeatureTable
    scale: float | None = None
    starting_scale = STARTING_SCALE
    is_informed = True

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        scale = self.scale or STARTING_SCALE
        if name != "word_vectors":
            with plate:
                return pyro.sample(name, SphericalNormal(scale, dim))
        with pyro.plate("features", len(self.table.names)):
            relevance = pyro.sample("feature_scales", dist.LogNormal(0.0, 1.0))
            typical = scale * self.source.share**0.5
            features = pyro.sample("feature_vectors", SphericalNormal(typical * relevance, dim))
        with plate:
            own = self.row_precisions(0).rsqrt()
            return pyro.sample(name, SphericalNormal(own, dim, loc=self.table.sums(features)))

    @property
    def name(self) -> str:
        return self.source.name

    def __repr__(self) -> str:
        return f"{self.name}({len(self.table.names):,} features, scale={self.scale})"

    def bind(self, data: Dataset, dim: int) -> FeaturePrior:
        if data.words == self.table.words:
            return self
        return FeaturePrior(self.source, self.source.bind(data, dim).table, self.scale)

    def row_precisions(self, side: int) -> Tensor:
        precision = torch.tensor((self.scale or STARTING_SCALE) ** -2)
        return precision if side else precision / (1 - self.source.share * self.table.has_features)

    def conditional_modes(self, words: Tensor, earlier: dict[str, Tensor]) -> dict[str, Tensor]:
        """Given the words, the features are a ridge regression, and their scales its evidence's."""
        size = len(self.table.names)
        features = earlier["feature_vectors"] if earlier else torch.zeros(size, words.shape[1])
        relevance = earlier["feature_scales"] if earlier else torch.ones(size)
        ridge = self._ridge(relevance)
        self.table.regress_(features, words, ridge, _SWEEPS if earlier else _FIRST_SWEEPS)
        return {
            "feature_scales": self.table.relevance(features, relevance, ridge),
            "feature_vectors": features,
        }

    def scaled_deviations(self, side: int, vectors: Tensor, modes: dict[str, Tensor]) -> Tensor:
        return vectors if side else vectors - self.table.sums(modes["feature_vectors"])

    def new_words(
        self, words: list[str], sites: Mapping[str, np.ndarray]
    ) -> dict[str, tuple[np.ndarray, float]]:
        rows, residual = self.table.rows(words), 1 - self.source.share
        ridge = self._ridge(torch.tensor(sites["feature_scales"])).numpy()
        unknown = rows.power(2) @ (1 / (self.table.support + ridge))  # the features' own variance
        precisions = (self.scale or STARTING_SCALE) ** -2 / (residual * (1 + unknown))
        found = zip(words, rows @ sites["feature_vectors"], precisions, unknown, strict=True)
        return {word: (mean, float(precision)) for word, mean, precision, known in found if known}

    def stored(self) -> dict[str, object]:
        table = self.table
        own = {"features": table.names, "support": table.support, "share": self.source.share}
        return own | self.source.description(table.words)

    def _ridge(self, relevance: Tensor) -> Tensor:
        """A word's own variance over each feature's."""
        return (1 - self.source.share) / self.source.share / relevance.square()


@dataclass(frozen=True, eq=False)
class _ByFeatures(Prior):
    _: KW_ONLY
    scale: float | None = None
    share: float = _SHARE
    is_informed = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_scale(self.scale))
        object.__setattr__(self, "share", float(check_share("share", self.share)))

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        raise ValueError(f"{self.name} needs a vocabulary, so it cannot simulate")

    def bind(self, data: Dataset, dim: int) -> FeaturePrior:
        table = FeatureTable.of(self.features_of, data.words, data.word_counts)
        if not table.names:
            raise ValueError(
                f"Under this {self.name} prior no two words share a feature. The first word, "
                f"{data.words[0]!r}, has {self.features_of(data.words[0])[:5] or 'none'}."
            )
        return FeaturePrior(self, table, self.scale)

    def features_of(self, word: str) -> list[str]:
        raise NotImplementedError

    def description(self, words: list[str]) -> dict[str, object]:
        """What a file keeps of ``features_of``, for a fit of these ``words``."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Subwords(_ByFeatures):
    """Draws each word's vector around those of its character n-grams (Bojanowski et al. 2017).

    Rare words then borrow from their relatives, and words outside the vocabulary get vectors too.
    This is ``Features`` with the n-grams as the features. Each end of a word has a mark.

    Args:
        shortest, longest: The range of the n-grams' lengths, in characters.
        scale, share: As for ``Features``.

    >>> Subwords(4, 4).features_of("cats")
    ['<cat', 'cats', 'ats>']
    >>> fit = bw.fit(bw.SkipGram(4, prior=Subwords()), corpus, "map", steps=30)
    >>> "horses" in fit, fit["horses"].shape
    (False, (4,))
    """

    shortest: int = 3
    longest: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shortest", check_integer("shortest", self.shortest))
        object.__setattr__(self, "longest", check_integer("longest", self.longest, self.shortest))

    def features_of(self, word: str) -> list[str]:
        marked, lengths = f"<{word}>", range(self.shortest, self.longest + 1)
        return [marked[at : at + n] for n in lengths for at in range(len(marked) - n + 1)]

    def description(self, words: list[str]) -> dict[str, object]:
        return {"lengths": [self.shortest, self.longest]}


@dataclass(frozen=True, eq=False)
class Features(_ByFeatures):
    """Draws each word's vector around the sum of its features' vectors, which are fitted too.

    Frequent words follow their data, and rare ones borrow from the words that share a feature with
    them. A word outside the vocabulary gets a vector from its features alone.

    Args:
        features: A word's feature, or a list of them, such as its lemma or its category: a dict or
            a Series by word, a DataFrame by word with a column for each kind, or a function.
        scale: The standard deviation of a coordinate. By default ``fit`` chooses it.
        share: How much of that variance comes from a word's features.

    >>> kinds = {word: k for k, topic in enumerate(TOPICS) for word in topic} | {"llama": 0}
    >>> fit = bw.fit(bw.SkipGram(4, prior=Features(kinds)), corpus, "map", steps=30)
    >>> fit.most_similar("llama", topn=1)["word"][0] in TOPICS[0]
    True
    """

    features: Described = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.features):
            object.__setattr__(self, "features", _by_word(self.features))

    def features_of(self, word: str) -> list[str]:
        given = self.features
        return _listed(given(word) if callable(given) else given.get(word))

    def description(self, words: list[str]) -> dict[str, object]:
        listed = words if callable(self.features) else self.features
        return {"by_word": [[word, self.features_of(word)] for word in listed]}


def _by_word(given: object) -> dict[str, list[str]]:
    """A word may stand in several rows, as in a thesaurus."""
    found: dict[str, list[str]] = {}
    match given:
        case pd.DataFrame():
            columns = [(f"{name}=", column) for name, column in given.items()]
        case pd.Series() | Mapping():
            columns = [("", given)]
        case _:
            raise TypeError(
                f"features must be a dict, a Series, a DataFrame or a function, not {given!r:.60}"
            )
    for prefix, column in columns:
        for word, labels in column.items():
            found.setdefault(str(word), []).extend(prefix + label for label in _listed(labels))
    return found


def _listed(labels: object) -> list[str]:
    several = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    return [str(label) for label in several if pd.isna(label) is not True and label != ""]
