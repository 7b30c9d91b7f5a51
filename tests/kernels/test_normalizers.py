"""The compiled sums and bounds over contexts agree with the whole matrix of logits."""

import numpy as np
import pytest
import torch
from scipy import sparse

from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.kernels.normalizers import Ceilings, log_masses, log_probabilities
from bayes_w2v.models.energies import Cosine, Distance, Dot

WORDS = 150


def random_logits(energy, contexts=2051, dim=7):
    """Sizes that fill no block, with lengths that vary widely, and one vector of zeros."""
    rng = np.random.default_rng(0)
    u, v = (rng.normal(size=(n, dim)) * rng.uniform(0, 1.2, (n, 1)) for n in (WORDS, contexts))
    u[3] = v[5] = 0
    tables = u, v, rng.normal(size=WORDS), 90 - 1.5 * np.log(rng.permutation(contexts) + 1)
    logits = Logits(energy.frozen(), Tables(*(torch.tensor(x).float() for x in tables)))
    return logits, logits.at(logits.raw.left).double()


@pytest.mark.parametrize("energy", [Dot(), Cosine(), Distance()], ids=repr)
@pytest.mark.parametrize("contexts", [40, 2051], ids=["torch", "compiled"])
def test_normalizers_and_probabilities(energy, contexts):
    logits, dense = random_logits(energy, contexts)
    rng = np.random.default_rng(1)
    words, columns = np.sort(rng.integers(WORDS, size=500)), rng.integers(contexts, size=500)
    np.testing.assert_allclose(log_masses(logits, words), dense.logsumexp(1)[words], 0, 1e-3)
    exact = dense.log_softmax(1)[words, columns]
    known = np.full(WORDS, np.nan)
    log_probabilities(logits, words[::7], columns[::7], known)  # which the next call builds on
    errors = log_probabilities(logits, words, columns, known) - exact.numpy()
    assert np.abs(errors).max() < 1e-3
    assert abs(errors.mean()) < 2e-5
    assert log_masses(logits, words[:0]).shape == (0,)


def test_a_words_normalizer_does_not_depend_on_the_other_words():
    logits, _ = random_logits(Dot())
    assert log_masses(logits, np.array([140])) == log_masses(logits, np.arange(WORDS))[140]


@pytest.mark.parametrize("least", [0, 0.01, 0.5, 1e9])
def test_ceilings_hold_and_are_close(least):
    logits, dense = random_logits(Dot())
    chances = dense.softmax(1).numpy()
    seen = np.random.default_rng(1).random(chances.shape) < 20 * chances
    highest = np.where(seen, 0, chances).max(axis=1)
    ceilings = Ceilings(logits, chances.sum(axis=0) * 1000)
    found = ceilings(np.arange(WORDS), sparse.csr_array(seen), np.full(WORDS, least))
    assert (np.maximum(found, least) >= highest).all()
    assert (found < 1.5 * np.maximum(highest, least)).all()
