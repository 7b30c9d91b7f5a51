"""Answers stay right: for vectors, after edits, under informed priors, and in slices with gaps."""

import copy
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import bayes_w2v as bw
from bayes_w2v.common.files import containers
from bayes_w2v.results.questions import uncertainty

QUICK = {"calibrate": False, "progress": False}
UNMOVED = {"steps": 1, "learning_rate": 1e-7} | QUICK


def unit(vector):
    return vector / np.linalg.norm(vector)


# Vectors in queries


@pytest.mark.parametrize(
    "form", [np.asarray, list, torch.tensor, pd.Series, lambda v: [v], lambda v: pd.DataFrame([v])]
)
def test_nearest_to_a_vector_in_any_form(form, post):
    vector = np.array([0.5, -1.0, 0.25, 0.0])
    table = post.uncalibrated().most_similar(form(vector), topn=18)
    cosines = post.unit_vectors @ unit(vector)
    assert table["word"].tolist() == [post.words[k] for k in np.argsort(-cosines)]
    np.testing.assert_allclose(table["similarity"], np.sort(cosines)[::-1], atol=1e-5)
    assert (table["low"] < table["high"]).all()


def test_words_count_at_length_one_and_vectors_at_their_own(post):
    vector = np.array([3.0, 0, 1, 0])
    target = 2 * unit(post["cat"]) + vector - unit(post["rice"]) - 0.5 * post["dog"]
    table = post.uncalibrated().neighbors(
        [("cat", 2), vector], ["rice", (post["dog"], 0.5)], topn=18
    )
    assert set(post.words) - set(table["word"]) == {"cat", "rice"}
    expected = [unit(post[word]) @ unit(target) for word in table["word"]]
    np.testing.assert_allclose(table["similarity"], expected, atol=1e-5)


def test_a_words_own_vector_keeps_its_uncertainty(post):
    by_vector = post.most_similar(3 * post["cat"], topn=6)
    assert by_vector["word"][0] == "cat"
    pd.testing.assert_frame_equal(
        by_vector[1:].reset_index(drop=True), post.most_similar("cat", topn=5), atol=1e-5
    )
    assert post.similarity(post["cat"], "rice").sd == post.similarity("cat", "rice").sd
    assert post.closer(post["cat"], "dog", post["rice"]).sd == post.closer("cat", "dog", "rice").sd


def test_any_other_vector_is_a_constant(post):
    fit, (a, b, c) = replace(post, calibration=None), np.eye(4)[:3] + 0.1
    found = fit.similarity(a, "cat")
    slow = fit.estimate(lambda v: unit(v[0]) @ unit(a), ["cat"], bounds=(-1, 1))
    np.testing.assert_allclose([found.low, found.high], [slow.low, slow.high], atol=1e-4)
    assert fit.similarity(a, b).sd == pytest.approx(0, abs=1e-9)
    table = post.project(["cat", c], a, b, corrected=False)
    expected = [unit(x) @ unit(unit(a) - unit(b)) for x in (post["cat"], c)]
    np.testing.assert_allclose(table["projection"], expected, atol=1e-5)
    assert table["word"].tolist() == ["cat", "vector 1"]
    assert post.weat(["cat", c], post[["rice", "soup"]], a, [b, "car"]).sd > 0
    assert post.plot.neighbors(a).get_title() == "Nearest to a vector"


@pytest.mark.parametrize(
    ("positive", "negative", "message"),
    [
        (np.ones(3), (), "4 dimensions.*length 3"),
        (["cat"], [np.ones(5)], "4 dimensions.*length 5"),
        (np.zeros(4), (), "no direction"),
        (np.full(4, np.nan), (), "finite"),
        ("cat", "cat", "cancel"),
    ],
)
def test_a_target_without_a_direction_is_refused(positive, negative, message, point):
    with pytest.raises(ValueError, match=message):
        point.most_similar(positive, negative)


def test_numbers_that_name_items_are_not_a_vector():
    counts = bw.PairCounts(np.arange(25.0).reshape(5, 5), range(10, 15))
    fit = bw.fit(bw.SkipGram(2), counts, "map", steps=5)
    assert set(fit.most_similar(np.array([10, 11]))["word"]) == {"12", "13", "14"}
    with pytest.raises(KeyError, match="99"):
        fit.most_similar([10, 99])


# Edits


def spoil(thing):
    """Every edit in place that ``thing`` allows."""
    with suppress(ValueError, TypeError):
        if isinstance(thing, np.ndarray):
            thing[...] = 7
        elif isinstance(thing, pd.DataFrame):
            thing.iloc[:, 0] = 7
        elif isinstance(thing, list):
            thing.reverse()
        elif isinstance(thing, torch.nn.Module):
            for weights in thing.parameters():
                weights.data.fill_(7)
        else:
            for value in thing.values():
                if isinstance(value, np.ndarray | list):
                    spoil(value)
            thing["seed"] = 7


def saved_bytes(fit, path):
    fit.save(path)
    arrays = containers.read(path, "fit", 99)
    return pickle.dumps((arrays[0], {name: arrays[1][name].tolist() for name in sorted(arrays[1])}))


def answers(fit):
    tables = fit.most_similar("cat"), fit.likely_contexts("cat"), fit.uncertainty()
    return (
        [table.to_string() for table in tables],
        fit.context_vectors.tolist(),
        fit["cat"].tolist(),
    )


@pytest.mark.parametrize(
    "kind", ["fitted", "loaded", "copied", "sliced", "slice", "wider", "cosine"]
)
def test_nothing_that_a_fit_hands_out_can_change_it(kind, post, changing, corpus, tmp_path):
    post.save(tmp_path / "post")
    fit = {
        "fitted": lambda: post,
        "loaded": lambda: bw.load(tmp_path / "post"),
        "copied": lambda: copy.deepcopy(post),
        "sliced": lambda: changing,
        "slice": lambda: changing.at(1900),
        "wider": lambda: post.with_word("llama", "dog llama sheep"),
        "cosine": lambda: bw.fit(bw.SkipGram(3, energy=bw.energies.Cosine()), corpus, **UNMOVED),
    }[kind]()
    before = answers(fit), saved_bytes(fit, tmp_path / "fit")
    handed = [fit.vectors, fit.context_vectors, fit.unit_vectors, fit.word_counts, fit["cat"]]
    handed += [fit.words, fit.contexts, fit.settings, fit.sites, fit.history, fit.energy_function]
    handed += [fit.uncertainty(), fit.posterior("cat").mean, fit.posterior("cat").draws]
    handed += [vars(fit.calibration)] if fit.calibration else []
    handed += [fit.slices, fit.at(1900).word_counts, fit.at(1900).sites] if kind == "sliced" else []
    for thing in handed:
        spoil(thing)
    assert (answers(fit), saved_bytes(fit, tmp_path / "fit")) == before


def test_read_only_things_still_serve_and_are_not_copied(post):
    assert post.words == list(post.words)
    assert post.words[post.words.index("cat") :][0] == "cat"
    assert pd.Series(post.word_counts, post.words)[post.words].sum() == 6000
    assert np.shares_memory(post.vectors, post.vectors)
    assert post.words is post.words
    assert pickle.loads(pickle.dumps(post)).words == post.words


def test_later_edits_of_the_data_do_not_reach_a_fit(documents, tmp_path):
    corpus = bw.Corpus(documents, time=[1, 2] * 150)
    fit = bw.fit(bw.SkipGram(3, prior=bw.priors.RandomWalk()), corpus, **UNMOVED)
    before = saved_bytes(fit, tmp_path / "fit")
    for thing in (
        corpus.words,
        corpus.word_counts,
        corpus.weighting.keep,
        corpus.axes["time"].labels,
    ):
        spoil(thing)
    assert saved_bytes(fit, tmp_path / "fit") == before


# The table of uncertainty


@pytest.mark.parametrize("kind", ["frozen", "anchors", "slice"])
def test_the_quick_table_of_uncertainty_agrees_with_the_exact_one(kind, monkeypatch):
    rng, ranks = np.random.default_rng(0), np.arange(600)
    weights = np.where(ranks % 3 == np.c_[:3], 1, 0.08) / (ranks // 3 + 2) ** 0.7
    texts = [
        rng.choice(ranks, 40, p=row / row.sum()).astype(str).tolist() for row in [*weights] * 300
    ]
    corpus = bw.Corpus(texts, subsample=None, time=[0] * 600 + [1] * 300)
    vectors = dict(zip(corpus.words, rng.normal(size=(600, 8)), strict=False))
    prior = {
        "frozen": bw.priors.Pretrained(vectors, frozen=corpus.words[::2]),
        "anchors": bw.priors.Anchors(["0", "300"], ["1", "301"]),
        "slice": bw.priors.RandomWalk(),
    }[kind]
    fit = bw.fit(bw.SkipGram(8, prior=prior), corpus, steps=15, **QUICK)
    fit = fit.at(1) if kind == "slice" else fit
    monkeypatch.setattr(uncertainty, "_MOST_EXACT_ENTRIES", 0)
    exact = fit.uncertainty(fit.words)["degrees"]
    errors = (fit.uncertainty()["degrees"] / exact - 1).abs()
    assert 0 < errors.quantile(0.9) < 0.06
    assert errors.max() < 0.25
    np.testing.assert_allclose(fit.uncertainty(fit.words[:9])["degrees"], exact[:9], rtol=1e-3)


# Going on from a fit


def scale_by_word(name, plate, dim):
    shared = pyro.sample(f"{name}_scale", dist.LogNormal(-1.0, 1.0))
    with plate:
        own = pyro.sample(f"{name}_factor", dist.LogNormal(0.0, 0.2))
        return pyro.sample(name, dist.Normal(torch.zeros(dim), (shared * own)[:, None]).to_event(1))


def test_init_keeps_an_energys_weights_unless_they_are_fixed(corpus, tmp_path):
    model = bw.SkipGram(4, energy=bw.energies.Cosine())
    first = bw.fit(model, corpus, "map", steps=40)
    first.save(tmp_path / "fit")
    again = bw.fit(model, corpus, "map", init=bw.load(tmp_path / "fit"), **UNMOVED)
    assert abs(first.energy_function.temperature - 0.2) > 0.05
    assert again.energy_function.temperature == pytest.approx(first.energy_function.temperature)
    assert model.energy.temperature == pytest.approx(0.2)
    fixed = bw.SkipGram(4, energy=bw.energies.Cosine(0.3).requires_grad_(False))
    again = bw.fit(fixed, corpus, "map", init=first, **UNMOVED)
    assert again.energy_function.temperature == pytest.approx(0.3)


def test_init_keeps_a_priors_own_sites_word_by_word(corpus, documents):
    model = bw.SkipGram(4, prior=scale_by_word)
    first = bw.fit(model, corpus, "map", steps=40)
    reordered = bw.Corpus(documents, subsample=None, vocabulary=[*corpus.words[::-1], "new"])
    again = bw.fit(model, reordered, "map", init=first, **UNMOVED)
    for name, value in first.sites.items():
        found = again.sites[name][-2::-1] if value.ndim else again.sites[name]
        np.testing.assert_allclose(found, value, atol=1e-4)


def test_init_keeps_the_deviations_of_slices(changing, documents):
    swap = {"cat": "bread", "bread": "cat"}
    texts = documents[:150] + [[swap.get(word, word) for word in d] for d in documents[150:]]
    dated = bw.Corpus(texts, time=[1900] * 150 + [2000] * 150, subsample=None)
    again = bw.fit(bw.SkipGram(4, prior=bw.priors.RandomWalk()), dated, init=changing, **UNMOVED)
    for year in 1900, 2000:
        np.testing.assert_allclose(again.at(year)["cat"], changing.at(year)["cat"], atol=1e-3)


# Slices with gaps


@pytest.fixture(scope="module")
def gaps(documents):
    """The first slice has no "cat", and the second no documents."""
    texts = [[word for word in d if word != "cat"] for d in documents[:150]] + documents[150:]
    dated = bw.Corpus(texts, time=[0] * 150 + [100] * 150, bins=3, subsample=None)
    return bw.fit(bw.SkipGram(4, prior=bw.priors.RandomWalk()), dated, steps=20, draws=100)


QUESTIONS = {
    "similarity": lambda fit, word: fit.similarity("dog", word),
    "own vector": lambda fit, word: fit.similarity("dog", fit[word]),
    "estimate": lambda fit, word: fit.estimate(np.sum, ["dog", word]),
    "most_similar": lambda fit, word: fit.most_similar("dog", word),
    "neighbors": lambda fit, word: fit.neighbors(word),
    "closer": lambda fit, word: fit.closer("dog", "rice", word),
    "project": lambda fit, word: fit.project([word], "dog", "rice"),
    "pole": lambda fit, word: fit.project(["goat"], ["dog", word], "rice"),
    "weat": lambda fit, word: fit.weat(["dog", "goat"], ["rice", "soup"], word, "car"),
    "uncertainty": lambda fit, word: fit.uncertainty([word]),
    "posterior": lambda fit, word: fit.posterior(word),
    "energy": lambda fit, word: fit.energy("dog", word),
    "probability": lambda fit, word: fit.probability("dog", given=word),
    "likely_contexts": lambda fit, word: fit.likely_contexts(word),
    "unseen_pairs": lambda fit, word: fit.unseen_pairs(bw.Corpus([[word, "dog"]] * 5), word),
    "complements": lambda fit, word: fit.complements(word),
    "substitutes": lambda fit, word: fit.substitutes(word),
    "arviz": lambda fit, word: fit.to_arviz(word, [("dog", word)]).constant_data,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_answer_about_a_missing_word_is_flagged(name, gaps):
    def flags(time, word):
        answer = QUESTIONS[name](gaps.at(time), word)
        return np.ravel(getattr(answer, "prior_only", False)).tolist()

    assert set(flags(0, "cat")) == set(flags(50, "horse")) == {True}
    assert set(flags(100, "cat")) == {False}


def test_so_are_statistics_across_slices(gaps):
    assert gaps.trajectory("cat", "dog")["prior_only"].tolist() == [True, True, False]
    assert gaps.contrast(lambda f: f.at(0).similarity("cat", "dog")).prior_only
    assert not gaps.contrast(lambda f: f.at(100).similarity("cat", "dog")).prior_only
    assert gaps.drift().query("prior_only").index.tolist() == ["cat"]
    assert "prior only" in gaps.at(0).plot.neighbors("cat").get_title()


def test_an_empty_slice_answers_from_the_others(gaps, corpus):
    empty = gaps.at(50)
    assert set(empty.neighbors("dog", topn=5)["word"][:5]) == {
        "cat",
        "horse",
        "sheep",
        "goat",
        "mouse",
    }
    assert np.isfinite(empty.likely_contexts("dog")["lift"]).all()
    assert bw.compare({"empty": empty, "again": empty}, corpus).differences()["prior_only"].all()
    assert np.isfinite(empty.plot.history().lines[0].get_ydata()).all()
    empty.plot.map(["dog", "rice", "car"], reference=gaps.at(100))
    empty.plot.spectrum(corpus)
    empty.plot.calibration()
    with pytest.raises(ValueError, match="no documents"):
        empty.plot.uncertainty()
    bw.fit(bw.SkipGram(4, prior=bw.priors.Pretrained(empty)), corpus, "map", steps=2)
