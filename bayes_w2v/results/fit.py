"""``Fit``: what every method returns. Its methods are thin; the work is in ``questions``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from xarray import DataTree

from bayes_w2v.common.display import Table, summary_html
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.data.counts import PairData
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import Bounds, Estimate
from bayes_w2v.reading.ratings import Benchmark
from bayes_w2v.reading.tokens import Splitter
from bayes_w2v.results.description import describe
from bayes_w2v.results.questions import associations, evaluation, items, new_words, pairs, scoring
from bayes_w2v.results.questions.associations import Weat
from bayes_w2v.results.questions.directions import Term, Terms
from bayes_w2v.results.questions.neighbors import Target, Weighted
from bayes_w2v.results.questions.uncertainty import WordPosterior, uncertainty_table, word_posterior
from bayes_w2v.storage import exports, files
lazy from bayes_w2v.results.inference_data import Pairs, to_arviz
lazy from bayes_w2v.results.plots import Plots

type Path = str | PathLike[str]


@isolated_methods
@new_words.guessing_unknown_words
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Belief):
    """Fitted vectors, and their uncertainty unless the method was MAP. See also ``Belief``.

    In every method, ``level`` is the probability of the interval from ``low`` to ``high``, and
    ``topn`` is the number of rows. A ``Term`` is a word, or a vector (dim,) in the frame of
    ``vectors``. Unknown words raise one ``KeyError`` that names them all, unless a ``Subwords`` or
    ``Features`` prior can guess them; such answers are marked ``prior_only``. A fit with refits
    gives ``closer``, ``project`` and ``weat`` from cosines that are ``corrected``, as in
    ``similarity``.

    >>> post.similarity("cat", "dog").low > post.similarity("cat", "bread").high
    True
    """

    # Word vectors

    def __getitem__(self, words: Words) -> np.ndarray:
        """A word's vector (dim,), or a list's (n, dim).

        >>> post[["cat", "dog"]].shape
        (2, 4)
        """
        return super().__getitem__(words)

    def _widened(self, words: list[str]) -> Self | None:
        return new_words.with_guesses(self, words)

    def similarity(
        self, first: Terms, second: Terms, level: float = 0.9, *, corrected: bool = False
    ) -> Estimate:
        """The cosine of two words or vectors. Lists of n pair up, and give arrays of shape (n,).

        Noise pulls a rare word's cosines toward zero. If ``corrected``, each word is taken to be
        as reliable as a typical one, which needs a fit with refits.

        >>> post.similarity("cat", ["dog", "bread"]).value.shape
        (2,)
        """
        return associations.similarity(self, first, second, level, corrected)

    def most_similar(
        self, positive: Weighted = (), negative: Weighted = (), topn: int = 10, level: float = 0.9
    ) -> Table:
        """The words nearest by cosine to the sum of ``positive`` less ``negative`` (3CosAdd).

        As in gensim, each is a word, a vector, or a list that mixes words, vectors and pairs
        such as ``("king", 2.0)``. Only words that are named are left out of the answer. A word's
        own vector has that word's uncertainty, and any other vector counts as exact.

        The nearest words were partly lucky. In a fit with refits, ``similarity`` and the order are
        those to expect in other text, so a rare word's is below its plain cosine.

        >>> list(post.most_similar(["cat", "bread"], negative="dog", topn=3))
        ['word', 'similarity', 'low', 'high', 'count']
        >>> post.most_similar(post["cat"], topn=1)["word"][0]
        'cat'
        """
        target = Target(self, positive, negative)
        return target.table(target.nearest(topn), level)

    def neighbors(
        self,
        positive: Weighted = (),
        negative: Weighted = (),
        topn: int = 10,
        level: float = 0.9,
        *,
        least: float = 0.1,
    ) -> Table:
        """``most_similar``, with ``p_top``: the probability to be in the top ``topn`` of a refit.

        The refit is on as many other documents. Words below the top follow, if their probability
        is at least ``least``.

        >>> post.neighbors("cat", topn=5)["p_top"].gt(0.9).tolist()
        [True, True, True, True, True]
        """
        return Target(self, positive, negative).ranked(topn, level, least)

    def closer(
        self, word: Term, first: Term, second: Term, level: float = 0.9, *, corrected: bool = True
    ) -> Estimate:
        """The cosine of ``word`` with ``first``, less that with ``second``.

        >>> post.closer("cat", "dog", "bread").p_positive
        1.0
        """
        return associations.closer(self, word, first, second, level, corrected)

    def project(
        self,
        words: Terms,
        positive: Terms,
        negative: Terms,
        level: float = 0.9,
        *,
        corrected: bool = True,
    ) -> Table:
        """A row for each word, with its cosine to the axis from ``negative`` to ``positive``.

        Each end of the axis is the mean of its list's unit vectors.

        >>> table = post.project(["horse", "soup"], ["cat", "dog"], ["bread", "rice"])
        >>> table["p_positive"].tolist()
        [1.0, 0.0]
        """
        return associations.project(self, words, positive, negative, level, corrected)

    def weat(
        self, x: Terms, y: Terms, a: Terms, b: Terms, level: float = 0.9, *, corrected: bool = True
    ) -> Weat:
        """The WEAT effect size (Caliskan et al. 2017), with an interval and a permutation test.

        It is positive if the targets ``x``, more than ``y``, lean to the attributes ``a``
        rather than ``b``. ``Weat`` says which question each answers.

        >>> post.weat(["cat", "dog"], ["rice", "soup"], ["goat", "sheep"], ["bread"]).low > 1
        True
        """
        return associations.weat(self, level, corrected, x=x, y=y, a=a, b=b)

    def estimate(
        self,
        function: Callable[[np.ndarray], ArrayLike],
        words: Words,
        level: float = 0.9,
        *,
        bounds: Bounds = None,
    ) -> Estimate:
        """Any statistic of the vectors of ``words``, in the shape that ``function`` returns.

        ``function`` is called with one (words, dim) array for each draw. ``bounds`` are the
        statistic's limits, such as ``(-1, 1)``; the interval stays inside them.

        >>> gap = post.estimate(lambda v: np.linalg.norm(v[0] - v[1]), ["cat", "bread"])
        >>> gap.low < gap.value < gap.high
        True
        """
        return associations.statistic(self, function, words, bounds, level)

    def uncertainty(self, words: Words | None = None) -> Table:
        """By word, for all or some: ``count``, ``documents``, ``top_share`` and ``degrees``.

        ``degrees`` is the typical angle between the fitted vector and a draw; 90 is no knowledge.
        ``top_share`` is the largest share of the word's occurrences in one document. The whole
        table of a large fit is approximate; words that are named are always exact.

        >>> bool(post.uncertainty().loc["cat", "degrees"] < 30)
        True
        """
        return uncertainty_table(self, words)

    def posterior(self, word: str) -> WordPosterior:
        """One word's ``mean`` (dim,), ``covariance`` (dim, dim) and ``draws`` (draws, dim).

        >>> post.posterior("cat").covariance.shape
        (4, 4)
        """
        return word_posterior(self, word)

    def uncalibrated(self) -> Self:
        """The same fit with the model's own intervals, as ``calibrate=False`` would give them.

        >>> post.uncalibrated().similarity("cat", "dog").sd <= post.similarity("cat", "dog").sd
        True
        """
        if self.whole.calibration is None:
            return self
        settings = self.settings | {"intervals": "uncalibrated intervals"}
        origin = self.origin and (replace(self.origin[0], calibration=None), self.origin[1])
        return replace(self, calibration=None, settings=settings, origin=origin)

    def with_word(
        self, word: str, sentences: new_words.Sentences, *, tokenizer: Splitter | None = None
    ) -> Self:
        """A new fit that also knows ``word``, from example sentences. All else stays as it is.

        A sentence is a string or a list of tokens. Pass the corpus's ``tokenizer`` if it was yours.

        >>> wider = post.with_word("llama", ["dog llama sheep goat", "horse llama cat"])
        >>> wider.closer("llama", "cat", "rice").value > 0
        True
        """
        return new_words.with_word(self, str(word), sentences, tokenizer)

    # Pairs of a word and a context

    def energy(self, word: Words, context: Words, level: float = 0.9) -> Estimate:
        """The energy less the biases: P(context | word) is proportional to exp(-energy).

        Lists pair up as in ``similarity``.

        >>> post.energy("cat", "dog").value < post.energy("cat", "bread").value
        True
        """
        return pairs.energy(self, word, context, level)

    def probability(
        self, context: Words, given: Words, level: float = 0.9, *, log: bool = False
    ) -> Estimate:
        """P(context | given), or its ``log``, exactly normalized. Lists pair up, and give arrays.

        >>> round(float(post.probability(post.contexts, given="cat").value.sum()), 4)
        1.0
        """
        return pairs.probability(self, given, context, level, log)

    def likely_contexts(
        self, word: str, topn: int = 10, level: float = 0.9, *, by: str = "association"
    ) -> Table:
        """Contexts with their P(context | word), and its ``lift`` over their usual frequency.

        ``by="probability"`` favors contexts that are frequent anywhere, and ``"lift"`` rare ones.
        ``"association"`` ranks by the probability times the log of the lift.

        >>> list(post.likely_contexts("cat", topn=2))
        ['context', 'probability', 'low', 'high', 'lift', 'count']
        """
        return pairs.likely_contexts(self, word, topn, by, level)

    def unseen_pairs(
        self, data: PairData, words: Words | None = None, topn: int = 10, level: float = 0.9
    ) -> Table:
        """The pairs of two different words that ``data`` lacks, by their expected count there.

        ``data`` is a ``Corpus`` or ``PairCounts``. ``words`` limits the first word of each pair.

        >>> list(post.unseen_pairs(bw.Corpus(["cat dog", "goat sheep"], min_count=1), topn=1))
        ['word', 'context', 'expected', 'low', 'high']
        """
        return pairs.unseen_pairs(self, data, words, topn, level)

    def spectrum(self, data: PairData, bins: int = 60, level: float = 0.9) -> Table:
        """Densities of the energy, in ``bins`` rows, from a sample of words that stands for all.

        They are of the pairs ``seen`` in ``data``, of the ``unseen`` ones, and of pairs
        ``predicted`` by the posterior, with a band.

        >>> list(post.spectrum(corpus))
        ['seen', 'unseen', 'predicted', 'low', 'high']
        """
        return pairs.spectrum(self, data, bins, level)

    # Items

    def predict(self, data: items.Values) -> Table:
        """For ``EFE``: each item's expected value on each occasion, from the other items alone.

        ``data`` is ``Observations``, an array or a DataFrame, (occasions, items) like the result.

        >>> activity = np.random.default_rng(0).normal(size=(100, 5))
        >>> fit = bw.fit(bw.EFE(2, family="gaussian"), activity[:90], "map", steps=20)
        >>> fit.predict(activity[90:]).shape
        (10, 5)
        """
        return items.predict(self, data)

    def complements(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """The items that go with ``item`` most often, by ``lift`` over their usual frequency.

        >>> list(post.complements("cat", topn=2))
        ['item', 'lift', 'low', 'high', 'count']
        """
        return pairs.complements(self, str(item), topn, level)

    def substitutes(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """Items that keep the same company as ``item``, but less often its own.

        Of the three times ``topn`` nearest items, these are in the half with the lower ``lift``.

        >>> list(post.substitutes("cat", topn=2))
        ['item', 'similarity', 'low', 'high', 'count', 'lift']
        """
        return pairs.substitutes(self, str(item), topn, level)

    # How good the fit is

    def score(self, test: PairData | items.Values) -> float:
        """The mean log P(context | word) per pair of ``test``, exactly normalized.

        A corpus is counted with this fit's vocabulary, window and weights, and each document is
        scored in its own slice if the fit has any. For ``EFE`` it is the mean log pseudo-likelihood
        per cell.

        >>> -3 < post.score(corpus) < 0
        True
        """
        held_out = scoring.held_out_scores([self], test, most_clusters=1)
        return float(np.average(held_out.scores[0], weights=held_out.weights))

    def elbo(self) -> Estimate:
        """The ELBO of the fitted guide; ``sd`` is its Monte Carlo error.

        >>> post.elbo().value < 0
        True
        """
        if "elbo" not in self.settings:
            raise ValueError(f"A {self.settings['method']} fit has no ELBO; use method='vi'")
        value, error = self.settings["elbo"], self.settings["elbo_error"]
        return Estimate(value, error, value - 1.645 * error, value + 1.645 * error, 0.9)

    def evaluate_word_pairs(self, pairs: Benchmark, *, encoding: str | None = None) -> pd.Series:
        """Spearman's correlation of cosines with ratings, as ``score``, ``used`` and ``skipped``.

        ``pairs`` is a file in this ``encoding``, or rows of word, word and rating.

        >>> post.evaluate_word_pairs([("cat", "dog", 9), ("cat", "bread", 2)])["score"].round(3)
        np.float64(1.0)
        """
        return evaluation.word_pairs(self.words, self.unit_vectors, pairs, encoding)

    def evaluate_analogies(
        self, questions: Benchmark, limit: int = 30_000, *, encoding: str | None = None
    ) -> pd.Series:
        """Accuracy on "a is to b as c is to d", among the ``limit`` most frequent words.

        ``questions`` is a file or rows of four words. The result is as in ``evaluate_word_pairs``.

        >>> post.evaluate_analogies([("cat", "dog", "bread", "rice")])["used"]
        np.float64(1.0)
        """
        top = np.argsort(-self.frequencies_from.word_counts, kind="stable")[:limit]
        words = [self.words[k] for k in top]
        return evaluation.analogies(words, self.unit_vectors[top], questions, encoding)

    # Plots, files and other tools

    def describe(self) -> str:
        """Describe this fit for the methods section of a paper.

        Returns:
            One paragraph on the data, the model, the prior, the method, what the intervals are
            across, the seed and the version. The works that it cites follow, one on each line.

        >>> print(post.describe())
        The corpus had 6,000 tokens in 300 documents. ... Intervals are across documents, ...
        References
        Bingham, E. et al. (2019). ...
        """
        return describe(self)

    @property
    def plot(self) -> Plots:
        """Every plot, as a method of ``Plots``.

        >>> post.plot.history().get_xlabel()
        'Step'
        """
        return Plots(self)

    def to_arviz(
        self, words: Words = (), pairs: Pairs = (), *, data: PairData | None = None
    ) -> DataTree:
        """Draws for ArviZ: each pair's ``similarity`` and ``energy``, each word's ``raw_vector``.

        ``data`` adds each pair's observed ``count`` there, and its posterior predictive draws.

        >>> post.to_arviz(pairs=[("cat", "dog")]).posterior["similarity"].shape
        (1, 1000, 1)
        """
        return to_arviz(self, words, pairs, data)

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
        exports.write_vectors(path, self.words, self.vectors, binary)

    def save_projector(self, folder: Path) -> None:
        """Write ``vectors.tsv`` and ``metadata.tsv`` for the Embedding Projector.

        >>> post.save_projector(folder)
        >>> (folder / "metadata.tsv").read_text().split()[:2]
        ['word', 'count']
        """
        exports.write_projector(self, folder)

    def to_gensim(self) -> Any:
        """A copy of the vectors as gensim's ``KeyedVectors``, with their counts.

        Where gensim cannot be installed, ``save_word2vec`` writes a file that it reads.

        >>> np.array_equal(post.to_gensim()["cat"], post["cat"])  # doctest: +SKIP
        True
        """
        return exports.to_gensim(self)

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
