"""Arrays in mapped files give the same results as arrays in memory."""

import shutil
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_w2v as bw
from bayes_w2v.common import memory
from bayes_w2v.common.files import spill
from bayes_w2v.data import blocks, shards
from bayes_w2v.data.text import counting, text
from bayes_w2v.reading import tokens


def shrink_limits(monkeypatch):
    """So that a small corpus takes every path of a large one."""
    monkeypatch.setattr(spill, "MOST_BYTES_IN_MEMORY", 16)
    monkeypatch.setattr(blocks, "_CELLS_PER_BLOCK", 50)
    monkeypatch.setattr(counting, "_TOKENS_PER_BAND", 1000)
    monkeypatch.setattr(text, "_TOKENS_PER_RUN", 700)
    monkeypatch.setattr(tokens, "_TOKENS_PER_BATCH", 900)


@given(st.lists(st.lists(st.integers(0, 60_000), max_size=30)), st.integers(0, 100))
def test_a_spool_holds_what_was_appended(runs, limit):
    spool = spill.Spool(np.uint16, room=limit / spill.MOST_BYTES_IN_MEMORY)
    for run in runs:
        spool.append(np.array(run))
    whole = spool.finish()
    whole += 1
    spill.release_pages()
    assert whole.tolist() == [x + 1 for run in runs for x in run]


@pytest.mark.parametrize("side", ["both", "right"])
def test_a_fit_is_the_same_from_files(side, documents, monkeypatch):
    def vectors():
        corpus = bw.Corpus(documents, window=bw.Window(3, side=side), subsample=None)
        return bw.fit(bw.SkipGram(4), corpus, "map", steps=10, progress=False).vectors

    in_memory = vectors()
    shrink_limits(monkeypatch)
    np.testing.assert_array_equal(vectors(), in_memory)


def test_mapped_counts_equal_the_corpus_and_can_replace_their_own_file(
    documents, corpus, tmp_path, monkeypatch
):
    wanted = corpus.counts().matrix.toarray()
    (path := tmp_path / "text.txt").write_text("\n".join(map(" ".join, documents)))
    shrink_limits(monkeypatch)
    monkeypatch.setattr(shards, "SHARD_BYTES", 9000)
    bw.count(path, tokenizer=str.split, subsample=None).save(saved := tmp_path / "counts")
    loaded = bw.PairCounts.load(saved)
    assert not loaded.folds.matrices[0].data.flags.writeable
    fit = bw.fit(bw.SkipGram(4), loaded, steps=30, progress=False)
    assert fit.closer("cat", "dog", "rice").low > 0
    assert "matrix" not in vars(loaded)
    (loaded + loaded).save(saved)
    np.testing.assert_allclose(loaded.matrix.toarray(), wanted)
    np.testing.assert_allclose(bw.PairCounts.load(saved).matrix.toarray(), 2 * wanted)


def test_a_mapped_bare_matrix_can_be_edited(tmp_path, monkeypatch):
    shrink_limits(monkeypatch)
    bw.PairCounts([[0, 2], [1, 0]], ["a", "b"]).save(tmp_path / "counts")
    loaded = bw.PairCounts.load(tmp_path / "counts")
    loaded.matrix.data *= 2
    assert loaded.word_totals.tolist() == [4, 2]


def test_a_folder_without_room_is_named(corpus, tmp_path, monkeypatch):
    shrink_limits(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(OSError, match=r"absent cannot take it.*TMPDIR"):
        bw.fit(bw.SkipGram(4), corpus, progress=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e9))
    with pytest.raises(OSError, match=r"about 5\.00 GB in .*absent, which has 1\.00 GB free"):
        memory.check_disk("This", 5e9, "Lower it")
