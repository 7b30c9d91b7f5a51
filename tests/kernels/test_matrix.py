"""The count matrix's layout and its sweeps, against SciPy and dense arrays."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.sweeps.matrix import PAGE, CountMatrix
from bayes_w2v.kernels.sweeps.products import multiply
from bayes_w2v.kernels.sweeps.sampled import SampledCells


def random_counts(shape, cells, seed):
    rng = np.random.default_rng(seed)
    where = [rng.integers(size, size=cells) for size in shape]
    return sparse.csr_array((rng.uniform(0.1, 3, cells), where), shape)


def in_two_blocks(matrix):
    return CountMatrix([matrix[:2], matrix[2:]], matrix.shape)


def dense(counts, side):
    height, width = counts.shape[:: 1 - 2 * side]
    return counts.sides[side].take(np.arange(height), width).toarray()


@given(st.sampled_from([(3, 5), (520, 515), (4, 2 * PAGE + 9), (PAGE, 3)]), st.integers(0, 99))
def test_both_sides_hold_the_matrix_with_a_part_held_out(shape, seed):
    rest, part = (random_counts(shape, 300, seed + k) for k in (0, 100))
    counts = in_two_blocks(rest + part)
    counts.add(in_two_blocks(part), -1.0)
    for side, wanted in enumerate([rest, rest.T]):
        np.testing.assert_allclose(dense(counts, side), wanted.toarray(), atol=1e-4)
        np.testing.assert_allclose(counts.totals[side], wanted.sum(axis=1), atol=1e-3)


@given(st.sampled_from([3, 520]), st.sampled_from([5, 515]), st.integers(0, 99))
def test_products_equal_scipys(rows, columns, seed):
    matrix, rng = random_counts((rows, columns), 900, seed), np.random.default_rng(seed)
    for seen, wanted in zip(in_two_blocks(matrix).sides, [matrix, matrix.T], strict=True):
        table, factors = rng.normal(size=(wanted.shape[1], 4)), tuple(map(rng.random, wanted.shape))
        np.testing.assert_allclose(multiply(seen, torch.tensor(table)), wanted @ table, atol=1e-3)
        soft = np.log1p(wanted.toarray() * np.outer(*factors)) * wanted.toarray().clip(max=1)
        found = multiply(seen, torch.tensor(table), factors)
        np.testing.assert_allclose(found, soft @ table, atol=1e-3)


def test_only_a_symmetric_matrix_is_held_once():
    matrix = random_counts((50, 50), 400, 0)
    rows, columns = in_two_blocks(matrix + matrix.T).sides
    assert rows is columns
    cycle = sparse.csr_array(([0.01] * 3, ([0, 1, 2], [1, 2, 0])), (50, 50))  # totals still agree
    rows, columns = in_two_blocks(matrix + matrix.T + cycle).sides
    assert rows is not columns


def mean_errors(matrix, tables, columns, sweeps):
    """Of the sampled gradients in both tables, as shares of the true ones' lengths."""
    kernel = SampledCells(in_two_blocks(matrix), None)
    phases = np.outer(np.arange(sweeps) + 0.5, [1 / sweeps, 2**0.5]) % 1
    found = [kernel(tables, columns, both, None, 2.0)[1] for both in phases]
    left, right, row_offset, column_offset = tables
    rates = (left @ right.T + row_offset[:, None] + column_offset).exp()
    residuals = torch.tensor(matrix.toarray()).float() - rates
    return [
        float((sum(each[side] for each in found) / sweeps - wanted).norm() / wanted.norm())
        for side, wanted in enumerate([residuals @ right, residuals.T @ left])
    ]


@pytest.mark.parametrize("shape", [(40, PAGE + 99), (PAGE + 99, 40)])
def test_a_table_of_several_pages_in_half_precision_gives_the_gradient(shape):
    generator = torch.Generator().manual_seed(0)
    left, right = (1 + 0.1 * torch.randn(size, 4, generator=generator) for size in shape)
    tables = Tables(left, right, torch.full([shape[0]], 7.3), torch.full([shape[1]], -15.1))
    assert max(mean_errors(random_counts(shape, 400_000, 0), tables, 39, sweeps=60)) < 0.02


def test_a_high_rate_on_the_unseen_diagonal_is_in_every_sweep():
    vectors = torch.nn.functional.normalize(torch.randn(300, 12, generator=torch.Generator())) * 5
    tables = Tables(vectors, vectors, torch.full([300], -20.0), torch.zeros(300))
    matrix = sparse.csr_array(np.roll(np.eye(300), 1, axis=1))
    assert max(mean_errors(matrix, tables, 5, sweeps=1)) < 0.2  # left to chance, it is about 7
