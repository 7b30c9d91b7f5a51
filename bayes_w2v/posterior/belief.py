"""``Belief``: all the data of a fit, and plain views of it."""

# ruff: noqa: RUF009, RUF036 (the first takes descriptors for shared defaults)

from __future__ import annotations  # or a dataclass would load the lazy imports

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy import torch

from bayes_w2v.common.first_use import OnFirstUse
from bayes_w2v.common.isolation import isolated_methods
from bayes_w2v.common.read_only import ReadOnly, read_only
from bayes_w2v.data.text.window import Phrase, Weighting
from bayes_w2v.posterior.calibration import Calibration, Sampling
from bayes_w2v.posterior.frame import WEIGHT_POWER, Frame, rotation, unit_length
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import Posterior, SampleSite
lazy from bayes_w2v.models.conditionals import Conditional
lazy from bayes_w2v.models.informed_priors import Knowledge
lazy from bayes_w2v.models.model import Model
lazy from bayes_w2v.models.priors import STARTING_SCALE
lazy from bayes_w2v.posterior.guide import Guide
lazy from bayes_w2v.posterior.slices import Slices
lazy from bayes_w2v.reading.tokenizer import Tokenizer

type Words = str | Iterable[str]


@isolated_methods
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Belief:
    """What a fit holds. ``Fit`` adds the questions; code below it takes a ``Belief``."""

    # The model as fitted, without slices; None if a file could not hold its code.
    program: OnFirstUse[Belief, Model | None] = OnFirstUse(
        lambda fit: fit.restore_program(fit) if fit.restore_program else None
    )
    restore_program: Callable[[Belief], Model | None] | None = None  # for a fit from a file
    parameters: Parameters
    frame: Frame
    distribution: Posterior | None
    weighting: Weighting | None
    history: ReadOnly[pd.DataFrame] = ReadOnly()
    settings: ReadOnly[dict[str, Any]] = ReadOnly()
    calibration: ReadOnly[Calibration | None] = ReadOnly()
    diagnostics: ReadOnly[pd.DataFrame | None] = ReadOnly()
    prior_sites: ReadOnly[dict[str, np.ndarray]] = ReadOnly()
    # None comes first, since dataclass looks up the first name and would load a lazy import.
    conditional: None | Conditional = None
    device: None | torch.device = None  # where held-out scores are computed; never saved
    sliced: None | Slices = None  # how the vectors vary over time or between groups
    origin: tuple[Belief, int] | None = None  # for one slice: the whole fit, and the slice's number

    @property
    def whole(self) -> Belief:
        """The fit that this is a slice of, or else itself."""
        return self if self.origin is None else self.origin[0]

    @property
    def frequencies_from(self) -> Belief:
        """The fit that says which words occur, and how often: for an empty slice, the whole."""
        return self if self.origin is None or self.parameters.words.totals.any() else self.whole

    @cached_property
    def sampling(self) -> Sampling | None:
        """What every interval is drawn from; ``None`` if there are none."""
        return self.whole.sampling_of(self.distribution)

    def sampling_of(self, model: Posterior | None) -> Sampling | None:
        """For this fit's posterior, or that of one of its slices.

        >>> post.sampling_of(post.distribution).refitted(np.arange(2)).shape
        (2, 10, 4)
        """
        around = self.calibration.around if self.calibration else Sampling
        return None if model is None else around(model, self.parameters, self.frame)

    @property
    def words(self) -> list[str]:
        """The vocabulary, as a read-only list in the order of the rows of ``vectors``.

        >>> "cat" in post.words
        True
        """
        return self.parameters.words.names

    @property
    def contexts(self) -> list[str]:
        """The names of the rows of ``context_vectors``. For a plain window they are the words.

        >>> post.contexts == post.words
        True
        """
        return self.parameters.contexts.names

    @property
    def word_counts(self) -> np.ndarray:
        """How often each word occurs in the data, as a read-only array.

        >>> int(post.word_counts.sum())
        6000
        """
        return read_only(self.parameters.words.counts)

    @property
    def phrases(self) -> list[Phrase]:
        """The words of each phrase that the corpus joined, to pass to another as ``phrases=``.

        >>> post.phrases
        []
        """
        return list(self.weighting.phrases) if self.weighting else []

    @property
    def tokenizer(self) -> Tokenizer:
        """The rules that made these words, to pass to another corpus as ``tokenizer=``.

        >>> post.tokenizer("The Cat")
        ['the', 'cat']
        """
        return Tokenizer.from_settings(self.settings)

    @property
    def dim(self) -> int:
        """The number of dimensions of each vector.

        >>> post.dim
        4
        """
        return self.parameters.words.vectors.shape[1]

    @property
    def vectors(self) -> np.ndarray:
        """The word vectors, as a read-only array (words, dim).

        They are in the canonical frame, which centers them and scales them like the context vectors
        so that their cosines are well defined. ``sites`` holds the raw values.

        >>> post.vectors.shape
        (18, 4)
        """
        return read_only(self._vectors)

    @property
    def context_vectors(self) -> np.ndarray:
        """The context vectors in the canonical frame, as a read-only array (contexts, dim).

        >>> post.context_vectors.shape
        (18, 4)
        """
        return read_only(self._context_vectors)

    @property
    def unit_vectors(self) -> np.ndarray:
        """The rows of ``vectors`` scaled to length 1, so that their dot products are cosines.

        >>> np.allclose(np.linalg.norm(post.unit_vectors, axis=1), 1)
        True
        """
        return read_only(self._unit_vectors)

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self.frame.view_array(self.parameters.words.vectors)

    @cached_property
    def _context_vectors(self) -> np.ndarray:
        return self.frame.view_array(self.parameters.contexts.vectors, side=1)

    @cached_property
    def _unit_vectors(self) -> np.ndarray:
        return unit_length(self.frame.view_array(self.parameters.words.vectors))

    @property
    def sites(self) -> dict[str, np.ndarray]:
        """The fitted value of each latent site of the Pyro model, as a dict of read-only arrays.

        >>> sorted(post.sites)
        ['context_bias', 'context_vectors', 'word_vectors']
        """
        tables = self.parameters.sides[: 1 if self.parameters.energy.tied else 2]
        sites = {f"{side.kind}_vectors": side.vectors for side in tables}
        biases = {f"{side.kind}_bias": side.bias for side in self.parameters.sides if side.has_bias}
        drift = self.sliced.sites if self.sliced else {}
        return dict(read_only(sites | biases | drift | self.prior_sites))

    @property
    def model(self) -> Model:
        """The Pyro model as fitted, with the chosen prior scale and any learned weights.

        Call it with the data that was fitted. A slice gives the model of the whole fit.

        >>> from pyro.infer import Predictive
        >>> sorted(Predictive(post.model, guide=post.guide, num_samples=9)(corpus.counts()))
        ['context_bias', 'context_vectors', 'pairs', 'word_vectors']
        """
        if self.program is None:
            raise ValueError(
                f"The file of this fit does not hold its model, {self.settings['model']} under the "
                f"prior {self.settings['prior']}. Pass it back: load(path, model=...)."
            )
        return self.whole._with_slices(self.program)

    def _with_slices(self, static: Model) -> Model:
        return static

    @cached_property
    def guide(self) -> Guide:
        """The model's own posterior as a Pyro guide for ``model``. It leaves out the refits.

        It takes the model's arguments and samples the raw ``sites``. Each vector comes from its
        Gaussian, and each bias given its vector. A MAP fit gives point masses, and a fit with
        stored draws picks one of them. A prior's own sites are point masses. A slice gives the
        guide of the whole fit.

        >>> post.guide(corpus.counts())["word_vectors"].shape
        torch.Size([18, 4])
        """
        if self.origin is not None:
            return self.whole.guide
        draws = self.distribution.stored_sites() if self.distribution else {}
        stored = {name: torch.from_numpy(value) for name, value in draws.items()}
        if draws and self.settings["method"] == "nuts":  # which also keeps the prior's own draws
            stored |= {name: torch.tensor(value) for name, value in self.prior_sites.items()}
        names, model = (self.words, self.contexts), self.program and self.model
        sampler = None if self.settings["method"] == "map" else self._sampler()
        return Guide(self.sites, stored, sampler, names, model)

    def _sampler(self) -> Callable[[SampleSite], None] | None:
        return self.distribution.sampler() if self.distribution else None

    @property
    def energy_function(self) -> torch.nn.Module:
        """A copy of the model's energy, as a torch module with its fitted weights.

        >>> post.energy_function
        Dot()
        """
        return self.parameters.energy.frozen().module

    def knowledge(self) -> Knowledge:
        """What a ``Pretrained`` prior takes from this fit.

        >>> post.knowledge().vectors[0].shape
        (18, 4)
        """
        tables = [pd.DataFrame(side.vectors, side.names) for side in self.parameters.sides]
        scale = self.settings["prior_scale"] if self.settings["prior"][:6] == "Normal" else None
        variances = [_coordinate_variances(self, side) for side in (0, 1)]
        frame = self.frame.centers, self.frame.maps
        return Knowledge(tables, variances, scale or STARTING_SCALE, frame)

    def __getitem__(self, words: Words) -> np.ndarray:
        return self.vectors[self.parameters.words.find(words)].copy()

    def __contains__(self, word: object) -> bool:
        return str(word) in self.parameters.words.indices

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)


def _coordinate_variances(fit: Belief, side: int) -> np.ndarray:
    """Of a typical coordinate of each row, under one curvature for all."""
    own, other = fit.parameters.sides[side], fit.frequencies_from.parameters.sides[1 - side]
    if fit.distribution is None:
        return np.zeros(len(own.names))
    spread = np.linalg.eigvalsh(np.atleast_2d(np.cov(other.vectors.T, aweights=other.totals)))
    prior = (fit.settings["prior_scale"] or STARTING_SCALE) ** -2
    variances = np.mean(1 / (prior + np.outer(own.totals, spread.clip(0))), axis=1)
    if fit.calibration is None:
        return variances
    return fit.calibration.coordinate_variances(fit.parameters, side, variances)


def slice_parameters(shared: Parameters, slices: Slices, number: int) -> Parameters:
    """The word vectors, the context biases and the counts of one slice."""
    words, contexts = shared.sides
    totals = slices.context_totals[number]
    words = replace(
        words,
        vectors=words.vectors + np.tensordot(slices.loadings[number], slices.drift, 1),
        counts=slices.counts[number],
        totals=slices.word_totals[number],
        documents=None,
        top_share=None,
    )
    counts = slices.counts[number] if contexts.names == words.names else totals
    bias = contexts.bias + slices.shifts[number]
    contexts = replace(contexts, bias=bias, counts=counts, totals=totals)
    return replace(shared, words=words, contexts=contexts)


def aligning_map(fit: Belief, target: Belief) -> np.ndarray:
    """The rotation of ``fit``'s vectors onto ``target``'s, led by their frequent common words."""
    rows = np.array([fit.parameters.words.indices.get(word, -1) for word in target.words])
    common = rows >= 0
    weights = target.frequencies_from.word_counts[common, None].astype(np.float32) ** WEIGHT_POWER
    tables = fit.unit_vectors[rows[common]] * weights, target.unit_vectors[common]
    return rotation(*map(torch.from_numpy, tables)).numpy()
