"""The refits behind intervals: how they are kept, and how a statistic gets its spread from them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_w2v as bw
from bayes_w2v.posterior.refits import pack, unpack


@pytest.mark.parametrize(("bits", "error"), [(4, 0.02), (8, 1e-4)])
@pytest.mark.parametrize("dim", [1, 2, 25, 100])
def test_packing_keeps_each_row_at_its_own_scale(bits, error, dim):
    rng = np.random.default_rng(0)
    scales = np.geomspace(1e-2, 10, 500)[:, None]
    table = (rng.normal(size=(500, dim)) * scales).astype(np.float32)
    table[0], table[:, dim // 2 + 1 :: 7] = 0, 0
    codes, steps = pack(table, bits)
    found = unpack(codes, steps, dim)
    assert codes.nbytes == 500 * -(-dim * bits // 8)
    assert np.mean(((found - table) / scales) ** 2) < error
    assert not found[table == 0].any()


def reach(post, refit_sd, own_sd, units):
    """The upper end of a 90% interval, where the refits and the model have these sds."""
    rng, count, draws = np.random.default_rng(0), len(post.calibration), 20_000
    refits = stats.zscore(rng.normal(size=(count, 1)), ddof=1) * refit_sd
    own = stats.zscore(rng.normal(size=(draws, 1)), ddof=1) * own_sd
    model = replace(post.distribution, draws=draws)
    sampling = replace(post.calibration, units=units).around(model, post.parameters, post.frame)
    return np.quantile(sampling.deviations(np.vstack([refits, own]), np.zeros((1, 1), int)), 0.95)


@pytest.mark.parametrize(
    ("refit_sd", "own_sd", "units", "expected"),
    [
        (2, 0, 0, 2 * stats.t.ppf(0.95, 18)),
        (2, 0, 4, 2 * stats.t.ppf(0.95, 1 / (1 / 18 + 1 / 3))),
        (2, 1, 0, 2 * stats.t.ppf(0.95, 18 / 0.75**2)),
        (1, 3, 0, 3 * stats.norm.ppf(0.95)),
        (0, 3, 4, 3 * stats.norm.ppf(0.95)),
    ],
)
def test_an_interval_is_students_with_the_model_as_its_floor(
    post, refit_sd, own_sd, units, expected
):
    assert reach(post, refit_sd, own_sd, units) == pytest.approx(expected, rel=0.03)


def test_the_models_own_posterior_stays_at_hand(post, corpus):
    own = bw.fit(bw.SkipGram(dim=4), corpus, calibrate=False)
    pairs = post.words[1:], post.words[:-1]
    np.testing.assert_array_equal(
        post.uncalibrated().similarity(*pairs).low, own.similarity(*pairs).low
    )
    assert post.uncalibrated().settings["intervals"] == own.settings["intervals"]
    assert (post.similarity(*pairs).sd >= 0.9 * own.similarity(*pairs).sd).all()
    assert (post.calibration.table["unrelated words"] > 0.95).all()


def test_a_slice_can_be_uncalibrated_too(changing):
    one, other = changing.at(2000).uncalibrated(), changing.uncalibrated().at(2000)
    assert one.similarity("cat", "car").sd == other.similarity("cat", "car").sd
    assert one.similarity("cat", "car").sd != changing.at(2000).similarity("cat", "car").sd


def test_map_can_ask_for_refits(point, post, corpus, tmp_path):
    bw.fit(bw.SkipGram(dim=4), corpus, "map", calibrate=True).save(tmp_path / "fit")
    fit = bw.load(tmp_path / "fit")
    np.testing.assert_array_equal(fit.vectors, point.vectors)
    assert "by map" in repr(fit)
    assert "calibrated across" in repr(fit)
    sds = (one.similarity("cat", post.words[6:]).sd.mean() for one in (fit, post))
    assert next(sds) / next(sds) == pytest.approx(1, abs=0.4)
    np.testing.assert_array_equal(
        fit.guide(corpus.counts())["word_vectors"], fit.sites["word_vectors"]
    )


def test_refits_are_aligned_under_an_energy_that_states_no_symmetry(post, corpus):
    fit = bw.fit(bw.SkipGram(4, energy=lambda u, v: -(u * v).sum(-1)), corpus, steps=90, draws=100)
    assert fit.sampling.corrections(np.arange(len(fit))) == pytest.approx(1, abs=0.05)
    sds = (one.probability(post.words, "cat", log=True).sd.mean() for one in (fit, post))
    assert next(sds) / next(sds) == pytest.approx(1, abs=0.4)


def test_a_new_word_has_its_own_uncertainty_and_changes_no_other(post):
    wider = post.with_word("llama", ["dog llama sheep"])
    assert wider.similarity("llama", "car").sd > 2 * wider.similarity("cat", "car").sd
    assert wider.energy("llama", "dog").sd > wider.energy("cat", "dog").sd
    for ask in (lambda f: f.closer("cat", "dog", "car")), (lambda f: f.energy("cat", "dog")):
        assert (ask(wider).value, ask(wider).sd) == pytest.approx((ask(post).value, ask(post).sd))


def test_refits_less_than_triple_a_file(tmp_path):
    counts = bw.SkipGram(5).simulate(1000, 30_000, seed=0).counts
    fit = bw.fit(bw.SkipGram(100), counts, steps=4)
    fit.save(tmp_path / "with")
    fit.uncalibrated().save(tmp_path / "without")
    assert (tmp_path / "with").stat().st_size < 3 * (tmp_path / "without").stat().st_size
