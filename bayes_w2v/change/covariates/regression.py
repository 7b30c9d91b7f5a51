"""Embedding regression (Rodriguez, Spirling and Stewart 2023), with tests across clusters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bayes_w2v.change.covariates.design import Design, Term, parse, typed, variables
from bayes_w2v.change.covariates.usage import Noisy, Usage
from bayes_w2v.change.evidence.context_space import space_of
from bayes_w2v.change.evidence.passages import WordUses
from bayes_w2v.change.evidence.sign_flips import (
    FEWEST_DEGREES,
    MOST_CLUSTERS,
    NEEDED,
    Effect,
    counted,
    sign_flip_test,
)
from bayes_w2v.common.checks import check_share
from bayes_w2v.common.display import Table, without_math
from bayes_w2v.common.isolation import isolated, isolated_methods
from bayes_w2v.common.notices import warn
from bayes_w2v.data.corpus import Corpus
from bayes_w2v.posterior.belief import Words
from bayes_w2v.reading.labels import check_present, cluster_ids
from bayes_w2v.results.fit import Fit
lazy from bayes_w2v.change.covariates import plots

_ALPHA = 0.05  # at which a size is called detectable
_FEWEST_DEGREES_FOR_A_VECTOR = 1.5  # three clusters; Student's t widens the interval to suit
_CURVE_POINTS = 25


@isolated
def regress(
    fit: Fit,
    corpus: Corpus,
    word: Words,
    formula: str,
    *,
    cluster: str | None = None,
    level: float = 0.9,
) -> Regression:
    """How the contexts of a word depend on the covariates of its documents.

    Args:
        fit: Any fit of text, this corpus's or another's. It only lends its vectors.
        corpus: Made from a table, whose columns the formula names.
        word: A word of the corpus, or a list whose uses are pooled. The fit need not know it.
        formula: In formulaic's language, as in ``"party * gender + C(congress) + np.log(age)"``.
        cluster: The column that names the independent units. By default they are the corpus's.
        level: The probability of every interval.

    Returns:
        A ``Regression``, whose ``table`` has a size and a p-value for each term of the formula.

    >>> bool(regress(point, dated, "cat", "year").table.loc["year", "p"] < 0.001)
    True
    """
    parsed, level = parse(formula), check_share("level", level)
    if not isinstance(cluster, str | None):
        raise TypeError("cluster= names a column. Give a list of labels to Corpus(cluster=).")
    uses = WordUses.of(fit, corpus, word)
    names = variables(parsed)
    columns = uses.corpus.covariates(dict.fromkeys([*names, *filter(None, [cluster])]))
    columns = columns.loc[np.unique(uses.documents)]
    table = pd.DataFrame({name: typed(columns[name]) for name in names})
    if cluster is not None:
        check_present("cluster", columns[cluster])
        ids = pd.Series(cluster_ids(columns[cluster]), columns.index)
        # A copy is in the cluster of its original.
        originals = uses.uses.text.originals[uses.uses.owners]
        clusters = ids.loc[uses.documents].groupby(originals).transform("first")
        uses = replace(uses, clusters=clusters.to_numpy())
    if (lacking := table.isna()).any(axis=None):
        which, table = ", ".join(table.columns[lacking.any()]), table.dropna()
        if table.empty:
            raise ValueError(f"Every document with this word lacks a value of {which}")
        warn(f"Left out {len(lacking) - len(table):,} of {len(lacking):,} documents: no {which}")
        uses = uses.select(np.isin(uses.documents, table.index))
    unit = "cluster" if cluster else uses.corpus.unit
    return Regression(fit, uses, Design.of(parsed, table), unit, cluster, level)


@isolated_methods
class Regression:
    """The result of ``regress``.

    Attributes:
        table: A row for each term, with the others held fixed. ``size`` is the distance between the
            word's mean contexts in two categories, or for one standard deviation of a number, free
            of noise; unrelated words are about 1.4 apart. It lies from ``low`` to ``high``. ``p``
            tests that it is zero, with ``df`` degrees of freedom, and would be under 0.05 four
            times in five for a size of ``detectable``.
        counts: The ``uses``, ``documents`` and ``clusters`` that it rests on.

    >>> list(regression.table)
    ['size', 'low', 'high', 'p', 'detectable', 'df']
    """

    def __init__(
        self,
        fit: Fit,
        uses: WordUses,
        design: Design,
        unit: str,
        cluster: str | None,
        level: float,
    ) -> None:
        self._fit, self._uses, self._design, self._unit = fit, uses, design, unit
        self.words, self.level, self._terms = uses.words, level, design.terms
        self._labels = [*design.table, *filter(None, [cluster])]
        self._rows = design.table.index.get_indexer(uses.documents)
        self.counts = {
            "uses": len(self._rows),
            "documents": len(design.table),
            "clusters": int(uses.cluster_ids.max()) + 1,
        }
        self._columns, self._values = _by_cluster(uses, design.matrix[self._rows])
        effect = self._effects()
        low, high = effect.interval(level)
        columns = {"size": effect.size, "low": low, "high": high, "p": effect.p}
        columns |= {"detectable": effect.detectable(_ALPHA), "df": effect.degrees}
        self.table = Table(columns, pd.Index(list(self._terms), name="term"))

    def _effects(self) -> Effect:
        effects, refusals = [], []
        for name, term in self._terms.items():
            tested = self._columns[..., term.columns] @ self._design.units(term)
            if not tested.size:
                effects.append(np.array(Effect.untested(1)))
                refusals.append(f"{name} does not vary apart from the other terms")
                continue
            effect = sign_flip_test(
                self._values[None], tested[None], self._columns[None][..., term.controls]
            )
            effects.append(np.array(effect))
            if np.isnan(effect.p[0]):
                reason = "too few" if effect.degrees[0] < FEWEST_DEGREES else "all alike"
                refusals.append(f"for {name} they are {reason}{self._smallest(term)}")
        message = f"{self._support}: {'; '.join(refusals)}. {NEEDED}"
        if len(refusals) == len(effects):
            raise ValueError(f"Nothing can be tested. {message}")
        if refusals:
            warn(f"Not every term can be tested. {message}")
        return Effect._make(np.hstack(effects))

    def _smallest(self, term: Term) -> str:
        if not term.is_categorical:
            return ", since a few hold most of its variation"
        table = self._design.table[term.variables].iloc[self._rows]
        counts = pd.Series(self._uses.clusters, table.index).groupby(self._sides(term)).nunique()
        values = table[self._sides(term) == counts.idxmin()].iloc[0]
        return f", with {counts.min()} for {' and '.join(map(str, values))}"

    def at(self, values: Mapping[str, object] | None = None, /, **more: object) -> Usage:
        """Predict how the word is used at some values of the covariates.

        The covariates that are not named keep each document's own values, and are averaged over.

        Args:
            values: A dict from covariates to values, for names that cannot be keywords.
            **more: The same as keywords, as in ``party="D"``.

        Returns:
            A ``Usage``, which has the word's vector there, and its similarities to other words.

        >>> regression.at(year=2000).vector.value.shape
        (4,)
        """
        values = {**(values or {}), **more}
        row = np.average(self._design.at(values)[self._rows], axis=0, weights=self._uses.weights)
        columns, inverse = self._columns, self._inverse
        shares = columns @ (inverse @ row)  # of each row in the estimate
        if not np.allclose(np.tensordot(shares, columns, 2), row, atol=1e-4):
            raise ValueError(f"No documents tell what the word's use would be at {values}")
        # Residuals are smaller than errors, which this undoes (Bell and McCaffrey 2002).
        leverage, axes = np.linalg.eigh(columns @ inverse @ columns.mT)
        turned = np.vecmat(shares, axes)
        lifted = np.matvec(axes, turned / np.sqrt(np.maximum(1 - leverage, 1e-6)))
        variances = np.square(shares).sum(axis=1)
        degrees = variances.sum() ** 2 / np.square(variances).sum() - 1
        # A cluster that is fitted exactly shows none of its noise.
        hidden = np.square(turned)[leverage > 1 - 1e-6].sum() / variances.sum()
        if degrees < _FEWEST_DEGREES_FOR_A_VECTOR or hidden > 0.5:
            raise ValueError(
                f"{self._support}, but its use at {values} rests on about {degrees + 1:.0f} of "
                "them, which is too few for an interval"
            )
        coefficients = inverse @ np.tensordot(columns, self._values, ((0, 1), (0, 1)))
        errors = np.vecmat(lifted, self._values - columns @ coefficients)
        matrix, offset = self._to_words
        vector = Noisy(row @ coefficients @ matrix + offset, errors @ matrix, degrees)
        return Usage(self._fit, self.words, vector, self.level, values)

    def passages(
        self,
        term: str | None = None,
        topn: int = 5,
        *,
        width: int = 100,
        columns: Iterable[str] = (),
    ) -> Table:
        """Quote the uses of the word that drive a term, from the text as it was written.

        Noise has such passages too, so read them beside the term's ``p``.

        Args:
            term: A row of ``table``; by default the first.
            topn: How many uses to give for each category, or for each end of a number.
            width: About how many characters to show on each side.
            columns: Other columns of the source to show.

        Returns:
            A table with each use's ``document``, its covariates and labels, and the ``passage``.
            ``leaning`` is how far the use lies toward its side, in the units of ``size``.

        >>> list(regression.passages("year"))
        ['document', 'year', 'leaning', 'passage']
        """
        term = next(iter(self._terms)) if term is None else term
        if term not in self._terms:
            raise ValueError(f"The terms are {', '.join(self._terms)}, but not {term!r}")
        own, matrix = self._terms[term], self._design.matrix[self._rows]
        tested = matrix[:, own.columns] @ self._design.units(own)
        leanings = self._uses.leanings(tested, matrix[:, own.controls])
        labels = [*self._labels, *([columns] if isinstance(columns, str) else columns)]
        return self._uses.passages(leanings, self._sides(own), labels, topn, width)

    def plot(self, covariate: str | None = None, words: Words = (), ax: Axes | None = None) -> Axes:
        """Plot each term's size, or the word's similarity to other words along a covariate.

        Args:
            covariate: The column to put on the horizontal axis. Without one, the sizes are shown.
            words: With a covariate, the words whose similarity to show.
            ax: Matplotlib axes to draw on; by default new ones.

        Returns:
            The axes.

        >>> regression.plot().get_xlabel()
        'Size of the effect, with 90% interval'
        >>> regression.plot("year", ["dog", "rice"]).get_xlabel()
        'year'
        """
        title = ", ".join(f"“{word}”" for word in self.words)
        if covariate is None:
            return plots.sizes(self.table, title, self.level, ax)
        values, is_curve = self._design.values(covariate, _CURVE_POINTS)
        if not (words := [words] if isinstance(words, str) else list(words)):
            raise ValueError(f"Name the words whose similarity to show along {covariate}")
        found = [self.at({covariate: value}).similarity(words) for value in values]
        return plots.similarities(
            pd.Index(values, name=covariate), is_curve, words, found, title, ax
        )

    def _sides(self, term: Term) -> np.ndarray:
        """Of each use: its category or, for numbers, whether each is above its mean."""
        table = self._design.table[term.variables].iloc[self._rows].reset_index(drop=True)
        numbers = table.select_dtypes(exclude="category").columns
        if term.is_categorical and len(numbers):  # as in I(year > 1917)
            columns = self._design.matrix[self._rows][:, term.columns]
            return np.unique(columns, axis=0, return_inverse=True)[1]
        for name in numbers:
            table[name] = table[name] > table[name].mean()
        return table.groupby(term.variables).ngroup().to_numpy()

    @cached_property
    def _inverse(self) -> np.ndarray:
        products = np.tensordot(self._columns, self._columns, ((0, 1), (0, 1)))
        return np.linalg.pinv(products, 1e-12, hermitian=True)

    @cached_property
    def _to_words(self) -> tuple[np.ndarray, np.ndarray]:
        return space_of(self._fit).to_words(self._fit.vectors)

    @property
    def _support(self) -> str:
        uses = counted(len(self._rows), "use")
        clusters = counted(self.counts["clusters"], self._unit)
        return f"{', '.join(self.words)!r} has {uses} in {clusters}"

    def __repr__(self) -> str:
        return f"{self._support}\n{self.table.to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:.3g}".format)
        return without_math(f"<p>{escape(self._support)}</p>{table}")


def _by_cluster(uses: WordUses, matrix: np.ndarray) -> list[np.ndarray]:
    """The weighted design and mean contexts, as (clusters, rows, columns).

    Clusters past the limit are dealt onto the others, which leaves them independent. A cluster
    needs no more rows than the design has columns.
    """
    roots, clusters = np.sqrt(uses.weights)[:, None], uses.cluster_ids % MOST_CLUSTERS
    blocks = []
    for rows in pd.Series(clusters).groupby(clusters).indices.values():
        basis, lengths, axes = np.linalg.svd(roots[rows] * matrix[rows], full_matrices=False)
        kept = lengths > 1e-9 * lengths[0]
        blocks.append(
            ((lengths[:, None] * axes)[kept], basis[:, kept].T @ (roots[rows] * uses.means[rows]))
        )
    height = max(len(block) for block, _ in blocks)
    return [
        np.stack([np.pad(block, ((0, height - len(block)), (0, 0))) for block in side])
        for side in zip(*blocks, strict=True)
    ]
