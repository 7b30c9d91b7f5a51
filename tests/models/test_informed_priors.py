import numpy as np
import pandas as pd
import pytest

import bayes_w2v as bw

MODEL = bw.SkipGram(5, prior=bw.priors.Normal(0.6))


@pytest.fixture(scope="module")
def world():
    """A large sample that lacks five of the words, a small one, and a test sample."""
    counts = MODEL.simulate(60, 205_000).counts
    large, rest = counts.split(0.5)
    small, test = rest.split(0.98)
    known = bw.PairCounts(large.matrix[5:, 5:], counts.words[5:])
    return bw.fit(MODEL, known, calibrate=False, steps=80), small, test


@pytest.mark.parametrize("source", ["fit", "vectors"])
def test_a_pretrained_prior_helps_a_small_sample(world, source):
    earlier, small, test = world
    vectors = earlier if source == "fit" else dict(zip(earlier.words, earlier.vectors, strict=True))
    options = {"calibrate": False, "steps": 80}
    adapted = bw.fit(bw.SkipGram(5, prior=bw.priors.Pretrained(vectors)), small, **options)
    plain = bw.fit(MODEL, small, **options)
    assert adapted.score(test) > plain.score(test) + 0.03
    np.testing.assert_allclose(adapted[earlier.words], earlier.vectors, atol=0.3)
    degrees = adapted.uncertainty()["degrees"]
    assert degrees[:5].mean() > 1.5 * degrees[5:].mean(), "new words have only the usual prior"


@pytest.mark.parametrize(
    "options", [{"calibrate": False}, {"guide": "AutoNormal", "calibrate": False}]
)
def test_frozen_words_stay_exactly_and_have_no_spread(world, options, tmp_path):
    earlier, small, _ = world
    table = pd.DataFrame(earlier.vectors, earlier.words)
    prior = bw.priors.Pretrained(table, 0.3, frozen=["w7", "w8"])
    bw.fit(bw.SkipGram(5, prior=prior), small, steps=30, **options).save(tmp_path / "fit")
    fit = bw.load(tmp_path / "fit")
    np.testing.assert_allclose(fit[["w7", "w8"]], earlier[["w7", "w8"]], atol=1e-5)
    assert np.abs(fit["w9"] - earlier["w9"]).max() > 0.01
    assert fit.similarity("w7", "w8").sd < 1e-3 < fit.similarity("w7", "w9").sd


def test_anchors_recover_the_planted_dimension():
    truth = MODEL.simulate(100, 100_000)
    planted, words = truth.vectors[:, 2], np.array(truth.counts.words)
    order = np.argsort(planted)
    prior = bw.priors.Anchors(words[order[-8:]], words[order[:8]], words[order[50]])
    fit = bw.fit(bw.SkipGram(5, prior=prior), truth.counts, calibrate=False, steps=100)
    assert np.corrcoef(fit.vectors[order[8:-8], 0], planted[order[8:-8]])[0, 1] > 0.85
    assert fit.vectors[order[[0, 50, -1]], 0].tolist() == [-1, 0, 1]
    free, pinned = (fit.estimate(lambda v: v[0, 0], words[order[[k]]]) for k in (20, 0))
    assert pinned.sd < 1e-3 < free.sd


def test_misuse_is_named(world):
    earlier, small, _ = world
    for prior, dim, message in [
        (bw.priors.Pretrained(earlier), 4, "5 dimensions, and the model 4"),
        (bw.priors.Pretrained({"x": np.ones(5)}), 5, "none of the words"),
        (bw.priors.Pretrained(earlier, frozen=["w0"]), 5, "frozen word 'w0'"),
        (bw.priors.Anchors(["w1", "yak"], ["gnu"]), 5, "'gnu', 'yak' are not"),
    ]:
        with pytest.raises((KeyError, ValueError), match=message):
            bw.fit(bw.SkipGram(dim, prior=prior), small, "map")
    with pytest.raises(ValueError, match="two lists"):
        bw.priors.Anchors(["a"], ["a"])
