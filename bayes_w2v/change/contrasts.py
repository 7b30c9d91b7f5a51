"""Statistics across slices, from joint draws."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike

from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import Bounds, Draws, Estimate, Numbers, as_estimate
from bayes_w2v.posterior.posterior import Posterior
from bayes_w2v.posterior.slices import Slices
from bayes_w2v.results.questions.associations import effect_size
from bayes_w2v.results.questions.directions import Directions


class JointDraw:
    """One draw of the vectors of all slices, which ``SlicedFit.contrast`` passes to a function.

    The slices are drawn together, so the noise that they share cancels in a difference.

    >>> changing.contrast(lambda draw: draw.at(2000)["cat"] - draw.at(1900)["cat"]).value.shape
    (4,)
    """

    def __init__(
        self, fit: Belief, slices: Slices, posterior_of: Callable[[int], Posterior | None]
    ) -> None:
        self._fit, self._slices = fit, slices
        self._sampling = cache(lambda k: fit.sampling_of(posterior_of(k)))
        self._draw, self._prior_only = 0, False  # draw 0 is the fitted vectors
        self._find, self._drawn = cache(slices.find), cache(self._draws)
        self.correction = cache(self._correction)

    def at(self, *label: Hashable) -> SliceDraw:
        """Get one slice of this draw.

        Args:
            *label: A time, a group, or a time and a group.

        Returns:
            A ``SliceDraw``.

        >>> changing.contrast(lambda draw: draw.at(2000)["cat"]).value.shape
        (4,)
        """
        return SliceDraw(self, self._find(label))

    def estimate(
        self, function: Callable[[JointDraw], ArrayLike], level: float, bounds: Bounds
    ) -> Estimate:
        value = np.asarray(function(self), np.float64)
        draws = Draws.of(value.ravel(), None, bounds)
        if (sampling := self._sampling(0)) is not None:
            raw, words = [], np.zeros((1, 1), np.int64)
            for _ in range(sampling.vector_draws(words[0]).shape[1]):
                self._draw += 1
                raw.append(np.ravel(function(self)))
            draws = Draws.of(value.ravel(), raw, bounds, lambda x: sampling.deviations(x, words))
        return as_estimate([draws], value.shape, level, self._prior_only, signed=True)

    def vector(self, word: str, number: int) -> np.ndarray:
        if self._draw == 0:
            row = self._fit.parameters.words.find(word)
            self._prior_only |= bool(self._slices.word_totals[number, row] == 0)
        return self._drawn(word, number)[self._draw].copy()

    def _draws(self, word: str, number: int) -> np.ndarray:
        words, slices = self._fit.parameters.words, self._slices
        rows = words.find([word])
        mean = words.vectors[rows] + slices.loadings[number] @ slices.drift[:, rows[0]]
        found = [self._fit.frame.view(torch.from_numpy(mean))]
        if (sampling := self._sampling(number)) is not None:
            found.append(sampling.vector_draws(rows)[0])
        return torch.cat(found).numpy()

    def _correction(self, word: str) -> float:
        directions = Directions(self._fit, corrected=True)
        return float(directions.corrections(directions.find([word]))[0])


@dataclass
class SliceDraw:
    """One slice of a ``JointDraw``. Its answers are plain numbers, without intervals.

    >>> changing.contrast(lambda draw: draw.at(1900).similarity("cat", "dog")).low > 0
    True
    """

    joint: JointDraw
    number: int

    def __getitem__(self, words: Words) -> np.ndarray:
        """Get the vectors of words in this slice.

        Args:
            words: A word, or a list of them.

        Returns:
            An array of shape (dim,) for a word, or (words, dim) for a list.

        >>> changing.contrast(lambda draw: draw.at(1900)[["cat", "dog"]]).value.shape
        (2, 4)
        """
        if isinstance(words, str):
            return self.joint.vector(words, self.number)
        return np.stack([self[str(word)] for word in words])

    def similarity(self, first: Words, second: Words) -> Numbers:
        """The cosine between words in this slice.

        Args:
            first, second: Each is a word or a list. Two lists are paired in order.

        Returns:
            A number, or an array with one for each pair.

        >>> changing.contrast(lambda draw: draw.at(2000).similarity("cat", "rice")).low > 0
        True
        """
        a, b = self[first], self[second]
        return (a * b).sum(axis=-1) / np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))

    def weat(self, x: Words, y: Words, a: Words, b: Words, *, corrected: bool = True) -> float:
        """The word embedding association test (Caliskan et al. 2017) in this slice.

        Args:
            x, y: The two lists of target words.
            a, b: The two lists of attribute words.
            corrected: As for ``Fit.weat``.

        Returns:
            The effect size, which is positive if ``x`` leans toward ``a`` more than ``y`` does.

        >>> lists = ["dog", "goat"], ["rice", "soup"], ["horse"], ["honey"]
        >>> changing.contrast(lambda draw: draw.at(1900).weat(*lists)).value > 0
        True
        """

        def units(words: Words) -> np.ndarray:
            listed = [words] if isinstance(words, str) else list(map(str, words))
            vectors = self[listed]
            lengths = [self.joint.correction(word) if corrected else 1.0 for word in listed]
            return vectors * (lengths / np.linalg.norm(vectors, axis=1))[:, None]

        axis = units(a).mean(axis=0) - units(b).mean(axis=0)
        return float(effect_size(units(x) @ axis, units(y) @ axis))
