"""A fit's description is true of that fit."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest

import bayes_w2v as bw
from bayes_w2v.results.references import REFERENCES

SAVED = Path(__file__).parents[1] / "saved"


def check(fit, says=(), omits=()):
    paragraph, references = fit.describe().split("\n\nReferences\n")
    assert not re.search(r"[{}\n]|None|nan\b", paragraph)
    cited = re.findall(r"\((?:after )?([A-Z][^()]* \d{4})\)", paragraph)
    assert references.split("\n") == sorted({REFERENCES[citation] for citation in cited})
    assert [phrase for phrase in says if phrase not in paragraph] == []
    assert [phrase for phrase in omits if phrase in paragraph] == []


def brief(model, data, method="map", **options):
    return bw.fit(model, data, method, steps=5, progress=False, **options)


def test_the_default_fit_and_its_variants(post, point, tmp_path):
    scale = f"{post.settings['prior_scale']:.3g}, was chosen on held-out text"
    says = ["6,000 tokens in 300 documents", "18 words", "skip-gram", "dimension 4", scale]
    says += ["variational", "10 refits", "across documents", "seed 0", bw.__version__]
    check(post, says, ["subsampling", "analyzed"])
    check(post.uncalibrated(), ["without calibration"], ["refits"])
    check(point, ["MAP", "No intervals"], ["variational", "refits"])
    check(point.with_word("yak", "cat yak dog"), ["had 18 words", "added after the fit"])
    stopped = replace(point, settings=point.settings | {"unfinished": True, "method": "nuts"})
    check(stopped, ["interrupted"], ["sampler"])
    post.save(tmp_path / "fit.w2v")
    assert bw.load(tmp_path / "fit.w2v").describe() == post.describe()


def test_slices(changing):
    says = ["random walk over 2 time slices", "learned for each word", "10 refits", "deviation"]
    check(changing, says, ["results are those"])
    check(changing.at(2000), [*says, "6,000 tokens", "the slice 2000"])


def test_how_the_text_was_read(documents):
    options = {"window": bw.Window(2, weighted=False, side="left"), "stop_words": ["cat"]}
    corpus = bw.Corpus(documents, lowercase=False, cluster=np.arange(300) // 3, **options)
    fit = brief(bw.SkipGram(2, prior=bw.priors.Subwords(scale=0.2)), corpus, calibrate=True, seed=7)
    says = ["2 positions before it.", "list of 1", "threshold 0.001", "n-grams", "across clusters"]
    check(fit, [*says, "0.2, was set in advance", "MAP", "seed 7"], ["lower-cased"])
    given = bw.Corpus(documents, vocabulary=["cat", "dog", "yak"], tokenizer=str.split)
    fit = brief(bw.Poisson(2, prior=bw.priors.Flat()), given)
    check(fit, ["had 3 words.", "custom tokenizer", "flat", "each word and each"], ["scale"])


def test_a_bare_matrix(corpus):
    counts = bw.PairCounts(corpus.counts().matrix, corpus.words)
    fit = brief(bw.Boltzmann(2, bias=False), counts, "vi", guide="meanfield")
    check(fit, ["counts of 31,800 pairs", "mean-field", "across pairs", "no biases"], ["corpus"])


def test_parts_of_your_own(corpus):
    def heavy(name, plate, dim):
        with plate:
            return pyro.sample(name, dist.Laplace(0.0, 0.3).expand([dim]).to_event(1))

    def manhattan(words, contexts):
        return (words - contexts).abs().sum(dim=-1)

    def program(counts):
        u = heavy("word_vectors", pyro.plate("words", 18), 2)
        v = heavy("context_vectors", pyro.plate("contexts", 18), 2)
        bw.SkipGram().observe(counts, u, v)

    fit = brief(bw.SkipGram(2, prior=heavy, energy=manhattan), corpus)
    check(fit, ["custom prior, heavy", "custom energy, manhattan"], ["normal", "canonical"])
    check(brief(program, corpus), ["custom model, program", "likelihood of the skip"], ["normal"])


@pytest.mark.parametrize(
    ("name", "says"),
    {
        "format1_nuts": ["No-U-Turn", "2 chains of 20 draws", "bayes_w2v 0.1.0", "analyzed with"],
        "format1_vi": ["dot product", "widened by factors"],
        "format2_baskets": ["18 items on 300 occasions", "Poisson exp", "runs of consecutive"],
        "format2_cbow": ["Bernoulli", "5 negatives", "0.3, was the default"],
        "format2_sampling": ["negative sampling", "temperature", "no biases"],
        "format2_slices": ["random walk"],
        "format3_activity": ["Gaussian exp", "its neighbors", "all observations"],
        "format3_anchors": ["anchor words", "all other words", "Laplace", "shape 5", "18 words"],
        "format3_bootstrap": ["bootstrap samples", "one table"],
        "format3_cosine": ["Boltzmann", "marked with its position"],
        "format3_groups": ["random walk", "2 groups"],
        "format3_vi": ["across clusters", "0.7, was set in advance"],
        "format4_phrases": ["normalized PMI", "at least 0.5"],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_saved_fits(name, says):
    check(bw.load(SAVED / f"{name}.w2v"), says, ["McCarthy"])
