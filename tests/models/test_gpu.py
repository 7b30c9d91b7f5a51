"""Fits on a real GPU, against the CPU's."""

import gc
from itertools import product

import numpy as np
import pytest
import torch
from scipy import sparse
from test_likelihood import KINDS, problem, settled

import bayes_w2v as bw
from bayes_w2v.kernels.backend import OnDevice
from bayes_w2v.kernels.logits import Logits
from bayes_w2v.kernels.sweeps import dense

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU with CUDA")

CUDA = OnDevice(torch.device("cuda"))


def fitted(model, data, method="map", **options):
    return bw.fit(model, data, method, device="cuda", progress=False, **options)


def value_and_gradients(model, counts, tables):
    value = counts.log_prob(Logits(model.energy, tables))
    return value.item(), torch.autograd.grad(value, tables)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cells_per_block", [100_000, dense.CELLS_PER_BLOCK])
def test_value_and_gradients_equal_the_cpus(kind, cells_per_block, monkeypatch):
    monkeypatch.setattr(dense, "CELLS_PER_BLOCK", cells_per_block)
    model, (counts, tables) = kind(33), problem(1100, 701, dim=33, fractional=True)
    value, found = value_and_gradients(model, settled(model, counts, tables, CUDA), tables)
    expected, wanted = value_and_gradients(model, settled(model, counts, tables), tables)
    assert value == pytest.approx(expected, rel=2e-5)
    torch.testing.assert_close(found, wanted, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "method"),
    [*product(KINDS, ["map"]), *product([bw.SkipGram, bw.NegativeSampling], ["vi", "laplace"])],
)
def test_fits_equal_the_cpus(kind, method, corpus):
    """With so few words the CPU also sums every cell, so only rounding parts the two."""
    options = {"steps": 60, "progress": False}
    here, there = (bw.fit(kind(4), corpus, method, device=d, **options) for d in ("cpu", "cuda"))
    assert there.score(corpus) == pytest.approx(here.score(corpus), abs=2e-3)
    found, wanted = (fit.similarity("cat", "rice") for fit in (there, here))
    assert found.value == pytest.approx(wanted.value, abs=0.03)
    if method != "map":
        assert there.calibration is not None
        assert found.sd == pytest.approx(wanted.sd, rel=0.3)


def test_a_saved_fit_scores_and_compares_alike_on_the_cpu(corpus, tmp_path):
    fit = fitted(bw.SkipGram(4), corpus, "vi", steps=30)
    fit.save(tmp_path / "fit")
    loaded = bw.load(tmp_path / "fit")
    assert (fit.device.type, loaded.device) == ("cuda", None)
    assert loaded.similarity("cat", "dog").low == fit.similarity("cat", "dog").low
    table = bw.compare({"gpu": fit, "cpu": loaded}, corpus).table
    assert table["difference"].abs().max() < 1e-5


@pytest.mark.parametrize("kind", [bw.SkipGram, bw.NegativeSampling])
def test_a_seed_gives_the_same_fit_twice(kind):
    counts, _ = problem(3000, 3000)
    first, second = (fitted(kind(16), counts, "vi", steps=8, calibrate=False) for _ in range(2))
    np.testing.assert_array_equal(first.vectors, second.vectors)


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_a_fit_leaves_torch_as_it_was(precision, corpus, point, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)

    def state():
        gc.collect()
        return (
            torch.get_rng_state().tolist(),
            torch.cuda.get_rng_state().tolist(),
            torch.backends.cuda.matmul.fp32_precision,
            torch.get_default_device(),
            torch.get_num_threads(),
            torch.cuda.memory_allocated(),
        )

    fitted(bw.SkipGram(4), corpus, steps=1).score(corpus)  # cuBLAS keeps a work space
    before = state()
    fit = fitted(bw.SkipGram(4), corpus, "vi", steps=60)
    assert fit.score(corpus) == pytest.approx(point.score(corpus), abs=5e-3)
    assert state() == before


@pytest.mark.parametrize(("kind", "blocks"), [(bw.SkipGram, 1), (bw.NegativeSampling, 3)])
def test_memory_is_a_few_blocks(kind, blocks):
    counts = bw.PairCounts(sparse.eye_array(20_000), range(20_000))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    fitted(kind(4), counts, steps=1)
    assert torch.cuda.max_memory_allocated() - before < (blocks + 0.2) * 4 * dense.CELLS_PER_BLOCK


def test_errors_leave_the_gpu_usable(corpus):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(ValueError, match=f"device '{absent}' is not available"):
        bw.fit(bw.SkipGram(4), corpus, device=absent)
    with pytest.raises(ValueError, match="models of pair counts"):
        fitted(bw.CBOW(4), corpus)
    with pytest.raises(bw.DivergenceError):
        fitted(bw.SkipGram(4), corpus, steps=20, learning_rate=1000)
    assert fitted(bw.SkipGram(4), corpus, steps=30).closer("cat", "dog", "rice").value > 0
