"""``Fit``: what every method returns. The work is in the modules beside it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.data.window import Weighting
from bayes_w2v.results import evaluation, files, queries, scoring
from bayes_w2v.results.calibration import Calibration
from bayes_w2v.results.estimate import Bounds, Estimate, as_estimate
from bayes_w2v.results.frame import Frame
from bayes_w2v.results.inference_data import to_arviz
from bayes_w2v.results.parameters import Parameters
from bayes_w2v.results.plots import Plots
from bayes_w2v.results.posterior import Posterior

Words = str | Iterable[str]
Path = str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Fitted vectors, and their uncertainty unless the method was MAP.

    Attributes:
        history: A row per step: the log joint or the ELBO, and its parts.
        settings: All that a methods section needs.
        calibration: How much intervals are widened, by word frequency; ``None`` if they are not.
        diagnostics: R-hat and effective sample sizes from NUTS; ``None`` otherwise.

    >>> post.similarity("cat", "dog").low > post.similarity("cat", "bread").high
    True
    """

    parameters: Parameters
    frame: Frame
    posterior: Posterior | None
    history: pd.DataFrame
    settings: dict[str, Any]
    weighting: Weighting | None
    calibration: Calibration | None = None
    diagnostics: pd.DataFrame | None = None
    prior_sites: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def words(self) -> list[str]:
        return self.parameters.words.names

    @property
    def contexts(self) -> list[str]:
        return self.parameters.contexts.names

    @property
    def word_counts(self) -> np.ndarray:
        return self.parameters.words.counts

    @property
    def dim(self) -> int:
        return self.parameters.words.vectors.shape[1]

    @cached_property
    def vectors(self) -> np.ndarray:
        """(words, dim), in the canonical frame."""
        return self.frame.view(self.parameters.tables.left).numpy()

    @cached_property
    def context_vectors(self) -> np.ndarray:
        """(contexts, dim), in the canonical frame."""
        return self.frame.view(self.parameters.tables.right, side=1).numpy()

    @cached_property
    def unit_vectors(self) -> np.ndarray:
        """``vectors`` scaled to length 1."""
        return torch.nn.functional.normalize(self.frame.view(self.parameters.tables.left)).numpy()

    @property
    def sites(self) -> dict[str, np.ndarray]:
        """The raw value of each of the Pyro model's latent sites."""
        sites = {f"{side.kind}_vectors": side.vectors for side in self.parameters.sides}
        biases = {f"{side.kind}_bias": side.bias for side in self.parameters.sides if side.has_bias}
        return sites | biases | self.prior_sites

    def __getitem__(self, words: Words) -> np.ndarray:
        return self.vectors[self.parameters.words.find(words)].copy()

    def __contains__(self, word: object) -> bool:
        return str(word) in self.parameters.words.places

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Any:
        return iter(self.words)

    def similarity(self, first: Words, second: Words, level: float = 0.9) -> Estimate:
        """The cosine of two words' vectors. Lists pair up, and give arrays.

        >>> post.similarity("cat", ["dog", "bread"]).value.shape
        (2,)
        """
        find = self.parameters.words.find
        return queries.estimate_pairs(queries.similarity, self, find(first), find(second), level)

    def energy(self, word: Words, context: Words, level: float = 0.9) -> Estimate:
        """Minus the dot product and the biases: P(context | word) is proportional to exp(-energy).

        >>> post.energy("cat", "dog").value < post.energy("cat", "bread").value
        True
        """
        return self._ask_pairs(queries.energy, word, context, level)

    def probability(
        self, context: Words, given: Words, level: float = 0.9, *, log: bool = False
    ) -> Estimate:
        """P(context | given), or its log, exactly normalized.

        >>> round(float(post.probability(post.contexts, given="cat").value.sum()), 4)
        1.0
        """
        query = queries.log_probability if log else queries.probability
        return self._ask_pairs(query, given, context, level)

    def estimate(
        self,
        function: Callable[[np.ndarray], Any],
        words: Words,
        level: float = 0.9,
        *,
        bounds: Bounds = None,
    ) -> Estimate:
        """Any statistic of some words' vectors, which ``function`` gets as one (words, dim) array.

        ``bounds`` are the statistic's limits, such as ``(-1, 1)``; the interval stays inside them.

        >>> gap = post.estimate(lambda v: np.linalg.norm(v[0] - v[1]), ["cat", "bread"])
        >>> gap.low < gap.value < gap.high
        True
        """
        places = self.parameters.words.find(words).ravel()
        draws, shape = queries.statistic(self, function, places, bounds)
        return as_estimate(draws.summary(level), shape, level)

    def most_similar(
        self, positive: Words = (), negative: Words = (), topn: int = 10, level: float = 0.9
    ) -> pd.DataFrame:
        """The nearest words by cosine, with intervals. Several words make an analogy (3CosAdd).

        >>> list(post.most_similar(["cat", "bread"], negative="dog", topn=3))
        ['word', 'similarity', 'low', 'high', 'count']
        """
        find = self.parameters.words.find
        return queries.most_similar(
            self, find(positive).ravel(), find(negative).ravel(), topn, level
        )

    def score(self, test: Corpus | PairCounts) -> float:
        """The mean log P(context | word) per pair of ``test``, exactly normalized.

        A corpus is counted with this fit's vocabulary, window and weights.

        >>> -3 < post.score(corpus) < 0
        True
        """
        return scoring.score(self, scoring.test_counts(self, test))

    def elbo(self) -> Estimate:
        """The ELBO of the fitted guide before any widening; ``sd`` is its Monte Carlo error.

        >>> post.elbo().value < 0
        True
        """
        if "elbo" not in self.settings:
            raise ValueError(f"A {self.settings['method']} fit has no ELBO; use method='vi'")
        value, error = self.settings["elbo"], self.settings["elbo_error"]
        return Estimate(value, error, value - 1.645 * error, value + 1.645 * error, 0.9)

    def evaluate_word_pairs(self, pairs: Path | Iterable[Any]) -> pd.Series:
        """Spearman's correlation of cosines with ratings, from rows of word, word and rating.

        >>> post.evaluate_word_pairs([("cat", "dog", 9), ("cat", "bread", 2)])["score"].round(3)
        np.float64(1.0)
        """
        return evaluation.word_pairs(self.words, self.unit_vectors, pairs)

    def evaluate_analogies(self, questions: Path | Iterable[Any], limit: int = 30_000) -> pd.Series:
        """Accuracy on "a is to b as c is to d", among the ``limit`` most frequent words.

        >>> post.evaluate_analogies([("cat", "dog", "bread", "rice")])["used"]
        np.float64(1.0)
        """
        top = np.argsort(-self.word_counts, kind="stable")[:limit]
        return evaluation.analogies([self.words[i] for i in top], self.unit_vectors[top], questions)

    def to_arviz(self, words: Words = (), pairs: Iterable[tuple[str, str]] = ()) -> Any:
        """Draws for ArviZ: each pair's ``similarity``, and each word's ``raw_vector``.

        >>> post.to_arviz(pairs=[("cat", "dog")]).posterior["similarity"].shape
        (1, 1000, 1)
        """
        return to_arviz(self, self.parameters.words.find(words).ravel(), list(pairs))

    @property
    def plot(self) -> Plots:
        """Every plot: ``map``, ``neighbors``, ``history`` and ``calibration``."""
        return Plots(self)

    def save(self, path: Path) -> None:
        """Write one file for ``load``. An earlier file stays whole until the new one is."""
        files.write(self, path)

    def _ask_pairs(
        self, query: queries.PairQuery, words: Words, contexts: Words, level: float
    ) -> Estimate:
        places = self.parameters.words.find(words), self.parameters.contexts.find(contexts)
        return queries.estimate_pairs(query, self, *places, level)

    def __repr__(self) -> str:
        settings = self.settings
        return (
            f"Fit({settings['model']} by {settings['method']}, {len(self):,} words, "
            f"{self.dim} dimensions, prior {settings['prior']}; {settings['intervals']})"
        )


def load(path: Path) -> Fit:
    """Read a saved fit. The file holds only arrays and JSON, so loading runs no code.

    >>> post.save(folder / "animals.w2v")
    >>> load(folder / "animals.w2v").words == post.words
    True
    """
    return Fit(**files.read(path))
