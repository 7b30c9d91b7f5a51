"""CBOW and EFE against their definitions, written out cell by cell."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.distributions import Bernoulli, Normal, Poisson

import bayes_w2v as bw
from bayes_w2v.common import compiled
from bayes_w2v.kernels import bags
from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.models.likelihoods import occasions


def random_logits(model, size, seed=0):
    rng = np.random.default_rng(seed)
    shapes = (size, model.dim), (size, model.dim), (size,), (size,)
    tables = (torch.tensor(rng.normal(0, 0.3, shape)).float().requires_grad_() for shape in shapes)
    return Logits(model.energy, Tables(*tables))


def value_and_gradients(data, logits):
    value = data.log_prob(logits)
    return torch.cat(
        [value.detach()[None], *map(torch.ravel, torch.autograd.grad(value, logits.raw[:3]))]
    )


def assert_unbiased(sampled, exact, logits, count):
    draws = torch.stack([value_and_gradients(sampled, logits) for _ in range(count)])
    errors = (draws.mean(0) - value_and_gradients(exact, logits)) / (
        draws.std(0) / count**0.5 + 1e-3
    )
    assert draws[:, 0].std() > 0.1
    assert errors.abs().max() < 5
    assert errors.square().mean() < 1.5


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=2, max_size=7), min_size=1, max_size=3))
def test_cbow_equals_bernoulli(texts):
    corpus = bw.Corpus(
        texts, vocabulary=list("abcd"), window=bw.Window(2, weighted=False), subsample=None
    )
    model = bw.CBOW(3, negatives=2, noise_exponent=0)
    words, contexts, bias, _ = (logits := random_logits(model, 4)).raw
    expected = 0.0
    for text in texts:
        ids = ["abcd".index(token) for token in text]
        for at, word in enumerate(ids):
            around = ids[max(at - 2, 0) : at] + ids[at + 1 : at + 3]
            each = Bernoulli(logits=words @ contexts[around].sum(dim=0) + bias)
            expected += (
                each.log_prob(torch.ones(4))[word] + 2 * each.log_prob(torch.zeros(4)).mean()
            )
    assert model.exact(corpus).log_prob(logits).item() == pytest.approx(expected.item(), rel=1e-5)


def test_cbow_minibatches_are_unbiased_on_any_number_of_threads(documents, monkeypatch):
    corpus, model = bw.Corpus(documents, subsample=0.02), bw.CBOW(3, negatives=2.5)
    logits = random_logits(model, 18)
    sampled = model.sampled(corpus, 0, np.random.default_rng(0))
    sampled.batches = 3
    assert_unbiased(sampled, model.exact(corpus), logits, 300)
    results = []
    for cores in 1, 3:
        for module in compiled, bags:
            monkeypatch.setattr(module, "core_count", lambda cores=cores: cores)
        results.append(
            value_and_gradients(model.sampled(corpus, 0, np.random.default_rng(0)), logits)
        )
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("family", "nonnegative", "linked"),
    list(itertools.product(["poisson", "gaussian"], [False, True], [False, True])),
)
def test_efe_equals_its_distribution_cell_by_cell(family, nonnegative, linked):
    rng = np.random.default_rng(0)
    values = rng.poisson(0.8, (12, 5)).astype(float)
    graph = (rng.random((5, 5)) < 0.6 if linked else np.ones((5, 5))) * (1 - np.eye(5))
    data = bw.Observations(values, neighbors=graph if linked else None)
    zero_weight = 0.3 if family == "poisson" else 1
    model = bw.EFE(
        3, family=family, nonnegative=nonnegative, zero_weight=zero_weight, context="sum"
    )
    logits = random_logits(model, 5)
    items, contexts, bias, _ = (table.detach().double().numpy() for table in logits.raw)
    if nonnegative:
        items, contexts = np.exp(items) / 3, np.exp(contexts)
    inputs = values if family == "poisson" else (values - values.mean(0)) / values.std(0)
    products = np.array(
        [[items[i] @ ((graph[i] * row) @ contexts) for i in range(5)] for row in inputs]
    )
    if family == "gaussian":
        means = values.mean(0) + values.std(0) * products
        cells = Normal(torch.tensor(means), torch.tensor(values - means).square().mean(0).sqrt())
        expected = cells.log_prob(torch.tensor(values)).sum()
    else:
        rates = np.exp(bias) * products if nonnegative else np.exp(bias + products)
        weights = np.where(values > 0, 1, 0.3) * (values @ graph.T > 0)
        terms = Poisson(torch.tensor(rates + 1e-30)).log_prob(torch.tensor(values))
        expected = (torch.tensor(weights) * terms).sum()
    assert model.exact(data).log_prob(logits).item() == pytest.approx(expected.item(), rel=2e-4)


def test_efe_minibatches_and_sampled_items_are_unbiased(monkeypatch):
    for constant, value in ("_CELLS_PER_BATCH", 1), ("_FEWEST_ROWS", 4), ("_ABSENT_COLUMNS", 8):
        monkeypatch.setattr(occasions, constant, value)
    data = bw.Observations(
        np.random.default_rng(0).poisson(0.04, (16, 48)) + np.tile(np.eye(16), 3)
    )
    model = bw.EFE(2)
    sampled = model.sampled(data, 0, np.random.default_rng(0))
    assert_unbiased(sampled, model.exact(data), random_logits(model, 48), 600)


@pytest.fixture(scope="module")
def shop():
    """A basket is for breakfast or for pasta, and has one of two brands of each thing."""
    rng = np.random.default_rng(0)
    meals = [["coffee", "bread", "jam"], ["pasta", "sauce", "wine"]]
    rows = [
        (basket, f"{thing} {rng.choice(['a', 'b'])}")
        for basket in range(1500)
        for thing in meals[basket % 2]
        if rng.random() < 0.9
    ]
    table = pd.DataFrame(rows, columns=["basket", "product"])
    data = bw.Observations(table, occasion="basket", item="product")
    return table, data, bw.fit(bw.EFE(8), data, calibrate=False)


def test_planted_complements_and_substitutes(shop):
    fit = shop[2]
    found = fit.complements("coffee a", topn=4)
    assert set(found["item"]) == {"bread a", "bread b", "jam a", "jam b"}
    assert (found["low"] > 1).all()
    assert fit.substitutes("coffee a", topn=2)["item"][0] == "coffee b"


def test_a_prediction_never_sees_its_own_value(shop):
    fit = shop[2]
    rows = pd.DataFrame({"jam b": [1, 1, 0], "coffee a": [0, 7, 0], "wine a": [0, 0, 1], "new": 1})
    found = fit.predict(rows)["coffee a"]
    assert found[0] == pytest.approx(found[1], rel=1e-3)
    assert found[0] > 10 * found[2]


def test_an_occasion_of_few_items_is_not_predicted_to_be_huge():
    """Each of four tastes has its own items, and most people pick about thirty of them."""
    rng = np.random.default_rng(0)
    tastes = np.kron(np.eye(4), np.ones(40))[rng.integers(4, size=200)]
    values = rng.poisson(tastes * rng.uniform(0.5, 1, (200, 1)))
    fit = bw.fit(bw.EFE(8, prior=bw.priors.Normal(1)), values, "map", steps=60)
    single_items = np.eye(160)
    assert fit.predict(single_items).sum(axis=1).max() < 2 * values.sum(axis=1).max()


def test_every_form_of_data_gives_the_same_matrix(shop):
    table, data, _ = shop
    wide = pd.crosstab(table["basket"], table["product"])[data.words]
    for other in wide, wide.to_numpy(), sparse.coo_array(wide):
        assert (bw.Observations(other).matrix != data.matrix).nnz == 0
    with pytest.raises(ValueError, match=r"Name occasion= and item=.*'product'"):
        bw.Observations(table)
    with pytest.raises(ValueError, match="finite"):
        bw.Observations(np.array([[1, np.nan]]))


def test_gaussian_prediction_approaches_the_true_conditional_mean():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(8, 2))
    covariance = loadings @ loadings.T + 0.3 * np.eye(8)
    values = 5 + rng.multivariate_normal(np.zeros(8), covariance, 2200)
    fit = bw.fit(bw.EFE(3, family="gaussian"), values[:2000], "map")
    precision = np.linalg.inv(covariance)
    best = values[2000:] - (values[2000:] - 5) @ precision / precision.diagonal()
    errors = [
        np.mean((values[2000:] - found) ** 2)
        for found in (fit.predict(values[2000:]).to_numpy(), best)
    ]
    assert errors[0] < 1.05 * errors[1]
    with pytest.raises(ValueError, match="defines no P"):
        fit.probability("0", given="1")
