"""The shortcuts that only a large fit takes, against the slow ways that a small one does."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import bayes_w2v as bw
from bayes_w2v.posterior import refit_pairs
from bayes_w2v.posterior.estimate import quantiles, unbounded
from bayes_w2v.posterior.frame import unit_length
from bayes_w2v.posterior.normals import Normals
from bayes_w2v.posterior.refits import RefitSampling


@pytest.fixture(scope="module")
def text():
    return bw.Corpus(bw.datasets.state_of_the_union()[-60:], text="text")


@pytest.fixture(scope="module")
def large(text):
    fit = bw.fit(bw.SkipGram(40), text, steps=20, progress=False)
    assert fit.sampling.quick_floor is not None
    return fit


def some_words(fit, count, seed):
    """Spread over all frequencies."""
    ranks = len(fit) ** np.random.default_rng(seed).uniform(0.3, 1, count)
    return [fit.words[int(rank)] for rank in ranks]


def check_widths(found, exact):
    """For scale: with ten refits, a width is itself uncertain by about a quarter."""
    errors = np.abs(np.log((found["high"] - found["low"]) / (exact["high"] - exact["low"])))
    assert np.median(errors) < 0.03
    assert np.quantile(errors, 0.9) < 0.08
    assert errors.max() < 0.25


def test_quantiles_are_numpys():
    values, shares = np.random.default_rng(0).normal(size=(101, 3)), np.array([0.033, 0.5, 0.95])
    values[7, 1] = np.nan
    np.testing.assert_allclose(quantiles(values, shares), np.quantile(values, shares, axis=0))


@pytest.mark.parametrize("noise", [0.01, 0.3, 3])
def test_closed_form_cosines_vary_as_their_draws_do(noise):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(8, 50)) + np.linspace(0, 2, 8)[:, None] * rng.normal(size=50)
    axes = np.linalg.qr(rng.normal(size=(50, 50))).Q * rng.uniform(0.7, 1.3, 50)
    variances, weights = noise * rng.uniform(0.3, 2, (8, 50)), np.array([1, -0.5, 1])
    words, terms = (Normals(means[at], axes, variances[at]) for at in (slice(5), slice(5, 8)))
    units = unit_length(Normals(means, axes, variances).draws(np.arange(8), 20_000))
    total = unit_length(np.tensordot(weights, units[5:], 1))
    for other, drawn in (
        (terms.sum_of_units(weights), total),
        (Normals(means[7:], axes, variances[7:]), units[7]),
    ):
        sds = unbounded(np.vecdot(units[:5], drawn), (-1, 1)).std(axis=1)
        np.testing.assert_allclose(words.cosine_sds(other), sds, 0.04)


def test_intervals_of_cosines_are_those_of_the_full_posterior(large, monkeypatch):
    first, second = some_words(large, 60, 0), some_words(large, 60, 1)
    first, second = zip(
        *(pair for pair in zip(first, second, strict=True) if len(set(pair)) > 1), strict=True
    )

    def answers(fit):
        return [
            fit.similarity(first, second).to_frame(),
            fit.project(first, first[:4], second[:4]),
            fit.most_similar([first[0], fit.words[-1]], second[0]),
            fit.most_similar([fit.words[-2], fit.vectors[:50].sum(axis=0) / 200]),
        ]

    quick = answers(large)
    monkeypatch.setattr(RefitSampling, "quick_floor", None)
    slow = answers(large)
    for found, exact in zip(quick, slow, strict=True):
        check_widths(found, exact)


def test_an_interval_does_not_depend_on_what_else_is_asked(large):
    words = some_words(large, 200, 2)
    many, one = large.similarity(words, "war"), large.similarity("war", words[-1])
    assert (one.low, one.high) == pytest.approx((many.low[-1], many.high[-1]), abs=1e-5)
    assert large.similarity("war", "war").low == pytest.approx(1, abs=1e-4)


def test_sampled_normalizers_give_the_intervals_of_exact_ones(large, monkeypatch):
    wider = large.with_word("qqq", "the army qqq won the war")
    words, contexts = (
        [*some_words(large, 200, 3), "qqq", "united"],
        [*some_words(large, 201, 4), "states"],
    )
    exact = wider.probability(contexts, words, log=True).to_frame()
    monkeypatch.setattr(refit_pairs, "_MOST_EXACT_CONTEXTS", 0)
    monkeypatch.setattr(refit_pairs, "SAMPLE_SIZE", len(large) // 8)
    for miss in refit_pairs._LARGEST_MISS, 0:  # the second gives each word a sample of its own
        monkeypatch.setattr(refit_pairs, "_LARGEST_MISS", miss)
        found = replace(wider).probability(contexts, words, log=True).to_frame()
        assert found["value"].equals(exact["value"])
        check_widths(found, exact)


@pytest.mark.parametrize("topn", [1, 30])
def test_unseen_pairs_and_score_are_those_of_the_whole_matrix(large, text, topn):
    sites, counts = large.sites, text.counts().matrix.toarray()
    logits = (sites["word_vectors"] @ sites["context_vectors"].T + sites["context_bias"]).astype(
        float
    )
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    assert large.score(text) == pytest.approx(np.average(logits, weights=counts), abs=1e-5)
    expected = np.exp(logits) * counts.sum(axis=1, keepdims=True) * (counts == 0)
    np.fill_diagonal(expected, 0)
    found = large.unseen_pairs(text, topn=topn)["expected"]
    np.testing.assert_allclose(found, np.sort(expected, axis=None)[::-1][:topn], 1e-3)


def test_the_cosines_of_a_saved_fit_need_no_torch(large, point, tmp_path):
    large.save(tmp_path / "large.w2v")
    point.save(tmp_path / "point.w2v")
    code = """if True:
        import pickle, sys, bayes_w2v as bw
        from bayes_w2v.cli import main
        assert main(["similar", "large.w2v", "war", "navy", "--minus", "army"]) == 0
        assert main(["similar", "point.w2v", "cat"]) == 0
        fit = pickle.loads(pickle.dumps(bw.load("large.w2v")))
        fit.neighbors("war"), fit.project(["war", "tax"], "war", "peace"), fit.describe()
        low = fit.similarity("war", "peace").low
        assert not {"torch", "pyro", "numba", "scipy"} & set(sys.modules)
        assert fit.model.dim == 40 and fit.probability("the", given="war").low > 0
        print(low)
    """
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert float(printed.split()[-1]) == pytest.approx(large.similarity("war", "peace").low)
