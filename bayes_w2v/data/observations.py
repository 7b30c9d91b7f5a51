"""Values of items on occasions: purchases by basket, ratings by user, or activity by moment."""

import copy
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_w2v.common.checks import check_share
from bayes_w2v.data.counts import Matrix
from bayes_w2v.data.dataset import Dataset, Settings
from bayes_w2v.data.names import distinct_names
from bayes_w2v.data.units import resampled_rows, split_rows
from bayes_w2v.reading.columns import table_column, table_matrix
from bayes_w2v.reading.labels import as_series, by_index, check_present, cluster_ids

_RUNS = 40  # twice the fewest units that calibrate well, so that each half has enough


class Observations(Dataset):
    """Values of items on occasions, such as products in baskets: the data for ``EFE``.

    An item that is not listed for an occasion has the value zero there.

    Args:
        data: A long DataFrame, with a row for each item on each occasion. Or a wide DataFrame, an
            array or a sparse matrix, with a row for each occasion and a column for each item.
        occasion, item: The columns of a long DataFrame that name the occasion and the item.
        value: Its column of values. Without one, each row counts 1.
        items: Names for the columns of an array or a matrix.
        neighbors: An (items, items) matrix whose row ``i`` weighs the contexts of item ``i``, or a
            DataFrame of one, labeled by item. By default every other item is a context.
        cluster: A label per occasion, or a column name: the independent unit. By default it is a
            run of consecutive occasions, which is safe for a time series too.

    >>> table = pd.DataFrame({"basket": [1, 1, 2], "product": ["tea", "milk", "tea"]})
    >>> Observations(table, occasion="basket", item="product")
    Observations(2 occasions, 2 items, 3 nonzero values)
    """

    def __init__(
        self,
        data: pd.DataFrame | Matrix,
        *,
        occasion: str | None = None,
        item: str | None = None,
        value: str | None = None,
        items: Iterable[object] | None = None,
        neighbors: pd.DataFrame | Matrix | None = None,
        cluster: str | Iterable[object] | None = None,
    ) -> None:
        if any(name is not None for name in (occasion, item, value)):
            matrix, occasions, items = table_matrix(data, occasion=occasion, item=item, value=value)
            if isinstance(cluster, str):
                labels = table_column(data, cluster, "cluster")
                cluster = labels.groupby(pd.DataFrame(data)[occasion], sort=False).first()
        elif isinstance(cluster, str):
            raise ValueError("cluster= can name a column only of a long table; pass the labels")
        elif isinstance(data, pd.DataFrame):
            if len(data.select_dtypes(exclude=["number", "bool"]).columns):
                raise ValueError(f"Name occasion= and item= among the columns {list(data.columns)}")
            matrix, occasions, items = data.to_numpy(np.float64), data.index, data.columns
        elif sparse.issparse(data) or np.ndim(data) == 2:
            matrix, occasions = data, pd.RangeIndex(np.shape(data)[0])
        else:
            raise TypeError(
                "data must be a DataFrame, a sparse matrix or an array of two dimensions"
            )
        self.matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        self.occasions = pd.Index(occasions)
        width = self.matrix.shape[1]
        items = range(width) if items is None else items
        self.words = self.contexts = distinct_names(items, "items")
        if len(self.words) != width:
            raise ValueError(f"There are {len(self.words)} items for {width} columns")
        if not (self.matrix.nnz and np.isfinite(self.matrix.data).all()):
            raise ValueError("Values must be finite, and not all zero. Fill or drop missing ones.")
        self.neighbors = None if neighbors is None else _graph(neighbors, self.words)
        self._unit, self.units = "run", np.arange(self.n_occasions) * _RUNS // self.n_occasions
        if cluster is not None:
            self._unit, self.units = "cluster", cluster_ids(self._labels(cluster))

    def _labels(self, cluster: Iterable[object]) -> pd.Series:
        """A Series that is indexed by the occasions is matched to them; all else by position."""
        labels = as_series("cluster", cluster)
        if isinstance(cluster, pd.Series) and self.occasions.isin(labels.index).all():
            labels = by_index("cluster", labels, self.occasions, np.ones(self.n_occasions, bool))
        if len(labels) != self.n_occasions:
            raise ValueError(f"cluster= needs a label for each of {self.n_occasions:,} occasions")
        check_present("cluster", labels)
        return labels

    @property
    def n_occasions(self) -> int:
        """The number of occasions, which are the rows of ``matrix``."""
        return int(self.matrix.shape[0])

    @property
    def unit(self) -> str:
        return self._unit

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units))

    @property
    def word_counts(self) -> np.ndarray:
        """For each item, the number of occasions on which it is not zero."""
        return np.bincount(self.matrix.indices, minlength=len(self.words))

    @property
    def settings(self) -> Settings:
        contexts = "all other items" if self.neighbors is None else "neighbors"
        return {"occasions": self.n_occasions, "unit": self.unit, "contexts": contexts}

    def expected_cells(self) -> float:
        return float(self.matrix.nnz)

    def split(self, test: float = 0.1, seed: int = 0) -> tuple[Observations, Observations]:
        """Divide the occasions at random into training and test data, keeping clusters whole.

        Args:
            test: About what share of the occasions to hold out.
            seed: Of the random choice.

        Returns:
            The training ``Observations`` and the test ones, with the same items.

        >>> [part.n_occasions for part in Observations(np.ones((80, 3))).split(0.25)]
        [60, 20]
        """
        sizes, rng = np.ones(self.n_occasions), np.random.default_rng(seed)
        chosen = split_rows(self.units, sizes, check_share("test", test), rng)
        return self.select(~chosen), self.select(chosen)

    def resample(self, rng: np.random.Generator) -> Observations:
        return self.select(resampled_rows(self.units, rng))

    def select(self, rows: np.ndarray) -> Observations:
        other = copy.copy(self)
        other.matrix, other.occasions = self.matrix[rows], self.occasions[rows]
        other.units = self.units[rows]
        return other

    def __repr__(self) -> str:
        return (
            f"Observations({self.n_occasions:,} occasions, {len(self.words):,} items, "
            f"{self.matrix.nnz:,} nonzero values)"
        )


def _graph(neighbors: pd.DataFrame | Matrix, items: list[str]) -> sparse.coo_array:
    """Without loops, and scaled to a mean weight of 1."""
    if isinstance(neighbors, pd.DataFrame):
        neighbors = neighbors.rename(index=str, columns=str).loc[items, items]
    graph = sparse.coo_array(neighbors, dtype=np.float64)
    if graph.shape != (len(items), len(items)):
        raise ValueError(f"neighbors must be {len(items)} by {len(items)} items, not {graph.shape}")
    edges = (graph.row != graph.col) & (graph.data != 0)
    weights = graph.data[edges]
    if not (len(weights) and weights.min() > 0 and np.isfinite(weights).all()):
        raise ValueError("neighbors must link some items, by finite weights that are not negative")
    ends = graph.row[edges], graph.col[edges]
    return sparse.coo_array((weights / weights.mean(), ends), graph.shape)
