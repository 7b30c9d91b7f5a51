import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.distributions import Categorical

import bayes_w2v as bw
from bayes_w2v import compiled
from bayes_w2v.kernels import exact, reference
from bayes_w2v.kernels.curvature import frequency_sample, row_moments
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.kernels.tiles import Tiles
from bayes_w2v.models.pairs import Pairs
from bayes_w2v.models.sampled_counts import SampledCounts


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


def reference_gradients(counts, tables, joint):
    precise = Tables(*(table.double() for table in tables))
    value = reference.log_likelihood(torch.tensor(counts.matrix.toarray()), precise, joint=joint)
    return value.item(), torch.autograd.grad(value, tables)


def settled(counts, tables, joint):
    """Sampled counts whose normalizer is exact."""
    rng = np.random.default_rng(0)
    sampled = SampledCounts(counts, 4, joint=joint, columns=counts.shape[1], rng=rng)
    for _ in range(4):
        sampled.estimate(tables)
        sampled.renormalize()
    return sampled


@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 99), st.booleans())
def test_log_prob_equals_categorical(rows, columns, seed, joint):
    counts, tables = problem(rows, columns, seed=seed)
    dense = torch.tensor(counts.matrix.toarray())
    logits = tables.left @ tables.right.T + tables.row_offset[:, None] + tables.column_offset
    cells = torch.repeat_interleave(dense.long().ravel())
    if joint:
        expected = Categorical(logits=logits.ravel()).log_prob(cells)
    else:
        expected = Categorical(logits=logits[cells // columns]).log_prob(cells % columns)
    pairs = Pairs(tables, counts.word_totals, joint=joint)
    for value in dense, counts, settled(counts, tables, joint):
        assert pairs.log_prob(value).item() == pytest.approx(expected.sum().item(), 1e-4, 2e-3)


@pytest.mark.parametrize("joint", [False, True])
def test_exact_gradients_equal_autograd_across_blocks(joint, monkeypatch):
    monkeypatch.setattr(exact, "_CELLS_PER_BLOCK", 200)
    counts, tables = problem(23, 31, fractional=True)
    value = Pairs(tables, counts.word_totals, joint=joint).log_prob(counts)
    expected, slopes = reference_gradients(counts, tables, joint)
    assert value.item() == pytest.approx(expected, rel=1e-6)
    for found, slope in zip(torch.autograd.grad(-2 * value, tables), slopes, strict=True):
        torch.testing.assert_close(found, -2 * slope, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("shape", [(40, 90), (530, 70), (61, 700)])
def test_sampled_value_and_gradients_are_unbiased(joint, shape):
    counts, tables = problem(*shape, fractional=True)
    sampled = settled(counts, tables, joint)
    sampled.set_effort(8, haste=1.0)
    assert sampled.light > 0
    draws = []
    for _ in range(1000):
        value = Pairs(tables, counts.word_totals, joint=joint).log_prob(sampled)
        slopes = torch.autograd.grad(value, tables)
        draws.append(torch.cat([value.detach()[None], *(slope.ravel() for slope in slopes)]))
    expected, slopes = reference_gradients(counts, tables, joint)
    expected = torch.cat([torch.tensor([expected]), *(slope.ravel() for slope in slopes)])
    draws = torch.stack(draws)
    errors = (draws.mean(dim=0) - expected) / (draws.std(dim=0) / len(draws) ** 0.5 + 1e-4)
    assert draws[:, 0].std() > 1, "the estimate must really be sampled"
    assert abs(errors[0]) < 4
    assert errors.abs().max() < 5.5
    assert errors.square().mean() < 1.4


def test_sums_do_not_depend_on_the_number_of_threads(monkeypatch):
    counts, tables = problem(600, 700)
    results = []
    for cores in 1, 3:
        monkeypatch.setattr(compiled, "core_count", lambda cores=cores: cores)
        sampled = SampledCounts(counts, 4, joint=False, columns=20, rng=np.random.default_rng(0))
        results.append(sampled.estimate(tables))
    assert results[0][0] == results[1][0]
    assert all(map(torch.equal, results[0][1], results[1][1]))


@given(st.sampled_from([3, 520]), st.sampled_from([5, 515]), st.integers(0, 99))
def test_tiles_multiply_like_scipy_with_a_part_held_out(rows, columns, seed):
    counts, tables = problem(rows, columns, seed=seed)
    rest, part = counts.split(0.3, seed)
    tiles = Tiles(counts.matrix)
    tiles.add(Tiles(part.matrix), -1.0)
    left, right = (table.detach() for table in tables[:2])
    products = tiles.multiply(tiles.values, left, right)
    np.testing.assert_allclose(products[0], rest.matrix @ right.numpy(), atol=1e-3)
    np.testing.assert_allclose(products[1], rest.matrix.T @ left.numpy(), atol=1e-3)


def test_curvature_equals_the_softmax_hessian():
    counts, tables = problem(3, 12)
    tables = Tables(*(table.detach() for table in tables))
    _, covariances = row_moments(tables, frequency_sample(counts.context_totals))
    hessian = torch.autograd.functional.hessian(
        lambda u: torch.logsumexp(tables.right @ u + tables.column_offset, 0), tables.left[1]
    )
    torch.testing.assert_close(covariances[1], hessian)


def test_frequency_sample_stands_for_all_rows():
    totals = 1e6 / np.arange(1, 40_001)
    rows, weights = frequency_sample(totals)
    assert len(rows) < 4000
    assert weights.sum().item() == pytest.approx(len(totals), rel=0.01)
    assert weights.numpy() @ totals[rows] == pytest.approx(totals.sum(), rel=0.01)


@pytest.mark.parametrize("total", [5, 5000])
def test_drawn_counts_follow_the_softmax(total):
    _, tables = problem(2, 30)
    tables = Tables(*(table.detach() for table in tables)).rows(np.zeros(20_000 // total, int))
    totals = np.full(len(tables.left), total)
    drawn = sparse.csr_array(exact.draw_counts(tables, totals, np.random.default_rng(0)))
    expected = 20_000 * reference.log_probabilities(tables, joint=False)[0].exp().numpy()
    assert (drawn.sum(axis=1) == total).all()
    assert np.abs((drawn.sum(axis=0) - expected) / np.sqrt(expected)).max() < 4
