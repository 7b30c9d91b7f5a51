"""Vectors for new words, from their features or a few sentences. All else stays as fitted."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import torch
lazy from scipy.optimize import minimize

from bayes_w2v.data.names import UnknownNames
from bayes_w2v.posterior.belief import Belief
lazy from bayes_w2v.data.corpus import Corpus
lazy from bayes_w2v.models.families import POISSON
lazy from bayes_w2v.models.priors import STARTING_SCALE
lazy from bayes_w2v.reading.tokens import Splitter

type Sentences = str | Iterable[str | Iterable[str]]

_STEPS = 30  # of L-BFGS, which is ample for one convex row
_NO_PAIRS = -50.0  # a row offset under which a word expects none


class Widens(Protocol):
    def _widened(self, words: list[str]) -> Self | None: ...


def guessing_unknown_words[Class: Widens](cls: type[Class]) -> type[Class]:
    """Where a public method meets unknown words, run it again on a fit that has guessed them."""

    def retrying(method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def run(self: Class, *args: object, **options: object) -> object:
            args, options = tuple(map(_kept, args)), {k: _kept(v) for k, v in options.items()}
            while True:
                try:
                    return method(self, *args, **options)
                except UnknownNames as error:
                    if error.kind != "word" or (wider := self._widened(error.names)) is None:
                        raise
                    self = wider

        return run

    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and (name == "__getitem__" or not name.startswith("_")):
            setattr(cls, name, retrying(member))
    return cls


def _kept(argument: object) -> object:
    return list(argument) if isinstance(argument, Iterator) else argument


def with_guesses[B: Belief](fit: B, words: list[str]) -> B | None:
    """With those of ``words`` that the prior knows by their features; ``None`` if it knows none."""
    if not (guesses := _guesses(fit, [word for word in words if word not in fit])):
        return None
    side, (vectors, precisions) = fit.parameters.words, zip(*guesses.values(), strict=True)
    rarest = side.totals.argmin()
    rows = dict.fromkeys(["counts", "totals", "documents", "top_share"], np.zeros(()))
    rows |= {"vectors": np.stack(vectors), "bias": side.bias[rarest]}
    rows["spreads"] = np.zeros(()) if side.spreads is None else side.spreads[rarest]
    return _grown(fit, list(guesses), rows, np.array(precisions), np.full(len(guesses), _NO_PAIRS))


def _takes_words(fit: Belief) -> bool:
    return fit.settings["model"] not in ("CBOW", "EFE") and "slices" not in fit.settings


def _guesses(fit: Belief, words: list[str]) -> dict[str, tuple[np.ndarray, float]]:
    is_drawn = fit.distribution is not None and fit.distribution.stored_sites()
    if fit.program is None or is_drawn or not _takes_words(fit):
        return {}
    return fit.program.prior.new_words(words, fit.prior_sites)


def with_word[B: Belief](fit: B, word: str, sentences: Sentences, tokenizer: Splitter | None) -> B:
    if word in fit:
        raise ValueError(f"{word!r} is in the vocabulary already")
    if not _takes_words(fit):
        raise ValueError(
            "A new word needs a model of pair counts, such as SkipGram, without slices"
        )
    parameters, distribution = fit.parameters, fit.distribution
    precision = (fit.settings["prior_scale"] or STARTING_SCALE) ** -2
    usual = precision if distribution is None else distribution.new_word_precision()
    if fit.settings["prior"].startswith("Pretrained"):  # that scale is only for adapting
        precision = STARTING_SCALE**-2
    elif not fit.settings["prior_scale"]:
        precision = usual
    center, precision = _guesses(fit, [word]).get(word, (np.zeros(fit.dim, np.float32), precision))
    corpus = _examples(
        fit, word, [sentences] if isinstance(sentences, str) else sentences, tokenizer
    )
    counts = corpus.counts().matrix[-1, : len(fit.contexts)].toarray()
    if not counts.any():
        raise ValueError(f"The sentences hold no word that the fit knows near {word!r}")

    side = parameters.words
    # Only negative sampling has fixed offsets and spreads that follow a word's total.
    ratio = (
        counts.sum() / side.totals.max() if parameters.family.name == "negative_sampling" else 1.0
    )
    model_word = side.totals.argmax()
    is_free = parameters.has_offset(0) or parameters.family.is_normalized
    bias = 0.0 if is_free else side.bias[model_word] + np.log(ratio)
    vector = _mode(fit, torch.from_numpy(counts), center, precision, None if is_free else bias)
    offset = np.log(counts.sum()) - torch.logsumexp(parameters.logits.at(vector[None])[0], 0).item()
    if side.has_bias:  # in Boltzmann, biases differ from the offsets of counts by a constant
        bias = offset + parameters.log_total_mass() - np.log(side.totals.sum())
    documents, top_share = corpus.document_spread()
    row = {
        "vectors": vector.numpy(),
        "bias": bias,
        "spreads": side.spreads is None or side.spreads[model_word] / ratio,
        "counts": corpus.word_counts[-1],
        "totals": counts.sum(),
        "documents": documents[-1],
        "top_share": top_share[-1],
    }
    return _grown(fit, [word], row, np.array([precision]), np.array([offset]))


def _grown[B: Belief](
    fit: B,
    words: list[str],
    rows: Mapping[str, ArrayLike],
    precisions: np.ndarray,
    offsets: np.ndarray,
) -> B:
    """``rows`` are the new words' entries in each array of a ``Side``."""
    side, grown = fit.parameters.words, dict[str, Any]()
    for name, values in rows.items():
        if (array := getattr(side, name)) is not None:
            more = np.full((len(words), *array.shape[1:]), values, array.dtype)
            grown[name] = np.concatenate([array, more])
    parameters = replace(fit.parameters, words=replace(side, names=[*side.names, *words], **grown))
    distribution = fit.distribution and fit.distribution.with_words(parameters, precisions, offsets)
    settings = fit.settings | {"new_words": [*fit.settings.get("new_words", []), *words]}
    return replace(fit, parameters=parameters, distribution=distribution, settings=settings)


def _examples(fit: Belief, word: str, sentences: Sentences, tokenizer: Splitter | None) -> Corpus:
    """The sentences under the fit's own weights, with the new word last."""
    if fit.weighting is None:
        raise ValueError("This fit was not made from windows of text, so it cannot read sentences")
    read = Corpus(sentences, min_count=1, tokenizer=tokenizer or fit.tokenizer)
    weighting = replace(fit.weighting, keep=np.append(fit.weighting.keep, 1.0))
    corpus = read.with_words(
        [*fit.words[: len(fit.weighting.keep)], word], fit.contexts, weighting, read.tokenizer
    )
    if not corpus.word_counts[-1]:
        tokens = [corpus.text.types[token] for token in corpus.text.tokens[:12]]
        raise ValueError(f"{word!r} is not a token of the sentences: {tokens}")
    return corpus


def _mode(
    fit: Belief, counts: torch.Tensor, center: np.ndarray, precision: float, offset: float | None
) -> torch.Tensor:
    """Under a Poisson likelihood with this row offset or, if there is none, under the softmax."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        vector = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        logits = fit.parameters.logits.at(vector[None])[0].double()
        logits = logits + (counts.sum().log() - logits.logsumexp(0) if offset is None else offset)
        shrinkage = 0 if fit.parameters.energy.on_sphere else precision / 2
        value = shrinkage * (vector - torch.from_numpy(center)).square().sum()
        value = value - POISSON.log_prob(counts, logits, None).sum()
        return value.item(), torch.autograd.grad(value, vector)[0].double().numpy()

    start = center + np.full(fit.dim, 0.01)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    vector = torch.from_numpy(found.x).float()
    if fit.parameters.energy.on_sphere:
        vector *= fit.parameters.tables.left[0].norm() / vector.norm()
    return vector
