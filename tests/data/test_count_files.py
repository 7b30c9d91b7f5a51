"""The names in a file of counts, which no renaming of our classes may change."""

import pytest

import bayes_w2v as bw
from bayes_w2v.common.files import containers
from bayes_w2v.data.count_files import FORMAT

WINDOW = {"size": 2, "weighted": True, "side": "left", "positional": False}


@pytest.mark.parametrize(
    ("window", "rule"),
    [
        (bw.Window(2, side="left"), ["Window", WINDOW]),
        (bw.WholeSet(weighted=True), ["WholeSet", {"weighted": True}]),
    ],
)
def test_a_file_has_the_names_of_its_format(documents, tmp_path, window, rule):
    counts = bw.Corpus(documents, window=window).counts()
    counts.save(path := tmp_path / "a.counts")
    document, arrays, version = containers.read(path, "counts", FORMAT)
    assert (version, document["rule"]) == (2, rule)
    names = {"words", "contexts", "matrices", "rule", "subsample", "phrases", "settings"}
    assert set(document) == names
    matrices = {f"{k}.{name}" for k in range(8) for name in ("data", "indices", "indptr")}
    assert set(arrays) == {"counts", "keep", *matrices}
    assert bw.PairCounts.load(path).weighting == counts.weighting


def test_count_names_an_option_that_it_lacks(tmp_path):
    with pytest.raises(TypeError, match=r"count\(\) got an unexpected keyword argument 'time'"):
        bw.count(tmp_path, time="year")
