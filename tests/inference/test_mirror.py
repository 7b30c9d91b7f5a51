"""Mirrored context vectors, against the model's exact gradient and against two free tables."""

import numpy as np
import pyro
import pytest
import torch
from scipy import sparse

import bayes_w2v as bw
from bayes_w2v.inference.steps import mirror, run

SIZE, SIGNS = 120, np.array([1, 1, 1, -1])
MODEL = bw.SkipGram(4, prior=bw.priors.Normal(0.5))


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(mirror, "FEWEST_WORDS", 0)


def planted(seed):
    """Symmetric counts, with three positive dimensions and a negative one."""
    rng = np.random.default_rng(0)
    vectors, offsets = rng.normal(0, 0.5, (SIZE, 4)), rng.normal(0, 0.6, SIZE)
    rates = np.exp(vectors * SIGNS @ vectors.T + offsets + offsets[:, None])
    half = np.random.default_rng(seed).poisson(rates * 2)
    return bw.PairCounts(half + half.T, range(SIZE))


def signs_of(fit):
    """None unless each context vector is its word's vector times the same signs."""
    ratios = fit.sites["context_vectors"] / fit.sites["word_vectors"]
    return sorted(ratios[0]) if (ratios == ratios[0]).all() else None


def test_the_mirrored_optimum_is_an_optimum_of_the_whole_model():
    counts = planted(1)
    fit = bw.fit(MODEL, counts, "map", progress=False)
    assert signs_of(fit) == sorted(SIGNS)
    sites = {name: torch.tensor(value, requires_grad=True) for name, value in fit.sites.items()}
    pyro.poutine.trace(pyro.condition(MODEL, sites)).get_trace(counts).log_prob_sum().backward()
    # In standard errors, each table is much nearer to its optimum than the data could tell.
    errors = np.sqrt(counts.word_totals)[:, None]
    for site in sites.values():
        assert np.abs(site.grad.numpy().reshape(SIZE, -1) / errors).mean() < 0.05


@pytest.mark.parametrize("method", ["map", "vi"])
@pytest.mark.parametrize("columns", [40, SIZE])
def test_it_predicts_as_well_as_two_free_tables(method, columns, monkeypatch):
    options = {"columns": columns, "calibrate": False, "progress": False}
    mirrored = bw.fit(MODEL, planted(1), method, **options)
    monkeypatch.setattr(mirror, "FEWEST_WORDS", SIZE + 1)
    free = bw.fit(MODEL, planted(1), method, **options)
    assert signs_of(free) is None
    assert mirrored.score(planted(2)) == pytest.approx(free.score(planted(2)), abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        bw.SkipGram(4, bias=False),
        bw.SkipGram(4, prior=bw.priors.Subwords()),
        bw.NegativeSampling(4),
        bw.Boltzmann(4),
    ],
)
def test_other_models_keep_two_free_tables(model):
    assert signs_of(bw.fit(model, planted(1), "map", steps=5, progress=False)) is None


def test_lopsided_counts_keep_two_free_tables():
    counts = bw.PairCounts(sparse.triu(planted(1).matrix), range(SIZE))
    assert signs_of(bw.fit(MODEL, counts, "map", steps=5, progress=False)) is None


def test_a_word_without_pairs_stays_a_rare_context(documents):
    corpus = bw.Corpus(documents, vocabulary=[*bw.Corpus(documents).words, "absent"], subsample=0)
    fit = bw.fit(bw.SkipGram(4), corpus, "map", steps=40, progress=False)
    assert signs_of(fit) is not None
    assert 1e-7 < fit.probability("absent", given="cat").value < 1e-4


def test_a_killed_fit_resumes_to_the_same_vectors(corpus, tmp_path, monkeypatch):
    options = {"steps": 20, "calibrate": False, "progress": False}
    whole = bw.fit(bw.SkipGram(4), corpus, **options)
    with monkeypatch.context() as patch:  # as if it were killed after its last checkpoint
        patch.setattr(run.Run, "refit_biases", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            bw.fit(bw.SkipGram(4), corpus, checkpoint=tmp_path / "steps", **options)
    assert any((tmp_path / "steps").iterdir())
    resumed = bw.fit(bw.SkipGram(4), corpus, checkpoint=tmp_path / "steps", **options)
    np.testing.assert_array_equal(resumed.vectors, whole.vectors)


def test_a_seed_gives_the_same_fit_on_any_number_of_threads():
    """With tables large enough for torch to divide its sums."""
    corpus, fits = bw.Corpus(bw.datasets.state_of_the_union()[::4], text="text"), []
    before = torch.get_num_threads()
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            fits.append(bw.fit(bw.SkipGram(100), corpus, "map", steps=3, progress=False))
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*(fit.sites["word_vectors"] for fit in fits))
    np.testing.assert_allclose(*(fit.vectors for fit in fits), atol=1e-4)
