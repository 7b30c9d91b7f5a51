"""Priors on features: against closed forms, and on text with planted morphology."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyro.infer import Predictive, Trace_ELBO
from scipy.special import softmax

import bayes_w2v as bw
from bayes_w2v.common.isolation import seeded
from bayes_w2v.models.feature_table import FeatureTable
from bayes_w2v.priors import Features, Normal, RandomWalk, Subwords

STEMS = ["walk", "jump", "sing", "cook", "read", "swim", "draw", "hunt", "lift", "mend"]
ENDINGS = ["ed", "er", "ous", "ly", "ful", "ism", "ant", "ic"]
WORDS = [stem + ending for stem in STEMS for ending in ENDINGS]
RARE, UNSEEN = WORDS[1::7], WORDS[3::7]
QUICK = {"progress": False, "calibrate": False, "steps": 40}


@pytest.fixture(scope="module")
def planted():
    """Counts in which a word's vector is its stem's plus its ending's, and a little of its own."""
    rng = np.random.default_rng(0)
    stems, endings = rng.normal(0, 0.5, (10, 1, 6)), rng.normal(0, 0.3, (8, 6))
    vectors = (stems + endings).reshape(80, 6) + rng.normal(0, 0.2, (80, 6))
    chances = dict(zip(WORDS, softmax(vectors @ rng.normal(0, 0.7, (6, 60)), 1), strict=True))
    seen = [word for word in WORDS if word not in UNSEEN]
    matrix = [rng.multinomial(6 if word in RARE else 1500, chances[word]) for word in seen]
    return bw.PairCounts(matrix, seen, range(60)), chances


@pytest.fixture(scope="module")
def fit(planted):
    return bw.fit(bw.SkipGram(6, prior=Subwords()), planted[0], **QUICK | {"steps": 100})


def divergence(fit, chances, words):
    logs = [fit.probability(fit.contexts, word, log=True).value for word in words]
    true = np.array([chances[word] for word in words])
    return (true * (np.log(true) - logs)).sum(axis=1).mean()


@given(st.integers(0, 99), st.integers(2, 9), st.floats(0.1, 3))
def test_the_features_reach_the_ridge_solution(seed, size, ridge):
    rng = np.random.default_rng(seed)
    given = {f"w{k}": ["all", *rng.choice(list("abcd"), 2)] for k in range(size)}
    table = FeatureTable.of(given.get, list(given), np.ones(size))
    design, words = table.design.toarray(), rng.normal(size=(size, 70))  # two stripes
    np.testing.assert_allclose(np.square(design).sum(axis=1), 1, rtol=1e-5)
    found, ridges = torch.zeros(len(table.names), 70), torch.full([len(table.names)], ridge)
    table.regress_(found, torch.tensor(words).float(), ridges, 300)
    wanted = np.linalg.solve(design.T @ design + np.diag(ridges), design.T @ words)
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_the_program_has_the_stated_density():
    counts = bw.PairCounts(np.ones((3, 3)), ["a", "b", "c"])
    prior = Features({"a": ["x", "y"], "b": "x", "c": "z"}, scale=2, share=0.75).bind(counts, 4)
    with seeded(0):
        trace = pyro.poutine.trace(prior).get_trace("word_vectors", pyro.plate("words", 3), 4)
    scales, features, words = (
        trace.nodes[name]["value"] for name in ("feature_scales", "feature_vectors", "word_vectors")
    )
    normal = torch.distributions.Normal
    wanted = torch.distributions.LogNormal(0, 1).log_prob(scales).sum()
    wanted += normal(0, 3**0.5 * scales).log_prob(features[0]).sum()
    # Only x is shared. The word without it has the whole scale to itself.
    wanted += (
        normal(features[0], 1).log_prob(words[:2]).sum() + normal(0, 2).log_prob(words[2]).sum()
    )
    assert trace.log_prob_sum().item() == pytest.approx(wanted.item(), rel=1e-5)


def test_rare_words_borrow_from_their_relatives_and_frequent_ones_follow_their_data(fit, planted):
    counts, chances = planted
    plain = bw.fit(bw.SkipGram(6), counts, **QUICK | {"steps": 100})
    assert divergence(fit, chances, RARE) < 0.6 * divergence(plain, chances, RARE)
    frequent = [word for word in fit.words if word not in RARE]
    assert divergence(fit, chances, frequent) < 1.1 * divergence(plain, chances, frequent)


def test_features_that_mean_nothing_cost_little(planted):
    counts, chances = planted
    shuffled = dict(zip(counts.words, np.random.default_rng(0).integers(10, size=80), strict=False))
    placebo, plain = (
        bw.fit(bw.SkipGram(6, prior=prior), counts, **QUICK | {"steps": 100})
        for prior in (Features(shuffled), Normal())
    )
    assert divergence(placebo, chances, RARE) < 1.25 * divergence(plain, chances, RARE)


def test_unknown_words_get_marked_answers_whose_intervals_hold(fit, planted):
    chances = planted[1]
    found = [fit.probability(fit.contexts, word) for word in UNSEEN]
    covered = [
        (f.low < chances[w]) & (chances[w] < f.high) for f, w in zip(found, UNSEEN, strict=True)
    ]
    assert 0.85 < np.mean(covered) < 0.995
    assert all(np.all(one.prior_only) for one in found)
    true, usual = np.array([chances[word] for word in UNSEEN]), np.mean([*chances.values()], axis=0)
    assert divergence(fit, chances, UNSEEN) < 0.4 * (true * np.log(true / usual)).sum(axis=1).mean()
    word = UNSEEN[0]
    assert fit.most_similar(word)["prior_only"].all()
    assert word not in fit
    np.testing.assert_array_equal(fit[iter([word, "walked"])], [fit[word], fit["walked"]])
    assert "prior" in fit.plot.neighbors(word).get_title()
    degrees = fit.uncertainty([word, "walked"])["degrees"]
    assert degrees[word] > 3 * degrees["walked"]


def test_a_word_without_known_features_stays_an_error(fit, post):
    with pytest.raises(KeyError, match="The word 'qqq' is not in the vocabulary"):
        fit.similarity(UNSEEN[0], "qqq")
    with pytest.raises(KeyError, match="Did you mean 'cat'"):
        post["cats"]


def test_with_word_starts_from_the_features(documents):
    kinds = dict.fromkeys(("cat", "dog", "horse", "sheep", "llama"), "animal")
    fit = bw.fit(bw.SkipGram(4, prior=Features(kinds)), bw.Corpus(documents), **QUICK)
    llama, other = (fit.with_word(word, f"{word} boat") for word in ("llama", "other"))
    assert llama.similarity("llama", "cat").value > other.similarity("other", "cat").value + 0.3


@pytest.mark.parametrize(
    "given",
    [
        {word: [word[:4], word[4:]] for word in WORDS},
        pd.Series([word[:4] for word in WORDS] + [word[4:] for word in WORDS], WORDS * 2),
        pd.DataFrame(
            {"stem": [w[:4] for w in WORDS], "end": [w[4:] for w in WORDS], "x": None}, WORDS
        ),
        lambda word: (word[:4], word[4:]),
    ],
    ids=["dict", "series", "table", "function"],
)
def test_every_form_of_features_gives_one_fit_which_is_saved(given, planted, tmp_path):
    counts, options = planted[0], QUICK | {"steps": 5}
    fit, wanted = (
        bw.fit(bw.SkipGram(6, prior=Features(features)), counts, **options)
        for features in (given, lambda word: [word[:4], word[4:]])
    )
    np.testing.assert_array_equal(fit[UNSEEN], wanted[UNSEEN])
    fit.save(tmp_path / "fit")
    again = bw.load(tmp_path / "fit")
    assert (again.model.prior.table.design != fit.model.prior.table.design).nnz == 0
    if not callable(given):  # a file holds no function
        assert again.similarity(UNSEEN[0], "walked").sd == fit.similarity(UNSEEN[0], "walked").sd


def test_a_loaded_fit_keeps_its_model_and_its_guesses(fit, planted, tmp_path):
    fit.save(tmp_path / "fit")
    again = bw.load(tmp_path / "fit")
    np.testing.assert_array_equal(again[UNSEEN], fit[UNSEEN])
    with seeded(0):
        loss = Trace_ELBO(5).loss(again.model, again.guide, planted[0])
        drawn = Predictive(again.model, guide=again.guide, num_samples=3, parallel=True)(planted[0])
    assert -loss == pytest.approx(fit.elbo().value, rel=0.01)
    assert drawn["feature_vectors"].shape == (3, *fit.sites["feature_vectors"].shape)


def test_it_takes_part_in_refits_and_in_slices(documents):
    swap = {"cat": "bread", "bread": "cat"}
    texts = documents[:150] + [[swap.get(word, word) for word in d] for d in documents[150:]]
    dated = bw.Corpus(texts, time=[1] * 150 + [2] * 150, subsample=None)
    static = bw.fit(bw.SkipGram(4, prior=Subwords()), dated, steps=30, progress=False)
    guess = static.closer("horses", "dog", "rice")
    assert guess.prior_only
    assert guess.sd > 3 * static.closer("horse", "dog", "rice").sd
    sliced = bw.fit(bw.SkipGram(4, prior=RandomWalk(shared=Subwords())), dated, **QUICK)
    assert sorted(sliced.drift().index[:2]) == ["bread", "cat"]


def test_features_that_no_two_words_share_are_refused(corpus):
    with pytest.raises(ValueError, match="no two words share a feature"):
        bw.fit(bw.SkipGram(4, prior=Features({"Cat": "animal", "Dog": "animal"})), corpus)
