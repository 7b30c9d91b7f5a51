import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import bayes_w2v as bw
from bayes_w2v.common.files import containers

SAVED = Path(__file__).parents[1] / "saved"


def answers(fit, corpus):
    estimates = (
        fit.similarity("cat", "rice"),
        fit.energy("cat", "dog"),
        fit.probability("dog", given="cat"),
    )
    return [fit.score(corpus), *(x for e in estimates for x in (e.value, e.low, e.high))]


@pytest.fixture(scope="module")
def bootstrap(corpus):
    return bw.fit(bw.Boltzmann(3), corpus, "bootstrap", draws=4, steps=10)


@pytest.mark.parametrize("name", ["point", "post", "bootstrap"])
def test_a_loaded_fit_gives_the_same_answers(name, request, corpus, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit")
    loaded = bw.load(tmp_path / "fit")
    np.testing.assert_array_equal(answers(loaded, corpus), answers(fit, corpus))
    np.testing.assert_array_equal(loaded.context_vectors, fit.context_vectors)
    pd.testing.assert_frame_equal(loaded.history, fit.history)
    assert (loaded.settings, loaded.words) == (fit.settings, fit.words)
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


@pytest.mark.parametrize("name", ["vi", "nuts"])
def test_files_of_format_1_still_open(name):
    expected = json.loads((SAVED / "format1.json").read_text())[name]
    found = answers(bw.load(SAVED / f"format1_{name}.w2v"), bw.Corpus(["cat dog rice"] * 5))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["sampling", "cbow", "baskets", "slices"])
def test_files_of_format_2_still_open(name):
    fit = bw.load(SAVED / f"format2_{name}.w2v")
    data = bw.Corpus(["cat dog rice"] * 6, time=[1900, 2000] * 3)
    if name == "baskets":
        data = bw.Observations(np.ones((2, 3)), items=["cat", "dog", "rice"])
    found = answers(fit, data)
    if name == "slices":
        found += [*answers(fit.at(2000), data), *fit.drift().loc["cat", ["low", "high"]]]
    expected = json.loads((SAVED / "format2.json").read_text())[name]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_files_of_format_3_still_open():
    found = answers(bw.load(SAVED / "format3_vi.w2v"), bw.Corpus(["cat dog rice"] * 5))
    expected = json.loads((SAVED / "format3.json").read_text())["vi"]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_files_of_format_4_still_open():
    fit = bw.load(SAVED / "format4_phrases.w2v")
    expected = json.loads((SAVED / "format4.json").read_text())["phrases"]
    found = answers(fit, bw.Corpus(["cat dog sea horse rice"] * 5))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    assert fit.phrases == [("sea", "horse")]


def test_counts_of_format_2_still_open():
    counts = bw.PairCounts.load(SAVED / "format2.counts")
    assert (counts.words, counts.weighting.phrases) == (["new_york", "sleeps"], [("new", "york")])
    assert counts.matrix.toarray().tolist() == [[0, 30], [30, 0]]


def test_counts_of_format_1_still_open():
    counts = bw.PairCounts.load(SAVED / "format1.counts")
    assert counts.matrix.toarray().tolist() == [[0, 30, 0], [30, 0, 30], [0, 30, 0]]
    assert (counts.weighting.window, len(counts.folds.units)) == (bw.Window(1), 8)


def test_a_failed_save_leaves_the_earlier_file_whole(point, post, tmp_path, monkeypatch):
    point.save(tmp_path / "fit")

    def fill_the_disk(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(containers, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        post.save(tmp_path / "fit")
    assert bw.load(tmp_path / "fit").settings["method"] == "map"
    assert len(list(tmp_path.iterdir())) == 1


def test_damaged_foreign_and_newer_files_are_named(post, tmp_path):
    path = tmp_path / "fit"
    post.save(path)
    whole, arrays = path.read_bytes(), load_file(path)
    for content in whole[:-9], whole[:-1] + b"?", b"", b"\x80\x04N.":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            bw.load(path)
    for metadata, message in (None, "not a fit"), ({"bayes_w2v_format": "99"}, "Upgrade"):
        save_file(arrays, path, metadata)
        with pytest.raises(ValueError, match=message):
            bw.load(path)
