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
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import Bounds, Estimate
from bayes_w2v.results.description import describe
from bayes_w2v.results.questions import associations, new_words
from bayes_w2v.results.questions.associations import Weat
from bayes_w2v.results.questions.directions import Term, Terms
from bayes_w2v.results.questions.neighbors import Target, Weighted
from bayes_w2v.results.questions.uncertainty import WordPosterior, uncertainty_table, word_posterior
from bayes_w2v.storage import exports, files
lazy from bayes_w2v.data.counts import PairData
lazy from bayes_w2v.reading.ratings import Benchmark
lazy from bayes_w2v.reading.tokens import Splitter
lazy from bayes_w2v.results.inference_data import Pairs, to_arviz
lazy from bayes_w2v.results.plots import Plots
lazy from bayes_w2v.results.questions import evaluation, items, pairs, scoring, unseen

type Path = str | PathLike[str]


@isolated_methods
@new_words.guessing_unknown_words
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Belief):
    """Fitted vectors with their uncertainty, and the questions that they can answer.

    ``fit`` and ``load`` return one, and it never changes. A MAP fit has no intervals, unless it was
    made with ``calibrate=True``, so its ``low`` and ``high`` are NaN. ``len(fit)`` is the number of
    words, and ``word in fit`` says whether it knows one.

    Questions about cosines take a vector wherever they take a word. It must be in the frame of
    ``vectors``. Unknown words raise one ``KeyError`` that names them all, unless a ``Subwords`` or
    ``Features`` prior can guess them. Such answers are marked ``prior_only``.

    Attributes:
        settings: A read-only dict of how the fit was made, such as its model, prior, method and
            seed.
        history: A DataFrame of the objective at each step.
        diagnostics: For NUTS, a DataFrame of R-hat and effective sample sizes. Otherwise ``None``.
        calibration: What the refits measured, or ``None``. Its ``table`` says how much wider the
            intervals are than those of the model's own posterior.

    >>> post.similarity("cat", "dog").low > post.similarity("cat", "bread").high
    True
    """

    # Word vectors

    def __getitem__(self, words: Words) -> np.ndarray:
        """Look up the vector of a word, or the vectors of several.

        Args:
            words: A word or a list of words.

        Returns:
            A copy, with the shape (dim,) for a word and (n, dim) for a list.

        >>> post[["cat", "dog"]].shape
        (2, 4)
        """
        return super().__getitem__(words)

    def _widened(self, words: list[str]) -> Self | None:
        return new_words.with_guesses(self, words)

    def similarity(
        self, first: Terms, second: Terms, level: float = 0.9, *, corrected: bool = False
    ) -> Estimate:
        """Estimate the cosine similarity of two words.

        Args:
            first: A word, a vector, or a list of them.
            second: Likewise. Two lists pair up item by item, and a single word pairs with every
                item of a list.
            level: The probability that an interval covers.
            corrected: Whether to correct for attenuation. Noise pulls a rare word's cosines toward
                zero, and this scales them as if each word were as reliable as a typical one. It
                needs a fit with refits.

        Returns:
            An ``Estimate``, which holds arrays if either argument is a list.

        >>> post.similarity("cat", ["dog", "bread"]).value.shape
        (2,)
        """
        return associations.similarity(self, first, second, level, corrected)

    def most_similar(
        self, positive: Weighted = (), negative: Weighted = (), topn: int = 10, level: float = 0.9
    ) -> Table:
        """Find the words nearest by cosine to a word, or to a sum of words as in an analogy.

        As in gensim, a word is added at length 1 and a vector at its own length (3CosAdd). Words
        that are named are left out of the answer. A word's own vector has that word's uncertainty,
        and any other vector counts as exact.

        The nearest words were partly lucky. A fit with refits allows for that, and gives the
        similarities and the order to expect in other text. So a rare word's similarity is below its
        plain cosine.

        Args:
            positive: A word, a vector, or a list that mixes words, vectors and weighted pairs such
                as ``("king", 2.0)``.
            negative: What to subtract, in the same form.
            topn: How many rows to return.
            level: The probability that an interval covers.

        Returns:
            A table with each ``word``, its ``similarity``, the interval from ``low`` to ``high``,
            and its ``count`` in the corpus.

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
        """Find the nearest words, and how likely each is to stay among them.

        Args:
            positive: A word, a vector, or a list that mixes words, vectors and weighted pairs such
                as ``("king", 2.0)``.
            negative: What to subtract, in the same form.
            topn: How many words count as the nearest.
            level: The probability that an interval covers.
            least: Words beyond the ``topn`` nearest are listed too, if their ``p_top`` is at least
                this.

        Returns:
            The table of ``most_similar``, with the column ``p_top``. That is the probability that
            the word would be among the ``topn`` nearest in a fit of as many other documents.

        >>> post.neighbors("cat", topn=5)["p_top"].gt(0.9).tolist()
        [True, True, True, True, True]
        """
        return Target(self, positive, negative).ranked(topn, level, least)

    def closer(
        self, word: Term, first: Term, second: Term, level: float = 0.9, *, corrected: bool = True
    ) -> Estimate:
        """Estimate how much closer a word is to one word than to another.

        Args:
            word: A word or a vector.
            first: The first word or vector to compare it with.
            second: The second one.
            level: The probability that an interval covers.
            corrected: Whether to correct cosines for each word's noise, as in ``similarity``. This
                has no effect on a fit without refits.

        Returns:
            An ``Estimate`` of the cosine with ``first`` minus the cosine with ``second``. Its
            ``p_positive`` is the probability that ``first`` is the closer one.

        >>> round(post.closer("cat", "dog", "bread").p_positive, 2)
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
        """Place words on a semantic axis, such as the one from "poor" to "rich".

        The axis runs between the mean unit vectors of two lists of words.

        Args:
            words: The words or vectors to place.
            positive: The words at the positive end of the axis.
            negative: The words at the negative end.
            level: The probability that an interval covers.
            corrected: Whether to correct cosines for each word's noise, as in ``similarity``. This
                has no effect on a fit without refits.

        Returns:
            A table with each ``word``, its cosine with the axis as ``projection``, the interval
            from ``low`` to ``high``, the probability ``p_positive`` that the cosine is above zero,
            and its ``count``.

        >>> table = post.project(["horse", "soup"], ["cat", "dog"], ["bread", "rice"])
        >>> table["p_positive"].tolist()
        [1.0, 0.0]
        """
        return associations.project(self, words, positive, negative, level, corrected)

    def weat(
        self, x: Terms, y: Terms, a: Terms, b: Terms, level: float = 0.9, *, corrected: bool = True
    ) -> Weat:
        """Run the Word Embedding Association Test (Caliskan et al. 2017).

        Args:
            x: The first list of target words, such as flowers.
            y: The second list of target words, such as insects.
            a: The first list of attribute words, such as pleasant ones.
            b: The second list of attribute words, such as unpleasant ones.
            level: The probability that an interval covers.
            corrected: Whether to correct cosines for each word's noise, as in ``similarity``. This
                has no effect on a fit without refits.

        Returns:
            A ``Weat``, which holds the effect size, its interval and the ``p_value`` of a
            permutation test. The effect is positive if ``x``, more than ``y``, leans to ``a``
            rather than to ``b``.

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
        """Estimate any statistic of some words' vectors, with its interval.

        Args:
            function: Takes an array (words, dim), and returns a number or an array. It is called
                once for each draw.
            words: The words whose vectors it gets, in this order.
            level: The probability that an interval covers.
            bounds: The statistic's limits, such as ``(-1, 1)``. The interval stays inside them.

        Returns:
            An ``Estimate`` in the shape that ``function`` returns.

        >>> gap = post.estimate(lambda v: np.linalg.norm(v[0] - v[1]), ["cat", "bread"])
        >>> gap.low < gap.value < gap.high
        True
        """
        return associations.statistic(self, function, words, bounds, level)

    def uncertainty(self, words: Words | None = None) -> Table:
        """Report how well each word's vector is known.

        Args:
            words: The words to report. By default all are, and then a large fit gives approximate
                angles.

        Returns:
            A table by word. ``degrees`` is the typical angle between the fitted vector and a draw,
            where 90 means that nothing is known. ``count`` is how often the word occurs,
            ``documents`` is how many hold it, and ``top_share`` is the largest share of its
            occurrences in one document.

        >>> bool(post.uncertainty().loc["cat", "degrees"] < 30)
        True
        """
        return uncertainty_table(self, words)

    def posterior(self, word: str) -> WordPosterior:
        """Get the distribution of one word's vector.

        Args:
            word: A word of the fit.

        Returns:
            A ``WordPosterior``, with its ``mean``, ``covariance`` and ``draws``.

        Raises:
            ValueError: If the fit has no intervals.

        >>> post.posterior("cat").covariance.shape
        (4, 4)
        """
        return word_posterior(self, word)

    def uncalibrated(self) -> Self:
        """Drop the refits, and take intervals from the model's own posterior.

        On real text those are too narrow, since the model takes all pairs to be independent.

        Returns:
            The fit as ``calibrate=False`` would have given it.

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
        """Learn a vector for a new word from example sentences, without fitting again.

        Args:
            word: A word that the fit lacks.
            sentences: Sentences that use it, each a string or a list of tokens.
            tokenizer: The corpus's tokenizer, if it was a function of your own.

        Returns:
            A new fit that also knows ``word``. All other vectors stay as they are.

        >>> wider = post.with_word("llama", ["dog llama sheep goat", "horse llama cat"])
        >>> wider.closer("llama", "cat", "rice").value > 0
        True
        """
        return new_words.with_word(self, str(word), sentences, tokenizer)

    # Pairs of a word and a context

    def energy(self, word: Words, context: Words, level: float = 0.9) -> Estimate:
        """Estimate the energy of a word with a context, which is low if they go together.

        P(context | word) is proportional to exp(-energy). The biases count as part of the energy.

        Args:
            word: A word or a list of words.
            context: A context or a list of them. Lists pair up as in ``similarity``.
            level: The probability that an interval covers.

        Returns:
            An ``Estimate``, which holds arrays if either argument is a list.

        >>> post.energy("cat", "dog").value < post.energy("cat", "bread").value
        True
        """
        return pairs.energy(self, word, context, level)

    def probability(
        self, context: Words, given: Words, level: float = 0.9, *, log: bool = False
    ) -> Estimate:
        """Estimate P(context | word), normalized over all contexts.

        Args:
            context: A context or a list of them.
            given: A word or a list of words. Lists pair up as in ``similarity``.
            level: The probability that an interval covers.
            log: Whether to give the natural logarithm of the probability.

        Returns:
            An ``Estimate``, which holds arrays if either argument is a list.

        >>> round(float(post.probability(post.contexts, given="cat").value.sum()), 4)
        1.0
        """
        return pairs.probability(self, given, context, level, log)

    def likely_contexts(
        self, word: str, topn: int = 10, level: float = 0.9, *, by: str = "association"
    ) -> Table:
        """List the contexts that the model expects around a word.

        Args:
            word: A word of the fit.
            topn: How many rows to return.
            level: The probability that an interval covers.
            by: What to rank by. ``"probability"`` favors contexts that are frequent anywhere, and
                ``"lift"`` favors rare ones. ``"association"`` is the probability times the log of
                the lift.

        Returns:
            A table with each ``context``, its ``probability`` given the word, the interval from
            ``low`` to ``high``, its ``lift`` and its ``count``. The lift is the probability over
            the context's usual frequency.

        >>> list(post.likely_contexts("cat", topn=2))
        ['context', 'probability', 'low', 'high', 'lift', 'count']
        """
        return pairs.likely_contexts(self, word, topn, by, level)

    def unseen_pairs(
        self, data: PairData, words: Words | None = None, topn: int = 10, level: float = 0.9
    ) -> Table:
        """List the pairs of two different words that the model expects most but the data lacks.

        Args:
            data: A ``Corpus`` or ``PairCounts``.
            words: The first words of the pairs to search. By default all are searched.
            topn: How many rows to return.
            level: The probability that an interval covers.

        Returns:
            A table with each ``word`` and ``context``, their ``expected`` count in ``data``, and
            the interval from ``low`` to ``high``.

        >>> list(post.unseen_pairs(bw.Corpus(["cat dog", "goat sheep"], min_count=1), topn=1))
        ['word', 'context', 'expected', 'low', 'high']
        """
        return unseen.unseen_pairs(self, data, words, topn, level)

    def spectrum(self, data: PairData, bins: int = 60, level: float = 0.9) -> Table:
        """Compare the energies of the pairs in the data with those that the model predicts.

        This is a posterior predictive check. It uses a weighted sample of the words.

        Args:
            data: A ``Corpus`` or ``PairCounts``.
            bins: How many rows to return.
            level: The probability that an interval covers.

        Returns:
            A table of densities by energy. ``seen`` is for the pairs in ``data``, and ``unseen``
            for all others. ``predicted`` is for pairs drawn from the model, with a band from
            ``low`` to ``high``.

        >>> list(post.spectrum(corpus))
        ['seen', 'unseen', 'predicted', 'low', 'high']
        """
        return pairs.spectrum(self, data, bins, level)

    # Items

    def predict(self, data: items.Values) -> Table:
        """Predict each item's value from the other items on its occasion. This is for ``EFE``.

        Args:
            data: ``Observations``, an array or a DataFrame, with the shape (occasions, items).

        Returns:
            A table of expected values, with a row for each occasion and a column for each item.

        >>> activity = np.random.default_rng(0).normal(size=(100, 5))
        >>> fit = bw.fit(bw.EFE(2, family="gaussian"), activity[:90], "map", steps=20)
        >>> fit.predict(activity[90:]).shape
        (10, 5)
        """
        return items.predict(self, data)

    def complements(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """List the items that go with an item most, such as products that are bought together.

        Args:
            item: An item or a word of the fit.
            topn: How many rows to return.
            level: The probability that an interval covers.

        Returns:
            A table with each ``item``, its ``lift`` over its usual frequency, the interval from
            ``low`` to ``high``, and its ``count``.

        >>> list(post.complements("cat", topn=2))
        ['item', 'lift', 'low', 'high', 'count']
        """
        return pairs.complements(self, str(item), topn, level)

    def substitutes(self, item: str, topn: int = 10, level: float = 0.9) -> Table:
        """List the items that keep the same company as an item, but seldom appear with it.

        It takes three times ``topn`` of the nearest items, and keeps the half with the lower lift.

        Args:
            item: An item or a word of the fit.
            topn: How many rows to return.
            level: The probability that an interval covers.

        Returns:
            A table with each ``item``, its ``similarity``, the interval from ``low`` to ``high``,
            its ``count`` and its ``lift``.

        >>> list(post.substitutes("cat", topn=2))
        ['item', 'similarity', 'low', 'high', 'count', 'lift']
        """
        return pairs.substitutes(self, str(item), topn, level)

    # How good the fit is

    def score(self, test: PairData | items.Values) -> float:
        """Measure how well the fit predicts held-out data. Higher is better.

        A corpus is counted with this fit's vocabulary, window and weights. If the fit has slices,
        each document is scored in its own.

        Args:
            test: A ``Corpus`` or ``PairCounts``. For ``EFE``, ``Observations`` or an array.

        Returns:
            The mean of log P(context | word) over the pairs, in nats. For ``EFE`` it is the mean
            log pseudo-likelihood of a cell.

        >>> -3 < post.score(corpus) < 0
        True
        """
        held_out = scoring.held_out_scores([self], test, most_clusters=1)
        return float(np.average(held_out.scores[0], weights=held_out.weights))

    def elbo(self) -> Estimate:
        """Get the evidence lower bound (ELBO) of a variational fit.

        Returns:
            An ``Estimate`` whose ``sd`` and interval show its Monte Carlo error.

        Raises:
            ValueError: If the method was not ``"vi"``.

        >>> post.elbo().value < 0
        True
        """
        if "elbo" not in self.settings:
            raise ValueError(f"A {self.settings['method']} fit has no ELBO; use method='vi'")
        value, error = self.settings["elbo"], self.settings["elbo_error"]
        return Estimate(value, error, value - 1.645 * error, value + 1.645 * error, 0.9)

    def evaluate_word_pairs(self, pairs: Benchmark, *, encoding: str | None = None) -> pd.Series:
        """Compare cosines with ratings of similarity, such as those of WordSim-353.

        Args:
            pairs: A file, or rows of two words and a rating.
            encoding: The encoding of the file, if it is not UTF-8.

        Returns:
            A Series with Spearman's correlation as ``score``, the number of pairs ``used``, and the
            number ``skipped`` for an unknown word.

        >>> post.evaluate_word_pairs([("cat", "dog", 9), ("cat", "bread", 2)])["score"].round(3)
        np.float64(1.0)
        """
        return evaluation.word_pairs(self.words, self.unit_vectors, pairs, encoding)

    def evaluate_analogies(
        self, questions: Benchmark, limit: int = 30_000, *, encoding: str | None = None
    ) -> pd.Series:
        """Measure the accuracy on analogies of the form "a is to b as c is to d".

        Args:
            questions: A file, or rows of four words.
            limit: Only this many of the most frequent words take part.
            encoding: The encoding of the file, if it is not UTF-8.

        Returns:
            A Series with the share of right answers as ``score``, the number of questions ``used``,
            and the number ``skipped`` for an unknown word.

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
        """The plots of this fit, such as ``fit.plot.neighbors("war")``. ``Plots`` lists them.

        >>> post.plot.history().get_xlabel()
        'Step'
        """
        return Plots(self)

    def to_arviz(
        self, words: Words = (), pairs: Pairs = (), *, data: PairData | None = None
    ) -> DataTree:
        """Export draws for ArviZ.

        Args:
            words: The words whose vectors to export.
            pairs: Pairs of words, as in ``[("cat", "dog")]``.
            data: A ``Corpus`` or ``PairCounts``. It adds each pair's observed ``count`` there, and
                posterior predictive draws of it.

        Returns:
            An ``xarray.DataTree``. Its posterior holds each pair's ``similarity`` and ``energy``,
            and each word's ``raw_vector``.

        >>> post.to_arviz(pairs=[("cat", "dog")]).posterior["similarity"].shape
        (1, 1000, 1)
        """
        return to_arviz(self, words, pairs, data)

    def save(self, path: Path) -> None:
        """Save the fit in one file, which ``load`` reads.

        Args:
            path: Where to write. A file that is already there stays whole until the new one is
                complete.

        >>> post.save(folder / "animals.w2v")
        """
        files.write(self, path)

    def save_word2vec(self, path: Path, *, binary: bool | None = None) -> None:
        """Save the word vectors alone, in word2vec's format, which most other tools read.

        Args:
            path: Where to write.
            binary: Whether to use the binary form. By default it is used if the name holds
                ``.bin``.

        >>> post.save_word2vec(folder / "animals.bin")
        >>> np.array_equal(bw.read_vectors(folder / "animals.bin"), post.vectors)
        True
        """
        exports.write_vectors(path, self.words, self.vectors, binary)

    def save_projector(self, folder: Path) -> None:
        """Save the word vectors for TensorFlow's Embedding Projector.

        Args:
            folder: Where to write ``vectors.tsv`` and ``metadata.tsv``.

        >>> post.save_projector(folder)
        >>> (folder / "metadata.tsv").read_text().split()[:2]
        ['word', 'count']
        """
        exports.write_projector(self, folder)

    def to_gensim(self) -> Any:
        """Convert the word vectors for gensim.

        Where gensim cannot be installed, use ``save_word2vec`` to write a file that it reads.

        Returns:
            A copy of the vectors as ``KeyedVectors``, with the words' counts.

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
