"""The labels that slice a corpus: its times and its groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayes_w2v.checks import check_integer

_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Axis:
    """Slices in order, each with a label and, along time, a position.

    With ``edges``, slice ``k`` holds the values from ``edges[k]`` up to ``edges[k + 1]``, and is
    labeled by its start. ``kind`` is ``"name"``, ``"number"`` or ``"date"``; dates count in days.
    """

    name: str
    kind: str
    labels: list[Any]
    positions: list[float]
    edges: list[float] | None = None

    @classmethod
    def of_groups(cls, values: pd.Series) -> Axis:
        labels = sorted(set(map(_name, values.unique())))
        spellings: dict[str, str] = {}
        for label in labels:
            other = spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
            if other != label:
                raise ValueError(
                    f"groups= has both {other!r} and {label!r}. Spell them alike if they are one "
                    "group, and further apart if they are two."
                )
        return cls("groups", "name", labels, [0.0] * len(labels))

    @classmethod
    def of_times(cls, values: pd.Series, bins: Any) -> Axis:
        kind = _kind(values)
        if kind == "name":
            if bins is not None:
                raise ValueError(
                    "bins= needs numbers, or dates such as '2003-02-01', but time= has values "
                    f"like {values.iloc[0]!r}. Convert them with pandas.to_datetime(format=...)."
                )
            labels = _ordered_names(values)
            return cls("time", kind, labels, list(map(float, range(len(labels)))))
        numbers = _numbers(values, kind)
        if bins is None:
            starts = np.unique(numbers)
            return cls("time", kind, _labels(starts, kind), starts.tolist())
        edges = _edges(values, numbers, kind, bins)
        if numbers.min() < edges[0] or numbers.max() > edges[-1]:
            first, last = _labels(np.array([numbers.min(), numbers.max()]), kind)
            raise ValueError(f"bins= must cover all the times, from {first} to {last}")
        middles = (edges[1:] + edges[:-1]) / 2
        return cls("time", kind, _labels(edges[:-1], kind), middles.tolist(), edges.tolist())

    def find(self, values: Iterable[Any]) -> np.ndarray:
        """The slice of each value."""
        series = pd.Series(list(values), dtype=object)
        try:
            found = self._find(series)
        except TypeError, ValueError:
            found = np.full(len(series), -1)
        if (found < 0).any():
            raise KeyError(
                f"No slice of {self.name} holds {series[found.argmin()]!r}: {self.labels}"
            )
        return found

    def _find(self, values: pd.Series) -> np.ndarray:
        if self.kind == "name":
            return pd.Index(self.labels).get_indexer(values.map(_name))
        numbers = _numbers(values, self.kind)
        if self.edges is None:
            return pd.Index(self.positions).get_indexer(numbers)
        inside = (self.edges[0] <= numbers) & (numbers <= self.edges[-1])
        return np.where(inside, np.searchsorted(self.edges[1:-1], numbers, side="right"), -1)


def _name(value: Any) -> str:
    return normalize("NFC", str(value)).strip()


def _kind(values: pd.Series) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return "name"
    inferred = pd.api.types.infer_dtype(values.astype(object))
    if inferred in ("datetime", "datetime64", "date", "period"):
        return "date"
    for kind in ("number", "date"):
        try:
            _numbers(values, kind)
            return kind
        except TypeError, ValueError:
            continue
    return "name"


def _numbers(values: pd.Series, kind: str) -> np.ndarray:
    if kind == "number":
        return pd.to_numeric(values.astype(object)).to_numpy(np.float64)
    # Only ISO dates are read from text: in 01/02/2003 the day and the month are a guess.
    texts = values.map(lambda value: str(getattr(value, "start_time", value)))
    dates = pd.to_datetime(texts.astype(object), format="ISO8601", utc=True).dt.tz_localize(None)
    return (dates.to_numpy().astype("datetime64[s]") - np.datetime64(0, "s")) / _DAY


def _labels(numbers: np.ndarray, kind: str) -> list[Any]:
    if kind == "date":
        moments = np.rint(numbers * 86400).astype("datetime64[s]")
        return np.datetime_as_string(moments, "D" if (numbers % 1 == 0).all() else "s").tolist()
    return numbers.astype(int).tolist() if (numbers % 1 == 0).all() else numbers.tolist()


def _ordered_names(values: pd.Series) -> list[str]:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return list(map(_name, values.cat.categories))
    names = list(dict.fromkeys(map(_name, values.unique())))
    if len(names) > 2:
        raise ValueError(
            f"The order of times such as {names[0]!r} is not known. Pass numbers, dates such as "
            "'2003-02-01', or pandas.Categorical(times, categories=[...], ordered=True)."
        )
    return names


def _edges(values: pd.Series, numbers: np.ndarray, kind: str, bins: Any) -> np.ndarray:
    if isinstance(bins, str):
        if kind != "date":
            raise ValueError(f"bins={bins!r} is for dates. For numbers, pass a count or edges.")
        first, last = _labels(np.array([numbers.min(), numbers.max()]), kind)
        periods = pd.period_range(pd.Period(first, bins), pd.Period(last, bins), freq=bins)
        return _numbers(pd.Series([*periods, periods[-1] + 1]), kind)
    if isinstance(bins, Integral):
        is_whole = (numbers % 1 == 0).all()
        edges = np.linspace(
            numbers.min(), numbers.max() + is_whole, check_integer("bins", bins, 2) + 1
        )
        return np.unique(np.ceil(edges) if is_whole else edges)
    edges = _numbers(pd.Series(list(bins), dtype=object), kind)
    if len(edges) < 3 or (np.diff(edges) <= 0).any():
        raise ValueError("The edges in bins= must rise, and make at least two slices")
    return edges


def by_document(option: str, given: Any, lengths: np.ndarray) -> pd.Series:
    """The labels of the documents that are not empty, indexed by their positions."""
    keeps_type = isinstance(given, pd.Series | pd.Categorical)
    labels = (
        pd.Series(given).reset_index(drop=True)
        if keeps_type
        else pd.Series(list(given), dtype=object)
    )
    filled = np.flatnonzero(lengths)
    if len(labels) not in (len(lengths), len(filled)):
        raise ValueError(f"{option}= has {len(labels):,} labels for {len(lengths):,} documents")
    labels = labels.iloc[filled] if len(labels) == len(lengths) else labels.set_axis(filled)
    if labels.isna().any():
        raise ValueError(
            f"{option}= has a missing label, first for document {labels.isna().idxmax()}"
        )
    return labels
