"""A word's vector at chosen values of the covariates, and the questions about it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from bayes_w2v.common.checks import check_integer
from bayes_w2v.common.display import Table
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.posterior.belief import Words
from bayes_w2v.posterior.estimate import Estimate, interval_columns, interval_tails
from bayes_w2v.results.fit import Fit

_CANDIDATES = 100  # beyond topn, near either side: words far from both say nothing about the word
_FLIPS = 200  # luck is then known to a tenth of a standard error


@dataclass(frozen=True, eq=False)
class Noisy:
    """A vector (dim,) whose covariance is ``errors.T @ errors``, from a row for each cluster."""

    value: np.ndarray
    errors: np.ndarray
    degrees: float

    def luck(self, units: np.ndarray, count: int) -> float:
        """What noise adds to the ``count`` largest dot products with ``units``, by choosing them.

        It is measured on copies with fresh noise, which then hold twice as much. So where noise
        alone decides, they show the luck over the root of 2.
        """
        signs = np.random.default_rng(0).choice([-1, 1], (_FLIPS, len(self.errors)))
        noise = signs @ self.errors @ units.T
        chosen = np.argsort(-(units @ self.value + noise), axis=1)[:, :count]
        return np.sqrt(2) * np.take_along_axis(noise, chosen, axis=1).mean()

    def __sub__(self, other: Noisy) -> Noisy:
        degrees = min(self.degrees, other.degrees)
        return Noisy(self.value - other.value, self.errors - other.errors, degrees)

    def unit(self) -> Noisy:
        """Over its length without the noise, which would shrink the cosines of the rarer side."""
        products = self.errors @ self.errors.T
        # A squared length is not known to be under its own standard error.
        least = np.sqrt(2 * np.square(products - np.diag(products.diagonal())).sum())
        length = np.sqrt(max(self.value @ self.value - products.trace(), least, 1e-300))
        value, errors = self.value / length, self.errors / length
        return Noisy(value, errors - np.outer(errors @ value, value), self.degrees)

    def estimate(self, value: np.ndarray, sd: np.ndarray, level: float, bound: float) -> Estimate:
        """Of a statistic of this vector, which lies within ``bound`` of 0."""
        value = np.clip(value, -bound, bound)
        reach = sd * stdtrit(self.degrees, interval_tails(level)[1])
        low, high = np.clip([value - reach, value + reach], -bound, bound)
        positive = stdtr(self.degrees, value / (sd + 1e-300))
        numbers = [x if np.ndim(x) else float(x) for x in (value, sd, low, high, positive)]
        return Estimate(numbers[0], numbers[1], numbers[2], numbers[3], level, numbers[4])


@isolated_methods
@dataclass(frozen=True, eq=False, repr=False)
class Usage:
    """How a word is used at some values of the covariates: the result of ``Regression.at``.

    The intervals are across clusters. A similarity's also holds the other word's uncertainty, if
    the fit has any: a MAP fit's vectors count as exact.

    Attributes:
        values: The covariates' values that it is for.

    >>> regression.at(year=2000)
    Usage(cat at year=2000)
    """

    _fit: Fit
    _words: list[str]
    _vector: Noisy
    _level: float
    values: dict[str, object]

    @property
    def vector(self) -> Estimate:
        """An ``Estimate`` of the word's vector, in the coordinates of the fit's ``vectors``."""
        sd = np.linalg.norm(self._vector.errors, axis=0)
        return self._vector.estimate(self._vector.value, sd, self._level, np.inf)

    def similarity(self, words: Words) -> Estimate:
        """The cosine between this use of the word and other words, corrected for noise.

        Args:
            words: A word of the fit, or a list of them.

        Returns:
            An ``Estimate``, with a number for each word.

        >>> regression.at(year=2000).similarity("rice").low > 0.5
        True
        """
        return self._along(self._vector.unit(), words, 1)

    def most_similar(self, topn: int = 10) -> Table:
        """The words of the fit that are nearest to this use of the word.

        The top of a noisy ranking is partly there by chance. That bias is taken off the cosines.

        Args:
            topn: How many words to list.

        Returns:
            A table with each ``word``, its ``similarity`` with an interval, and its ``count``.

        >>> regression.at(year=2000).most_similar(1)["word"][0] in TOPICS[1]
        True
        """
        vector, rows = self._vector.unit(), self._nearest(check_integer("topn", topn) + _CANDIDATES)
        luck = vector.luck(self._fit.unit_vectors[rows], topn)
        return self._table(rows[:topn], "similarity", vector, luck, 1)

    def difference(self, other: Usage, words: Words) -> Estimate:
        """How much nearer some words are to this use than to another.

        Choose the words in advance. To search for them, use ``versus``.

        Args:
            other: Another ``Usage`` from the same regression.
            words: A word of the fit, or a list of them.

        Returns:
            An ``Estimate`` of the ``similarity`` here minus that at ``other``.

        >>> regression.at(year=2000).difference(regression.at(year=1900), "rice").low > 0
        True
        """
        return replace(self._along(self._gap(other), words, 2), signed=True)

    def versus(self, other: Usage, topn: int = 10) -> Table:
        """Find the words that best tell this use from another.

        Args:
            other: Another ``Usage`` from the same regression.
            topn: How many words to list for each side.

        Returns:
            A table of the words that are nearer here, and then those that are nearer to ``other``.
            Their ``difference`` in cosine is corrected for the search, as in ``most_similar``.

        >>> table = regression.at(year=2000).versus(regression.at(year=1900), topn=1)
        >>> table["word"][0] in TOPICS[1], table["word"][1] in TOPICS[0]
        (True, True)
        """
        gap, count = self._gap(other), _CANDIDATES + check_integer("topn", topn)
        rows = np.union1d(self._nearest(count), other._nearest(count))
        units = self._fit.unit_vectors[rows]
        gaps, luck = units @ gap.value, gap.luck(units, topn)
        rows, gaps = rows[np.argsort(-gaps)], -np.sort(-gaps)
        rows = np.append(rows[gaps > 0][:topn], rows[gaps < 0][-topn:])
        return self._table(rows, "difference", gap, luck, 2)

    def _gap(self, other: Usage) -> Noisy:
        if other._words is not self._words:
            raise ValueError("Both sides must come from one regression")
        return self._vector.unit() - other._vector.unit()

    def _along(self, vector: Noisy, words: Words, bound: float, luck: float = 0) -> Estimate:
        """The dot products with the unit vectors of ``words``, nearer to zero by ``luck``."""
        words = words if isinstance(words, str) else list(words)
        units = self._fit.unit_vectors[self._fit.parameters.words.find(words)]
        sd = np.linalg.norm(units @ vector.errors.T, axis=-1)
        if units.size and (length := np.linalg.norm(vector.value)):
            sd = np.hypot(sd, length * np.nan_to_num(self._fit.similarity(vector.value, words).sd))
        value = units @ vector.value
        return vector.estimate(value - np.clip(value, -luck, luck), sd, self._level, bound)

    def _nearest(self, count: int) -> np.ndarray:
        side = self._fit.frequencies_from.parameters.words
        allowed = side.totals > 0
        allowed[[side.indices[word] for word in self._words if word in side.indices]] = False
        order = np.argsort(-(self._fit.unit_vectors @ self._vector.value), kind="stable")
        return order[allowed[order]][:count]

    def _table(
        self, rows: np.ndarray, name: str, vector: Noisy, luck: float, bound: float
    ) -> Table:
        words = [self._fit.words[k] for k in rows]
        columns = {
            "word": words,
            **interval_columns(name, self._along(vector, words, bound, luck)),
        }
        return Table(columns).assign(count=self._fit.word_counts[rows])

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.values.items())
        return f"Usage({', '.join(self._words)} at {values or 'the average'})"
