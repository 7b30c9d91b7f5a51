"""The fit of a model whose vectors vary over time or between groups."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from bayes_w2v.change.contrasts import JointDraw
from bayes_w2v.change.drift import drift_passages, drift_table
from bayes_w2v.change.drifting import Drifting, shift_centers
from bayes_w2v.common.display import Table
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.data.corpus import Corpus
from bayes_w2v.models.model import Model
from bayes_w2v.posterior.belief import Words, slice_parameters
from bayes_w2v.posterior.estimate import Bounds, Estimate
from bayes_w2v.posterior.gaussian import GaussianPosterior
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.slices import DriftSampler, SlicePosterior, Slices
from bayes_w2v.results.fit import Fit
lazy from bayes_w2v.change.plots import SlicedPlots

type Across = Literal["time", "groups"] | None


@isolated_methods
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SlicedFit(Fit):
    """The result of ``fit`` under ``priors.RandomWalk`` or ``priors.Hierarchical``.

    A slice is one time, one group, or one group at one time. This is a ``Fit`` of the vectors that
    all slices share, with more methods for the slices. All slices have the same coordinates, so
    they need no alignment.

    >>> early, late = (changing.at(year).similarity("cat", "dog") for year in (1900, 2000))
    >>> early.low > late.high
    True
    """

    distribution: GaussianPosterior | None
    sliced: Slices

    @property
    def slices(self) -> Table:
        """A table of the number of ``documents`` and ``tokens`` in each slice.

        >>> changing.slices["documents"].to_dict()
        {1900: 150, 2000: 150}
        """
        columns = {"documents": self.sliced.documents, "tokens": self.sliced.counts.sum(axis=1)}
        return Table(columns, self.sliced.index)

    def at(self, *label: Hashable) -> Fit:
        """Get the vectors of one slice.

        Args:
            *label: A time, a group, or a time and a group. Any time within a bin finds that bin.

        Returns:
            An ordinary ``Fit``, which answers every question for that slice.

        >>> changing.at(2000).most_similar("cat", topn=1)["word"][0] in TOPICS[1]
        True
        """
        return self.at_number(self.sliced.find(label))

    def at_number(self, number: int) -> Fit:
        """The slice in this row of ``slices``.

        >>> changing.at_number(1).settings["slice"]
        '2000'
        """
        parameters = slice_parameters(self.parameters, self.sliced, number)
        settings = self.settings | {"slice": str(self.sliced.index[number])}
        distribution = self.slice_posterior(number, parameters)
        return Fit(
            program=self.program,
            parameters=parameters,
            frame=self.frame,
            distribution=distribution,
            weighting=self.weighting,
            history=self.history,
            settings=settings,
            calibration=None,  # it has that of the whole fit
            diagnostics=None,
            prior_sites=self.prior_sites,
            origin=(self, number),
        )

    def trajectory(self, first: str, second: str, level: float = 0.9) -> Table:
        """Follow the similarity of two words through the slices.

        Args:
            first, second: The two words.
            level: The probability of each interval.

        Returns:
            A table by slice, with the ``similarity``, its interval, and each word's count there.
            ``prior_only`` marks a slice that lacks one of the words, whose value comes from others.

        >>> list(changing.trajectory("cat", "dog"))
        ['similarity', 'low', 'high', 'count_first', 'count_second', 'prior_only']
        """
        rows = self.parameters.words.find([first, second])
        counts = self.sliced.counts[:, rows]
        labels = list(self.sliced.index)
        found = self.contrast(
            lambda fit: np.array([fit.at(label).similarity(first, second) for label in labels]),
            level,
            bounds=(-1, 1),
        )
        columns = {"similarity": found.value, "low": found.low, "high": found.high}
        support = {
            "count_first": counts[:, 0],
            "count_second": counts[:, 1],
            "prior_only": self.sliced.word_totals[:, rows].min(axis=1) == 0,
        }
        return Table(columns | support, self.sliced.index)

    def contrast(
        self,
        function: Callable[[JointDraw], ArrayLike],
        level: float = 0.9,
        *,
        bounds: Bounds = None,
    ) -> Estimate:
        """Estimate any statistic that compares slices, such as a change in similarity.

        Args:
            function: Computes the statistic, a number or an array, from a ``JointDraw``. It is
                called once for the fitted vectors and once for each draw of them.
            level: The probability of the interval.
            bounds: The lowest and the highest value that the statistic can take, if it has any.

        Returns:
            An ``Estimate``, with the probability that the statistic is positive.

        >>> changing.contrast(
        ...     lambda f: f.at(2000).similarity("cat", "rice")
        ...     - f.at(1900).similarity("cat", "rice")
        ... ).p_positive
        1.0
        """
        return JointDraw(self, self.sliced, self.slice_posterior).estimate(function, level, bounds)

    def drift(
        self,
        across: Across = None,
        level: float = 0.9,
        fdr: float = 0.05,
        *,
        words: Words | None = None,
    ) -> Table:
        """Test which words changed, and measure by how much.

        Args:
            across: ``"time"`` or ``"groups"``. By default it is time, if the fit has times.
            level: The probability of each interval.
            fdr: The false discovery rate: about this share of the marked words at most are false.
            words: Words that were chosen in advance, to test in place of the whole vocabulary.

        Returns:
            A table by word, with the largest change first.

            - ``change``, from ``low`` to ``high``, is the typical distance between the word's mean
              contexts in two slices, free of noise and in the units of ``regress``.
            - ``p`` tests that it is zero, and ``q`` allows for all the words that were tested.
            - ``changed`` marks the discoveries. These also show ``when`` they changed, and the
              neighbors that they ``gained`` and ``lost``.
            - A word without a mark may have changed by as much as ``high``. A change of the size
              ``detectable`` would be marked about four times in five.
            - ``prior_only`` marks a word that occurs at only one time, or in only one group.

        Raises:
            ValueError: If the corpus has too few clusters to test a change.

        >>> sorted(changing.drift().index[:2])
        ['bread', 'cat']
        >>> changing.drift(words=["cat"]).loc["cat", "when"]
        2000
        """
        return drift_table(self, self.sliced, self._axis(across), level, fdr, words)

    def passages(
        self,
        corpus: Corpus,
        word: str,
        topn: int = 5,
        *,
        across: Across = None,
        width: int = 100,
        columns: Words = (),
    ) -> Table:
        """Quote the uses that drive a word's ``drift``, from the text as it was written.

        Args:
            corpus: The corpus that was fitted.
            word: The word whose change to show.
            topn: How many uses to give from before and after the change, or from each group.
            across: As for ``drift``.
            width: About how many characters to show on each side.
            columns: Other columns of the source to show.

        Returns:
            A table like that of ``Regression.passages``.

        >>> changing.passages(dated, "cat", topn=1)["year"].tolist()
        [1900, 2000]
        """
        axis = self._axis(across)
        return drift_passages(self, self.sliced, axis, corpus, word, topn, width, columns)

    def _axis(self, across: Across) -> int:
        names = [axis.name for axis in self.sliced.axes]
        if across is not None and across not in names:
            raise ValueError(f"This fit varies across {' and '.join(names)}, not {across!r}")
        return names.index(across) if across else 0

    @property
    def plot(self) -> SlicedPlots:
        """Every plot of a ``Fit``, and ``trajectory``.

        >>> changing.plot.trajectory("cat", "dog").get_title()
        '“cat” and “dog”'
        """
        return SlicedPlots(self, self.sliced.axes[0], self.trajectory)

    def slice_posterior(
        self, number: int, parameters: Parameters | None = None
    ) -> SlicePosterior | None:
        """Where a slice's draws come from; ``None`` for MAP.

        >>> changing.slice_posterior(0).draws
        1000
        """
        shared = self.distribution
        if shared is None:
            return None
        words, contexts = (np.ones(len(side.names)) for side in self.parameters.sides)
        common = {field.name: getattr(shared, field.name) for field in fields(shared)}
        common["parameters"] = parameters or self.parameters
        return SlicePosterior(
            **common, shared=shared, slices=self.sliced, number=number, stretches=(words, contexts)
        )

    def _with_slices(self, static: Model) -> Model:
        slices = self.sliced
        tables = torch.from_numpy(slices.loadings), torch.from_numpy(slices.scales).float()
        prior = Drifting(static.prior, slices.axes, *tables, shift_centers(slices.context_totals))
        return replace(static, prior=prior)

    def _sampler(self) -> DriftSampler | None:
        return DriftSampler(self.distribution, self.sliced) if self.distribution else None
