"""``Fit``: what every method returns. The work is in the modules beside it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayes_w2v.data.corpus import Data
from bayes_w2v.data.tokens import Tokenizer
from bayes_w2v.data.vector_files import write_vectors
from bayes_w2v.data.window import Weighting
from bayes_w2v.display import Table, summary_html
from bayes_w2v.models.conditionals import PAIRED_FAMILIES, Conditional
from bayes_w2v.models.energies import is_tied
from bayes_w2v.results import (
    associations,
    evaluation,
    exports,
    files,
    items,
    new_words,
    predictions,
    queries,
    scoring,
)
from bayes_w2v.results.calibration import Calibration
from bayes_w2v.results.estimate import Bounds, Estimate, as_estimate
from bayes_w2v.results.frame import Frame
from bayes_w2v.results.inference_data import to_arviz
from bayes_w2v.results.neighbors import Target
from bayes_w2v.results.parameters import Parameters
from bayes_w2v.results.plots import Plots
from bayes_w2v.results.posterior import Posterior
from bayes_w2v.results.uncertainty import WordPosterior, uncertainty_table, word_posterior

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
    distribution: Posterior | None
    history: pd.DataFrame
    settings: dict[str, Any]
    weighting: Weighting | None
    calibration: Calibration | None = None
    diagnostics: pd.DataFrame | None = None
    prior_sites: dict[str, np.ndarray] = field(default_factory=dict)
    conditional: Conditional | None = None
    device: torch.device | None = None  # where held-out scores are computed; never saved
    origin: tuple[Any, int] | None = None  # for one slice: the whole fit, and the slice's number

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
        tables = self.parameters.sides[: 1 if is_tied(self.parameters.energy) else 2]
        sites = {f"{side.kind}_vectors": side.vectors for side in tables}
        biases = {f"{side.kind}_bias": side.bias for side in self.parameters.sides if side.has_bias}
        return sites | biases | self.prior_sites

    @property
    def energy_function(self) -> torch.nn.Module:
        """The model's energy, with its fitted weights.

        >>> post.energy_function
        Dot()
        """
        return self.parameters.energy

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
        self._check_paired()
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
    ) -> Table:
        """The nearest words by cosine, with intervals. Several words make an analogy (3CosAdd).

        >>> list(post.most_similar(["cat", "bread"], negative="dog", topn=3))
        ['word', 'similarity', 'low', 'high', 'count']
        """
        target = self._target(positive, negative)
        return target.table(target.nearest(topn), level)

    def neighbors(
        self,
        positive: Words = (),
        negative: Words = (),
        topn: int = 10,
        level: float = 0.9,
        *,
        least: float = 0.1,
    ) -> Table:
        """``most_similar``, with ``p_top``: the chance to be in the top ``topn`` of a refit.

        The refit is on as many other documents. Words below the top follow, if their chance is at
        least ``least``.

        >>> post.neighbors("cat", topn=5)["p_top"].round(1).tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0]
        """
        return self._target(positive, negative).ranked(topn, level, least)

    def closer(self, word: str, first: str, second: str, level: float = 0.9) -> Estimate:
        """The cosine of ``word`` with ``first``, less that with ``second``.

        >>> post.closer("cat", "dog", "bread").p_positive
        1.0
        """
        draws = associations.closer(self, *self.parameters.words.find([word, first, second]))
        return as_estimate(draws.summary(level), (), level, signed=True)

    def project(self, words: Words, positive: Words, negative: Words, level: float = 0.9) -> Table:
        """Each word's cosine with the axis from the mean ``negative`` to the mean ``positive``.

        >>> table = post.project(["horse", "soup"], ["cat", "dog"], ["bread", "rice"])
        >>> table["p_positive"].tolist()
        [1.0, 0.0]
        """
        lists = associations.find_lists(self, words=words, positive=positive, negative=negative)
        return associations.project(self, lists[0], lists[1], lists[2], level)

    def weat(self, x: Words, y: Words, a: Words, b: Words, level: float = 0.9) -> Estimate:
        """The WEAT effect size (Caliskan et al. 2017): positive if ``x`` leans to ``a`` more than
        ``y`` does, against ``b``. The interval is for these very lists.

        >>> post.weat(["cat", "dog"], ["rice", "soup"], ["goat", "sheep"], ["bread"]).low > 1
        True
        """
        draws = associations.weat(self, *associations.find_lists(self, x=x, y=y, a=a, b=b))
        return as_estimate(draws.summary(level), (), level, signed=True)

    def uncertainty(self, words: Words | None = None) -> Table:
        """For all words, or some: ``count``, ``documents``, ``top_share`` and ``degrees``.

        ``degrees`` is the typical angle between the fitted vector and a draw; 90 is no knowledge.
        ``top_share`` is the largest share of the word's occurrences in one document.

        >>> bool(post.uncertainty().loc["cat", "degrees"] < 30)
        True
        """
        return uncertainty_table(self, self._places(words))

    def posterior(self, word: str) -> WordPosterior:
        """The ``mean``, ``covariance`` and ``draws`` of one word's vector.

        >>> post.posterior("cat").covariance.shape
        (4, 4)
        """
        return word_posterior(self, self.parameters.words.find(str(word)))

    def likely_contexts(
        self, word: str, topn: int = 10, level: float = 0.9, *, by: str = "association"
    ) -> Table:
        """Contexts with their P(context | word), and its ``lift`` over their usual frequency.

        ``by="probability"`` favors contexts that are frequent anywhere, and ``"lift"`` rare ones.
        ``"association"`` ranks by the probability times the log of the lift.

        >>> list(post.likely_contexts("cat", topn=2))
        ['context', 'probability', 'low', 'high', 'lift', 'count']
        """
        self._check_paired()
        place = self.parameters.words.find(str(word))
        return predictions.likely_contexts(self, place, topn, by, level)

    def unseen_pairs(
        self, data: Data, words: Words | None = None, topn: int = 10, level: float = 0.9
    ) -> Table:
        """The pairs of two different words that ``data`` lacks and the fit expects most of.

        >>> list(post.unseen_pairs(bw.Corpus(["cat dog", "goat sheep"], min_count=1), topn=1))
        ['word', 'context', 'expected', 'low', 'high']
        """
        places = self._places(words)
        return predictions.unseen_pairs(self, scoring.test_counts(self, data), places, topn, level)

    def spectrum(self, data: Data, bins: int = 60, level: float = 0.9) -> Table:
        """Densities of the energy: of the pairs ``seen`` in ``data``, of the ``unseen`` ones, and
        of pairs ``predicted`` by the posterior, with a band. A sample of words stands for all.

        >>> list(post.spectrum(corpus))
        ['seen', 'unseen', 'predicted', 'low', 'high']
        """
        return predictions.spectrum(self, scoring.test_counts(self, data), bins, level)

    def with_word(
        self, word: str, sentences: str | Iterable[Any], *, tokenizer: Tokenizer | None = None
    ) -> "Fit":
        """A fit that also knows ``word``, from example sentences. All else stays as it is.

        >>> wider = post.with_word("llama", ["dog llama sheep goat", "horse llama cat"])
        >>> wider.closer("llama", "cat", "rice").value > 0
        True
        """
        return new_words.with_word(self, str(word), sentences, tokenizer)

    def score(self, test: Any) -> float:
        """The mean log P(context | word) per pair of ``test``, exactly normalized.

        A corpus is counted with this fit's vocabulary, window and weights, and each document is
        scored in its own slice if the fit has any. For ``EFE`` it is the mean log pseudo-likelihood
        per cell.

        >>> -3 < post.score(corpus) < 0
        True
        """
        held_out = scoring.HeldOut.of([self], test, parted=False)
        return float(np.average(held_out.scores[0], weights=held_out.weights))

    def predict(self, data: Any) -> Table:
        """For ``EFE``: each item's expected value on each occasion, from the other items alone.

        >>> activity = np.random.default_rng(0).normal(size=(100, 5))
        >>> fit = bw.fit(bw.EFE(2, family="gaussian"), activity[:90], "map", steps=20)
        >>> fit.predict(activity[90:]).shape
        (10, 5)
        """
        return items.predict(self, items.observed(self, data))

    def complements(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """The items that go with ``item`` most often, by ``lift`` over their usual frequency.

        >>> list(post.complements("cat", topn=2))
        ['item', 'lift', 'low', 'high', 'count']
        """
        self._check_paired()
        return items.complements(self, self.parameters.words.find(str(item)), topn, level)

    def substitutes(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """Items that keep the same company as ``item``, but less often its own.

        Of the three times ``topn`` nearest items, these are in the half with the lower ``lift``.

        >>> list(post.substitutes("cat", topn=2))
        ['item', 'similarity', 'low', 'high', 'count', 'lift']
        """
        self._check_paired()
        return items.substitutes(self, self.parameters.words.find(str(item)), topn, level)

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

    def to_arviz(
        self, words: Words = (), pairs: Iterable[tuple[str, str]] = (), *, data: Data | None = None
    ) -> Any:
        """Draws for ArviZ: each pair's ``similarity`` and ``energy``, each word's ``raw_vector``.

        ``data`` adds each pair's observed ``count`` there, and its posterior predictive draws.

        >>> post.to_arviz(pairs=[("cat", "dog")]).posterior["similarity"].shape
        (1, 1000, 1)
        """
        return to_arviz(self, self.parameters.words.find(words).ravel(), list(pairs), data)

    @property
    def plot(self) -> Plots:
        """Every plot: ``map``, ``neighbors``, ``uncertainty``, ``spectrum``, ``history`` and
        ``calibration``.

        >>> post.plot.history().get_xlabel()
        'Step'
        """
        return Plots(self)

    def save(self, path: Path) -> None:
        """Write one file for ``load``. An earlier file stays whole until the new one is.

        >>> post.save(folder / "animals.w2v")
        """
        files.write(self, path)

    def save_word2vec(self, path: Path, *, binary: bool | None = None) -> None:
        """Write the vectors alone, in word2vec's format: binary if the name holds ``.bin``.

        >>> post.save_word2vec(folder / "animals.bin")
        >>> np.array_equal(bw.read_vectors(folder / "animals.bin"), post.vectors)
        True
        """
        write_vectors(path, self.words, self.vectors, binary)

    def save_projector(self, folder: Path) -> None:
        """Write ``vectors.tsv`` and ``metadata.tsv`` for the Embedding Projector.

        >>> post.save_projector(folder)
        >>> (folder / "metadata.tsv").read_text().split()[:2]
        ['word', 'count']
        """
        exports.write_projector(self, folder)

    def to_gensim(self) -> Any:
        """A copy of the vectors as gensim's ``KeyedVectors``, with their counts.

        >>> np.array_equal(post.to_gensim()["cat"], post["cat"])
        True
        """
        return exports.to_gensim(self)

    def _places(self, words: Words | None) -> np.ndarray:
        return np.arange(len(self)) if words is None else self.parameters.words.find(words).ravel()

    def _check_paired(self) -> None:
        if self.conditional is not None and self.parameters.family not in PAIRED_FAMILIES:
            raise ValueError(
                "A Gaussian or nonnegative EFE defines no P(context | word); use energy"
            )

    def _target(self, positive: Words, negative: Words) -> Target:
        return Target(self, self._places(positive), self._places(negative))

    def _ask_pairs(
        self, query: queries.PairQuery, words: Words, contexts: Words, level: float
    ) -> Estimate:
        places = self.parameters.words.find(words), self.parameters.contexts.find(contexts)
        return queries.estimate_pairs(query, self, *places, level)

    @property
    def _title(self) -> str:
        state = "UNFINISHED " if self.settings.get("unfinished") else ""
        return state + (f"{self.settings['slice']}: " if "slice" in self.settings else "")

    def __repr__(self) -> str:
        settings = self.settings
        return (
            f"Fit({self._title}{settings['model']} by {settings['method']}, "
            f"{len(self):,} words, {self.dim} dimensions, prior {settings['prior']}; "
            f"{settings['intervals']})"
        )

    def _repr_html_(self) -> str:
        settings = self.settings
        facts = {
            "Words": f"{len(self):,}, in {self.dim} dimensions",
            "Pairs": f"{settings['pairs']:,.0f}",
            "Prior": f"{settings['prior']}, from {settings['prior_scale_from']}",
            "Uncertainty": settings["intervals"],
            "Time": f"{settings['seconds']:.1f} s",
        }
        return summary_html(f"{self._title}{settings['model']} by {settings['method']}", facts)
