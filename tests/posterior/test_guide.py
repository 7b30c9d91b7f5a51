"""``fit.model`` and ``fit.guide`` are ordinary Pyro callables, also after loading."""

from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_sample

import bayes_w2v as bw
from bayes_w2v.common.isolation import seeded
from bayes_w2v.inference.steps.noise import normal_rows
from bayes_w2v.priors import Anchors, Flat, Hierarchical, Normal, Pretrained, RandomWalk

QUICK = {"progress": False, "calibrate": False, "steps": 20}


@pytest.fixture(autouse=True)
def _isolated():
    with seeded(0):
        yield


def scaled(name, plate, dim):
    with plate:
        scale = pyro.sample(f"{name}_scale", dist.LogNormal(-1.0, 0.3))
        return pyro.sample(name, dist.Normal(torch.zeros(dim), scale[..., None]).to_event(1))


@pytest.fixture(scope="module")
def dated(documents):
    return bw.Corpus(documents, time=[1, 2, 3] * 100, groups=["a", "b"] * 150, subsample=None)


@pytest.mark.parametrize(("words", "dim", "pairs"), [(60, 3, 30_000), (200, 10, 200_000)])
def test_predictive_spreads_log_probabilities_as_the_queries_do(words, dim, pairs):
    frequencies = 1 / np.arange(5, words + 5)
    truth = bw.SkipGram(dim, prior=Normal(0.5)).simulate(words, pairs, frequencies=frequencies)
    fit = bw.fit(bw.SkipGram(dim), truth.counts, progress=False, calibrate=False)
    drawn = Predictive(fit.model, guide=fit.guide, num_samples=400)(truth.counts)
    logits = drawn["word_vectors"] @ drawn["context_vectors"].mT + drawn["context_bias"][:, None]
    rows, columns = np.random.default_rng(0).integers(words, size=(2, 200))
    reported = fit.probability([f"w{k}" for k in columns], [f"w{k}" for k in rows], log=True)
    ratios = logits.log_softmax(-1)[:, rows, columns].std(0).numpy() / reported.sd
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert np.mean(np.abs(ratios - 1) < 0.15) > 0.95


CASES = {
    "vi": lambda post: (bw.SkipGram(4), {}),
    "map": lambda post: (bw.SkipGram(4, prior=Flat()), {"method": "map"}),
    "meanfield": lambda post: (bw.Boltzmann(4), {"guide": "meanfield"}),
    "laplace": lambda post: (bw.NegativeBinomial(4, shape=2), {"method": "laplace"}),
    "bootstrap": lambda post: (bw.NegativeSampling(4), {"method": "bootstrap", "draws": 4}),
    "cbow": lambda post: (bw.CBOW(4), {}),
    "tied": lambda post: (bw.SkipGram(4, energy=bw.energies.Tied()), {}),
    "cosine": lambda post: (bw.SkipGram(4, energy=bw.energies.Cosine()), {}),
    "pretrained": lambda post: (bw.SkipGram(4, prior=Pretrained(post, frozen=["cat"])), {}),
    "anchors": lambda post: (bw.SkipGram(4, prior=Anchors(["cat"], ["rice"])), {}),
    "function": lambda post: (bw.SkipGram(4, prior=scaled), {}),
    "slices": lambda post: (bw.SkipGram(4, prior=RandomWalk() + Hierarchical()), {}),
    "slices of a function": lambda post: (bw.SkipGram(4, prior=RandomWalk(shared=scaled)), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_model_and_guide_work_in_pyro_and_survive_a_file(case, post, dated, tmp_path):
    model, options = CASES[case](post)
    fit = bw.fit(model, dated, **QUICK | options)
    fit.save(tmp_path / "fit")
    if "function" in case:
        with pytest.raises(ValueError, match=r"load\(path, model="):
            bw.load(tmp_path / "fit").model  # noqa: B018
    again = bw.load(tmp_path / "fit", model=model if "function" in case else None)
    losses = []
    for each in fit, again:
        with seeded(1):
            losses.append(Trace_ELBO().loss(each.model, each.guide, dated.counts()))
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)
    if "elbo" in fit.settings:
        assert -losses[0] == pytest.approx(fit.elbo().value, rel=0.02)
    for parallel in False, True:
        drawn = Predictive(again.model, guide=again.guide, num_samples=3, parallel=parallel)(dated)
        assert drawn.keys() - {"pairs", "observations"} == fit.sites.keys()
        assert all(drawn[name].numel() == 3 * value.size for name, value in fit.sites.items())


def test_the_guide_has_the_fitted_covariance(post, corpus):
    drawn = Predictive(post.model, guide=post.guide, num_samples=4000, parallel=True)(corpus)
    seen = post.frame.view(drawn["word_vectors"][:, 0]).numpy()
    wanted = post.distribution.covariances(np.array([0]))[0].numpy()
    scales = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal())) + 1e-9
    assert np.abs((np.cov(seen.T) - wanted) / scales).max() < 0.1


def test_data_whose_words_stand_in_another_order_is_refused(post, documents):
    with pytest.raises(ValueError, match="in another order"):
        post.guide(bw.Corpus(documents[:50]))
    aligned = bw.Corpus(documents[:50], vocabulary=post.words)
    assert np.isfinite(Trace_ELBO().loss(post.model, post.guide, aligned))


def test_an_efe_fit_has_a_model_and_a_guide():
    baskets = np.random.default_rng(0).poisson(1.0, (200, 6))
    fit = bw.fit(bw.EFE(2), baskets, **QUICK)
    loss = Trace_ELBO(10).loss(fit.model, fit.guide, baskets)
    assert -loss == pytest.approx(fit.elbo().value, rel=0.02)


def test_a_random_walk_is_a_program_for_plain_pyro():
    texts = [["a", "b"] * 20, ["c", "d"] * 20] * 5 + [["a", "d"] * 20, ["c", "b"] * 20] * 5
    dated = bw.Corpus(texts, time=[0] * 10 + [1] * 10, window=1, subsample=None)
    model = bw.SkipGram(3, prior=RandomWalk(1.0, shared=Normal(1.0)))
    guide = AutoDelta(model, init_loc_fn=init_to_sample)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
    losses = [svi.step(dated) for _ in range(80)]
    # Vectors that cannot change would pay log 2 for each pair.
    assert losses[-1] < 0.2 * np.log(2) * dated.counts().matrix.sum()


def test_files_of_earlier_releases_have_a_guide_for_their_sites():
    for path in sorted((Path(__file__).parents[1] / "saved").glob("format1*.w2v")):
        fit = bw.load(path)
        counts = bw.PairCounts(np.ones((len(fit), len(fit.contexts))), fit.words, fit.contexts)
        assert fit.guide(counts).keys() == fit.sites.keys()
        assert np.isfinite(Trace_ELBO().loss(fit.model, fit.guide, counts))


@pytest.mark.parametrize("rows", [4000, 90_000])
def test_a_steps_noise_has_the_stated_precisions_and_entropies(rows):
    information, curvatures = torch.linspace(0, 900, rows), torch.tensor([0, 0.01, 0.5, 3])
    prior = torch.linspace(11, 0.05, rows)
    with seeded(0):
        noise, entropies = normal_rows(information, curvatures, prior)
    normal = torch.distributions.Normal(
        0, torch.addr(prior[:, None], information, curvatures) ** -0.5
    )
    torch.testing.assert_close(entropies, normal.entropy().sum(dim=1), atol=1e-4, rtol=1e-5)
    torch.testing.assert_close((noise / normal.scale).T.cov(), torch.eye(4), atol=0.08, rtol=0)
