"""Priors under which a word's vector varies over the slices of a corpus."""

from dataclasses import dataclass

import pyro
from torch import Tensor

from bayes_w2v.change.drifting import Drifting
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.models.model import Model
from bayes_w2v.models.priors import Normal, Prior, PriorFunction, as_prior, checked_scale
lazy from bayes_w2v.change.fitting import fit_sliced
lazy from bayes_w2v.inference.methods.method import Fitter
lazy from bayes_w2v.inference.options import Options
lazy from bayes_w2v.results.fit import Fit


@dataclass(frozen=True)
class Varying(Prior):
    """A shared vector under the prior ``shared``, plus a deviation along each axis in ``scales``.

    A scale is the typical distance of a coordinate from the shared one. If it is ``None``, ``fit``
    learns one for each word, and plain Pyro inference uses 0.1. ``Drifting`` is the Pyro program.
    """

    scales: tuple[tuple[str, float | None], ...]
    shared: PriorFunction | None = None

    def __add__(self, other: Varying) -> Varying:
        if not isinstance(other, Varying) or dict(self.scales).keys() & dict(other.scales).keys():
            raise TypeError("Only a RandomWalk and a Hierarchical prior can be added")
        scales = tuple(sorted(self.scales + other.scales, reverse=True))
        return Varying(scales, self.shared or other.shared)

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        raise ValueError(f"{self} needs a Corpus with time= or groups=, so it cannot simulate")

    @property
    def static(self) -> Prior:
        return as_prior(self.shared or Normal())

    def bind(self, data: Dataset, dim: int) -> Drifting:
        return Drifting.of_corpus(self.static.bind(data, dim), data, dict(self.scales), repr(self))

    def fit(self, model: Model, data: Dataset, options: Options, fit_static: Fitter) -> Fit:
        return fit_sliced(model, data, options, fit_static, dict(self.scales))

    def __repr__(self) -> str:
        kinds = {"time": "RandomWalk", "groups": "Hierarchical"}
        return " + ".join(f"{kinds[axis]}({scale or ''})" for axis, scale in self.scales)


class RandomWalk(Varying):
    """Lets word vectors drift over time, while context vectors stay fixed.

    It needs a ``Corpus`` with ``time=``, and ``fit`` then gives a ``SlicedFit``. A step's variance
    grows with the time that it spans. See Rudolph and Blei (2018), and Bamler and Mandt (2017).

    Args:
        scale: How far a coordinate typically strays from the word's shared vector. By default
            ``fit`` learns a scale for each word.
        shared: The prior of the vectors that all times share. By default it is ``Normal()``.

    >>> dated = bw.Corpus(documents, time=[1900, 1950, 2000] * 100, subsample=None)
    >>> fit = bw.fit(bw.SkipGram(4, prior=RandomWalk()), dated, "map", steps=9)
    >>> fit.slices["documents"].tolist()
    [100, 100, 100]
    """

    def __init__(self, scale: float | None = None, *, shared: PriorFunction | None = None) -> None:
        super().__init__((("time", checked_scale(scale)),), shared)


class Hierarchical(Varying):
    """Lets each group's word vectors vary around shared ones (Rudolph et al. 2017).

    It needs a ``Corpus`` with ``groups=``, and ``fit`` then gives a ``SlicedFit``. Added to a
    ``RandomWalk``, it gives each group a walk of its own around a shared walk.

    Args:
        scale: How far a coordinate typically strays from the word's shared vector. By default
            ``fit`` learns a scale for each word.
        shared: The prior of the vectors that all groups share. By default it is ``Normal()``.

    >>> RandomWalk() + Hierarchical(0.05)
    RandomWalk() + Hierarchical(0.05)
    """

    def __init__(self, scale: float | None = None, *, shared: PriorFunction | None = None) -> None:
        super().__init__((("groups", checked_scale(scale)),), shared)
