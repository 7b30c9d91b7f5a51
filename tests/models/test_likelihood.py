import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Bernoulli, Categorical, NegativeBinomial, Poisson

import bayes_w2v as bw
from bayes_w2v.common import compiled
from bayes_w2v.common.isolation import seeded
from bayes_w2v.kernels import logits as logits_module
from bayes_w2v.kernels.backend import LOCAL, OnDevice
from bayes_w2v.kernels.curvature import frequency_sample, row_curvature
from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.kernels.sweeps import dense
from bayes_w2v.models.likelihoods import exact_counts

KINDS = [bw.SkipGram, bw.Boltzmann, bw.Poisson, bw.NegativeBinomial, bw.NegativeSampling]


def dot(words, contexts):
    """The usual energy, but without features, so that it takes the general path."""
    return -(words * contexts).sum(dim=-1)


def problem(rows, columns, dim=4, seed=0, fractional=False):
    rng = np.random.default_rng(seed)
    rates = np.outer(1 / np.arange(1, rows + 1), 1 / np.arange(1, columns + 1)) ** 0.7
    matrix = rng.poisson(40 * rates).astype(float)
    matrix *= rng.uniform(0.1, 1, matrix.shape) if fractional else 1
    matrix[-1, 1:] = matrix[:, -1] = 0
    matrix[0, 0] += 1
    shapes = (rows, dim), (columns, dim), (rows,), (columns,)
    tables = [torch.tensor(rng.normal(0, 0.4, shape), dtype=torch.float32) for shape in shapes]
    tables[3] += torch.tensor(np.log(rates[0]))
    counts = bw.PairCounts(matrix, range(rows), range(columns))
    return counts, Tables(*(table.requires_grad_() for table in tables))


def obvious_log_prob(model, counts, tables):
    """Every cell, by torch.distributions."""
    left, right, row_offset, column_offset = (table.double() for table in tables)
    logits = left @ right.T + row_offset[:, None] + column_offset
    seen = torch.tensor(counts.matrix.toarray())
    if isinstance(model, bw.SkipGram):
        return (seen * Categorical(logits=logits).logits).sum()
    if isinstance(model, bw.Boltzmann):
        return seen.ravel() @ Categorical(logits=logits.ravel()).logits
    if isinstance(model, bw.NegativeBinomial):
        cells = NegativeBinomial(5.0, logits=logits - np.log(5), validate_args=False)
        return cells.log_prob(seen).sum()
    if isinstance(model, bw.Poisson):
        return Poisson(logits.exp(), validate_args=False).log_prob(seen).sum()
    words, contexts = (torch.where(total > 0, total, 0.5) for total in (seen.sum(1), seen.sum(0)))
    noise = 5 * torch.outer(words, contexts**0.75 / (contexts**0.75).sum())
    real, fake = map(Bernoulli(logits=logits - noise.log()).log_prob, torch.tensor([1.0, 0.0]))
    return (seen * real + noise * fake).sum()


def settled(model, counts, tables, backend=LOCAL):
    """Sampled counts whose normalizer is exact."""
    sampled = model.sampled(counts, counts.shape[1], np.random.default_rng(0), backend)
    for _ in range(4):
        sampled.log_prob(Logits(model.energy, tables))
        sampled.renormalize()
    return sampled


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 99), st.booleans())
def test_log_prob_equals_torch_distributions(kind, rows, columns, seed, general):
    counts, tables = problem(rows, columns, seed=seed)
    model = kind(4, energy=dot) if general else kind(4)
    expected = obvious_log_prob(model, counts, tables).item()
    for likelihood in model.exact(counts), settled(model, counts, tables):
        found = likelihood.log_prob(Logits(model.energy, tables)).item()
        assert found == pytest.approx(expected, 1e-4, 2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_exact_gradients_equal_autograd_across_blocks(kind, monkeypatch):
    monkeypatch.setattr(logits_module, "NUMBERS_PER_BLOCK", 200)
    monkeypatch.setattr(exact_counts, "MOST_DENSE_CELLS", 0)
    counts, tables = problem(23, 31, fractional=True)
    value = kind(4).exact(counts).log_prob(Logits(bw.energies.Dot(), tables))
    expected = obvious_log_prob(kind(4), counts, tables)
    assert value.item() == pytest.approx(expected.item(), rel=1e-6)
    found, wanted = (torch.autograd.grad(x, tables) for x in (value, expected))
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        *((kind(4), (40, 90)) for kind in KINDS),
        *((kind(4), shape) for kind in KINDS[::4] for shape in [(530, 70), (61, 700)]),
        *((kind(4, energy=dot), (40, 90)) for kind in KINDS[::4]),
    ],
    ids=repr,
)
def test_sampled_value_and_gradients_are_unbiased(model, shape):
    counts, tables = problem(*shape, fractional=True)
    sampled = settled(model, counts, tables)
    sampled.set_effort(8 if model.energy.is_bilinear else 32, step_share=1.0)
    assert sampled.threshold > 0

    def flat(value):
        gradients = torch.autograd.grad(value, tables)
        return torch.cat([value.detach()[None], *(gradient.ravel() for gradient in gradients)])

    logits = Logits(model.energy, tables)
    # Enough that even the rarest column is drawn a few dozen times, or its error is not normal.
    draws = torch.stack([flat(sampled.log_prob(logits)) for _ in range(max(1000, 7 * shape[1]))])
    expected = flat(obvious_log_prob(model, counts, tables))
    errors = (draws.mean(dim=0) - expected) / (draws.std(dim=0) / len(draws) ** 0.5 + 1e-4)
    assert draws[:, 0].std() > 1, "the estimate must really be sampled"
    assert abs(errors[0]) < 4
    assert errors.abs().max() < 5.5
    assert errors.square().mean() < 1.4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(23, 31), (530, 70)])
def test_the_device_path_is_exact_across_blocks(kind, shape, monkeypatch):
    monkeypatch.setattr(dense, "CELLS_PER_BLOCK", 300)
    counts, tables = problem(*shape, fractional=True)
    there = settled(kind(4), counts, tables, OnDevice(torch.device("cpu")))
    there.set_effort(2, step_share=1.0)
    value = there.log_prob(Logits(bw.energies.Dot(), tables))
    expected = obvious_log_prob(kind(4), counts, tables)
    assert value.item() == pytest.approx(expected.item(), rel=1e-5)
    found, wanted = (torch.autograd.grad(x, tables) for x in (value, expected))
    torch.testing.assert_close(found, wanted, atol=5e-3, rtol=1e-3)


def test_sums_do_not_depend_on_the_number_of_threads(monkeypatch):
    counts, tables = problem(600, 700)
    results = []
    for cores in 1, 3, 8:
        monkeypatch.setattr(compiled, "core_count", lambda cores=cores: cores)
        sampled = bw.SkipGram(4).sampled(counts, 20, np.random.default_rng(0))
        value = sampled.log_prob(Logits(bw.energies.Dot(), tables))
        results.append([value, *torch.autograd.grad(value, tables)])
    assert all(all(map(torch.equal, results[0], other, strict=True)) for other in results[1:])


@pytest.mark.parametrize(
    "energy", [bw.energies.Dot(), bw.energies.Cosine(), bw.energies.Distance()]
)
def test_curvature_equals_the_softmax_fisher_information(energy):
    counts, tables = problem(3, 12)
    tables = tables.detached()
    sample = frequency_sample(counts.context_totals)
    with torch.no_grad():
        covariances = row_curvature(Logits(energy, tables), 0, np.arange(3), sample, None)[2]

    def log_chances(u):
        return torch.log_softmax(tables.column_offset - energy(u, tables.right), 0)

    chances = log_chances(tables.left[1]).exp().detach()
    fisher = torch.autograd.functional.hessian(lambda u: -chances @ log_chances(u), tables.left[1])
    torch.testing.assert_close(covariances[1], fisher, atol=1e-4, rtol=1e-4)


def test_frequency_sample_stands_for_all_rows():
    totals = 1e6 / np.arange(1, 40_001)
    rows, weights = frequency_sample(totals)
    assert len(rows) < 4000
    assert weights.sum().item() == pytest.approx(len(totals), rel=0.01)
    assert weights.numpy() @ totals[rows] == pytest.approx(totals.sum(), rel=0.01)


@pytest.mark.parametrize("total", [5, 5000])
def test_drawn_counts_follow_the_softmax(total):
    _, tables = problem(2, 30)
    copies = np.zeros(20_000 // total, int)
    tables = tables._replace(left=tables.left[copies], row_offset=tables.row_offset[copies])
    logits = Logits(bw.energies.Dot(), tables.detached())
    with seeded(0):
        margins = bw.PairCounts(np.full((len(copies), 1), total), range(len(copies)), [0])
        drawn = bw.SkipGram().exact(margins).draw_sparse(logits)
    expected = 20_000 * logits.rows([0])[0].softmax(dim=0).numpy()
    assert (drawn.sum(axis=1) == total).all()
    assert np.abs((drawn.sum(axis=0) - expected) / np.sqrt(expected)).max() < 4
