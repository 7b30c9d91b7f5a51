"""The pairs that a fit expects most, among those that some data lacks."""

import numpy as np
import torch
from scipy import sparse

from bayes_w2v.common.checks import check_integer
from bayes_w2v.common.display import Table
from bayes_w2v.data.counts import PairData
from bayes_w2v.kernels.logits import Logits, softmax_
from bayes_w2v.kernels.normalizers import Ceilings
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import flagged, interval_columns
from bayes_w2v.results.questions import queries, scoring

# Words are searched in rounds, the frequent first, and each round raises the bar for the next.
_FIRST_ROUND, _LARGEST_ROUND = 256, 4096


def unseen_pairs(
    fit: Belief, data: PairData, among: Words | None, topn: int, level: float
) -> Table:
    """The empty cells with the highest expected counts."""
    words, counts = np.unique(fit.parameters.words.select(among)), scoring.test_counts(fit, data)
    totals, logits = counts @ np.ones(counts.shape[1]), fit.parameters.logits
    best, itself = _Best(check_integer("topn", topn)), _same_names(fit)
    ceilings = Ceilings(logits, fit.parameters.contexts.totals)
    waiting, size = words[np.argsort(-totals[words])], _FIRST_ROUND
    # No cell expects more pairs than its word has.
    while len(waiting := waiting[totals[waiting] > best.bar]):
        words, waiting, size = waiting[:size], waiting[size:], min(2 * size, _LARGEST_ROUND)
        left_out = counts[words] + itself[words]
        most = totals[words] * ceilings(words, left_out, best.bar / totals[words])
        for block in logits.row_blocks(np.argsort(-most)):
            if len(at := block[most[block] > best.bar]):
                best.add(words[at], _expected(logits, words[at], totals, left_out[at]))
    rows, columns = best.cells.T
    chance = queries.estimate_pairs(queries.probability, fit, rows, columns, level)
    names = {"word": [fit.words[k] for k in rows], "context": [fit.contexts[k] for k in columns]}
    table = Table(names | interval_columns("expected", chance, totals[rows]))
    return flagged(table, chance.prior_only)


class _Best:
    """The ``size`` cells with the highest positive values so far, as rows and columns."""

    def __init__(self, size: int) -> None:
        self.size, self.values, self.cells = size, np.zeros(0), np.zeros((0, 2), np.int64)

    @property
    def bar(self) -> float:
        """What a cell has to exceed."""
        return self.values[-1] if len(self.values) == self.size else 0.0

    def add(self, rows: np.ndarray, values: torch.Tensor) -> None:
        top, columns = (x.numpy() for x in values.topk(min(self.size, values.shape[1]), dim=1))
        at = np.nonzero(top > self.bar)
        both = np.concatenate([self.values, top[at]])
        kept = np.argsort(-both, kind="stable")[: self.size]
        cells = np.vstack([self.cells, np.column_stack([rows[at[0]], columns[at]])])
        self.values, self.cells = both[kept], cells[kept]


def _expected(
    logits: Logits, words: np.ndarray, totals: np.ndarray, left_out: sparse.csr_array
) -> torch.Tensor:
    softmax_(chances := logits.at(logits.raw.left[words]))
    chances[left_out.nonzero()] = 0
    return chances.mul_(torch.from_numpy(totals[words, None]).float())


def _same_names(fit: Belief) -> sparse.csr_array:
    """Marks the cell of each word with itself as the context."""
    columns = np.array([fit.parameters.contexts.indices.get(word, -1) for word in fit.words])
    cells = np.flatnonzero(columns >= 0).astype(np.int32), columns[columns >= 0].astype(np.int32)
    return sparse.csr_array((np.ones(len(cells[0])), cells), (len(fit), len(fit.contexts)))
