"""A paragraph for a paper's methods section. It states only what the fit itself records."""

from collections.abc import Iterator

import numpy as np

from bayes_w2v.common.version import __version__
from bayes_w2v.posterior.belief import Belief
from bayes_w2v.results.references import references_in

# The phrases below are filled in from the fit's settings.
_CONTEXTS = {
    "Window": "the words up to {window} positions {side} it",
    "Positions": "the words up to {window} positions {side} it, each marked with its position",
    "WholeSet": "all other words of its {document}",
    "Dependencies": "its syntactic dependencies (Levy and Goldberg 2014)",
}
_SIDES = {"both": "before or after", "left": "before", "right": "after", None: ""}
_MODELS = {
    "SkipGram": "the skip-gram model (Mikolov et al. 2013) with a softmax over all contexts",
    "Boltzmann": "a Boltzmann distribution over all pairs of a word and a context",
    "Poisson": "a Poisson model of the pair counts",
    "NegativeBinomial": "a negative binomial model of the pair counts with shape {shape:g}",
    "NegativeSampling": "skip-gram with negative sampling (Mikolov et al. 2013), with {noise}",
    "CBOW": "Bernoulli embeddings (Rudolph et al. 2016), a form of CBOW, with {noise}",
    "EFE": "{family} exponential family embeddings (Rudolph et al. 2016)",
}
_ENERGIES = {
    "Dot": "the dot product of their vectors",
    "Tied": "the dot product of their vectors, taken from one table",
    "Distance": "the squared distance between their vectors",
    "Cosine": "the cosine of their vectors, over a learned temperature",
    "Positive": "the dot product of positive vectors, whose logarithms were the parameters",
}
_PRIORS = {
    "Normal": "a normal prior with mean zero",
    "Flat": "a flat prior",
    "Subwords": "a normal prior that centers each word on the sum of the vectors of its character "
    "n-grams (after Bojanowski et al. 2017)",
    "Features": "a normal prior that centers each word on the sum of the vectors of its features",
    "Pretrained": "a normal prior that centers known words on pretrained vectors",
    "Anchors": "a normal prior in which anchor words fix the first dimension "
    "(Hurtado Bodell et al. 2019)",
    "its own": "the prior of that model",
}
_SCALE_SOURCES = {
    "the model": "set in advance",
    "the default": "the default",
    "init": "taken from an earlier fit",
    "the evidence": "chosen by the approximate marginal likelihood",
}
_VARIATIONS = {
    "time": "followed a random walk over {count} time slices (Rudolph and Blei 2018)",
    "groups": "varied between {count} groups under a hierarchical prior (Rudolph et al. 2017)",
}
_METHODS = {
    "map": "maximum a posteriori (MAP) estimation",
    "bootstrap": "maximum a posteriori (MAP) estimation",
    "laplace": "maximum a posteriori (MAP) estimation with a Laplace approximation for each vector",
    "vi": "variational inference with {guide}",
    "nuts": "the No-U-Turn sampler (Hoffman and Gelman 2014), with {chains} of {draws:,} draws "
    "after a warm-up of {steps:,}, and {divergences}",
}
_GUIDES = {
    "full": "a full-covariance Gaussian for each vector",
    "meanfield": "a mean-field Gaussian guide",
}
_UNITS = {"run": "runs of consecutive occasions"}


def describe(fit: Belief) -> str:
    parts = _data, _contexts, _model, _prior, _slices, _method, _intervals, _software
    sentences = [sentence for part in parts for sentence in part(fit.whole)]
    if fit.origin is not None:
        sentences.append(f"The results are those of the slice {fit.settings['slice']}.")
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, "", "References", *references_in(paragraph)])


def _data(fit: Belief) -> Iterator[str]:
    settings, size = fit.settings, fit.settings["words"]
    if "occasions" in settings:
        yield f"The data were the values of {size:,} items on {settings['occasions']:,} occasions."
    elif "tokens" in settings:
        documents = _counted(settings["documents"], "document")
        unit = "" if settings["document"] == "document" else f" (one per {settings['document']})"
        yield f"The corpus had {settings['tokens']:,} tokens in {documents}{unit}."
        yield from _tokens(fit)
        # From the counts, since a given vocabulary overrides min_count.
        least = fit.word_counts[:size].min()
        rarest = f", each with a count of at least {least:,.0f}" if least else ""
        yield f"The vocabulary had {size:,} words{rarest}."
    else:
        yield (
            f"The data were the counts of {settings['pairs']:,.0f} pairs, of {size:,} words and "
            f"{len(fit.contexts):,} contexts."
        )


def _tokens(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    if settings["tokenizer"] != "default":
        yield "Any raw text was split into tokens by a custom tokenizer."
    elif settings.get("contexts") != "Dependencies":
        case = "lower-cased and " * fit.tokenizer.lowercase
        yield f"Any raw text was {case}split into tokens by the package's tokenizer."
    if settings.get("merged"):
        yield "Word forms were merged by a custom rule."
    if phrases := settings.get("phrases"):
        threshold = settings["phrase_threshold"]
        rule = f"a normalized PMI (Bouma 2009) of at least {threshold:g}" if threshold else "a list"
        yield f"Phrases were joined into single tokens, by {rule} ({phrases:,} in all)."
    if stop_words := settings.get("stop_words"):
        yield f"Stop words were dropped, by a list of {stop_words:,}."


def _contexts(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    if "occasions" in settings:
        others = "its neighbors" if settings["contexts"] == "neighbors" else "all other items"
        yield f"An item's context was the {settings['context']} over {others} on the same occasion."
        if settings["zero_weight"] != 1:
            yield f"Zeros had the weight {settings['zero_weight']:g}."
    elif "tokens" in settings:
        kind = settings.get("contexts", "Window")
        contexts = _CONTEXTS[kind].format(**settings, side=_SIDES[settings["window_side"]])
        weight = "inversely to their number" if kind == "WholeSet" else "linearly by distance"
        weighted = f", weighted {weight}" if settings["window_weighted"] else ""
        yield f"A word's contexts were {contexts}{weighted}."
        if threshold := settings["subsample"]:
            yield (
                "Frequent words were down-weighted by the expected effect of subsampling with the "
                f"threshold {threshold:g} (Mikolov et al. 2013)."
            )


def _model(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    name, energy = settings["model"], settings.get("energy", "Dot")
    words = {"family": settings.get("family", "").capitalize()}
    if "negatives" in settings:
        noise = "{negatives:g} negatives by frequency to the power {noise_exponent:g}"
        words["noise"] = noise.format(**settings)
    known = _MODELS.get(likelihood := settings.get("likelihood", name), "")
    model = known.format(**settings | words)
    if not known or "likelihood" in settings:
        model = f"a custom model, {name}" + f", with the likelihood of {model}" * bool(known)
    yield f"We fitted vectors of dimension {fit.dim} under {model}."
    if likelihood != "its own":
        score = _ENERGIES.get(energy, f"a custom energy, {energy}")
        biased = [f"each {side.kind}" for side in fit.parameters.sides if side.has_bias]
        biases = f"a bias for {' and '.join(biased)}" if biased else "no biases"
        yield f"A word and a context were scored by {score}, with {biases}."


def _prior(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    name = settings["prior"].split(" around ")[-1].partition("(")[0]
    prior = _PRIORS.get(name, f"a custom prior, {name}")
    yield f"The {'shared ' * (fit.sliced is not None)}vectors had {prior}."
    if scale := settings["prior_scale"]:
        source = settings["prior_scale_from"]
        yield f"Its scale, {scale:.3g}, was {_SCALE_SOURCES.get(source, f'chosen on {source}')}."


def _slices(fit: Belief) -> Iterator[str]:
    if fit.sliced is None:
        return
    for axis, variances in zip(fit.sliced.axes, fit.sliced.variances, strict=True):
        variation = _VARIATIONS[axis.name].format(count=len(axis.labels))
        scale = "a scale learned for each word"
        if np.ptp(variances) == 0:
            scale = f"the scale {variances[0] ** 0.5:.3g}"
        yield f"Around its shared vector, each word's vector {variation}, with {scale}."


def _method(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    if settings.get("unfinished"):
        yield "The fit was interrupted before it had finished."
        return
    guide = settings.get("guide")
    words = {"guide": _GUIDES.get(guide or "", f"the guide {guide}")}
    words |= {f"{k}s": _counted(settings.get(f"{k}s", 0), k) for k in ("chain", "divergence")}
    yield f"Inference was by {_METHODS[settings['method']].format(**settings | words)}."
    if fit.frame.centers.any() or (fit.frame.maps != np.eye(fit.dim)).any():
        yield "Cosines were taken in the package's canonical frame, an affine map of the vectors."
    if added := settings.get("new_words"):
        yield f"Words were added after the fit, with all else held fixed ({len(added):,} in all)."


def _intervals(fit: Belief) -> Iterator[str]:
    settings = fit.settings
    if fit.distribution is None:
        yield "No intervals were computed."
    elif (calibration := fit.calibration) is not None:
        units = _plural(calibration.unit)
        yield f"Intervals are across {units}, which are taken to be independent."
        yield calibration.describe(units)
        if fit.sliced is not None:
            yield "The uncertainty of each slice's deviation comes from the model's posterior."
    elif settings["method"] == "bootstrap":
        unit = settings.get("unit", "pair")
        cut = ", cut into passages if they were too few or too uneven" * ("tokens" in settings)
        yield (
            f"Intervals come from {fit.distribution.draws:,} refits on bootstrap samples "
            f"(Antoniak and Mimno 2018) of the {_plural(unit)}{cut}."
        )
    else:
        yield (
            "Intervals come from the model's posterior alone, without calibration. They take all "
            f"{'observations' if 'occasions' in settings else 'pairs'} to be independent, and may "
            "be too narrow."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _plural(unit: str) -> str:
    return _UNITS.get(unit, f"{unit}s")


def _software(fit: Belief) -> Iterator[str]:
    version = fit.settings["version"]
    yield (
        f"The fit was made with bayes_w2v {version}, which builds on Pyro (Bingham et al. 2019), "
        f"from the random seed {fit.settings['seed']}."
    )
    if version != __version__:
        yield f"It was analyzed with version {__version__}."
