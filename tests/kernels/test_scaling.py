"""Shards, a Dask cluster, several ranks, and the path that a GPU takes."""

import gzip
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import bayes_w2v as bw
from bayes_w2v.data import shards
from bayes_w2v.kernels.backend import OnDevice


def assert_same(found, expected):
    assert found.words == expected.words
    assert found.weighting == expected.weighting
    np.testing.assert_array_equal(found.word_counts, expected.word_counts)
    np.testing.assert_allclose(found.matrix.toarray(), expected.matrix.toarray(), rtol=1e-12)


@pytest.fixture
def text_file(tmp_path, documents, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 3000)
    path = tmp_path / "text.txt"
    path.write_text("".join(" ".join(words) + "\n" for words in documents), newline="\r\n")
    return path


def test_shards_add_up_to_the_whole(text_file, documents, tmp_path):
    options = {
        "subsample": 0.02,
        "stop_words": ["Cat"],
        "merge": {"goat": "sheep"},
        "min_documents": 120,
    }
    expected = bw.Corpus(text_file, **options).counts()
    packed = tmp_path / "text.gz"
    packed.write_bytes(gzip.compress(text_file.read_bytes()))
    (tmp_path / "folder").mkdir()
    for number, words in enumerate(documents):
        (tmp_path / "folder" / f"{number}.txt").write_text("\n".join(words))
    for source in text_file, packed, tmp_path / "folder":
        found = bw.count(source, **options)
        assert_same(found, expected)
        assert found.folds.settings["documents"] == 300
        assert found.folds.counts.sum(axis=1).min() > 0.08 * found.word_counts.sum()


def test_a_cluster_stays_in_one_fold(tmp_path):
    who = np.arange(400) % 40
    pd.DataFrame({"who": who, "text": [f"a b who{k}" for k in who]}).to_csv(tmp_path / "a.csv")
    counts = bw.count(tmp_path / "a.csv", text="text", cluster="who")
    assert ((counts.folds.counts[:, 2:] > 0).sum(axis=0) == 1).all()


def test_saved_counts_add_and_calibrate_across_documents(text_file, tmp_path):
    counts = bw.count(text_file, subsample=None)
    for original in counts, bw.Corpus(text_file, subsample=None).counts():
        original.save(tmp_path / "counts")
        loaded = bw.PairCounts.load(tmp_path / "counts")
        assert_same(loaded, original)
    twice = loaded + bw.count(text_file, like=loaded)
    np.testing.assert_allclose(twice.matrix.toarray(), 2 * counts.matrix.toarray())
    with pytest.raises(ValueError, match="like="):
        loaded + bw.count(text_file, window=2)

    train, test = loaded.split(0.25)
    fit = bw.fit(bw.SkipGram(3), train, steps=20)
    assert fit.settings["intervals"] == "intervals calibrated across lines"
    assert fit.settings["prior_scale_from"] == "held-out text"
    assert bw.compare({"fit": fit}, test).table["gain"].item() > 0.4
    assert fit.score(bw.Corpus(text_file)) == pytest.approx(fit.score(counts))

    bw.PairCounts([[0, 2.5]], ["a"], ["b", "c"]).save(tmp_path / "bare")
    bare = bw.PairCounts.load(tmp_path / "bare")
    assert (bare + bare).matrix.toarray().tolist() == [[0, 5]]


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_counts_alike_though_a_worker_is_killed(text_file, tmp_path):
    from dask.distributed import Client

    calls, killed = tmp_path / "calls", tmp_path / "killed"

    def tokenizer(text):
        """Kills its process once, halfway through the second pass."""
        with calls.open("a") as file:
            file.write(".")
        if calls.stat().st_size > 450 and not killed.exists():
            killed.touch()
            os._exit(1)
        return text.split()

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        found = bw.count(text_file, client=client, tokenizer=tokenizer)
    assert killed.exists()
    alone = bw.count(text_file, tokenizer=str.split)
    assert_same(found, alone)
    np.testing.assert_array_equal(found.folds.counts, alone.folds.counts)
    assert_same(found, bw.Corpus(text_file, tokenizer=str.split).counts())


def test_two_ranks_reach_the_objective_of_one(tmp_path):
    (tmp_path / "ranks.py").write_text(
        """
import os, sys
import torch.distributed
import bayes_w2v as bw
from bayes_w2v.inference.steps.run import Run

def complete(run, family, complete=Run.complete):
    held.append(len(run.likelihood.counts.sides[0].values))
    return complete(run, family)

held, Run.complete, rank = [], complete, os.environ["RANK"]
corpus = bw.Corpus(bw.datasets.state_of_the_union()["text"][::20], min_count=10)
torch.distributed.init_process_group("gloo")
bw.fit(bw.SkipGram(8), corpus, "map", distributed=True).save(f"map{rank}")
bw.fit(bw.NegativeSampling(8), corpus.counts(), steps=12, distributed=True).save(f"vi{rank}")
open(f"held{rank}", "w").write(str(held[:2]))
torch.distributed.destroy_process_group()
"""
    )
    command = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    subprocess.run(
        [sys.executable, *command, f"--master-port={port}", "ranks.py"],
        cwd=tmp_path,
        env=environment,
        check=True,
    )

    corpus = bw.Corpus(bw.datasets.state_of_the_union()["text"][::20], min_count=10)
    held = np.array([json.loads((tmp_path / f"held{rank}").read_text()) for rank in (0, 1)])
    assert held.sum(axis=0).tolist() == [corpus.counts().matrix.nnz] * 2
    assert 0.9 < held[0, 0] / held[1, 0] < 1.1
    first, second = (bw.load(tmp_path / f"map{rank}") for rank in (0, 1))
    np.testing.assert_array_equal(first.vectors, second.vectors)
    alone = bw.fit(bw.SkipGram(8), corpus, "map").history["log_joint"].tail(10)
    assert first.history["log_joint"].tail(10).mean() == pytest.approx(
        alone.mean(), abs=3 * alone.std()
    )
    shared = bw.load(tmp_path / "vi1")
    single = bw.fit(bw.NegativeSampling(8), corpus, steps=12)
    assert shared.elbo().value == pytest.approx(single.elbo().value, abs=4 * single.elbo().sd)
    pd.testing.assert_frame_equal(
        shared.calibration.table, bw.load(tmp_path / "vi0").calibration.table
    )


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_the_device_path_fits_calibrates_and_saves(device, corpus, post, tmp_path):
    fit = bw.fit(bw.SkipGram(4), corpus, device=OnDevice(torch.device(device)))
    assert fit.device == torch.device(device)
    assert fit.score(corpus) == pytest.approx(post.score(corpus), abs=2e-3)
    assert fit.closer("cat", "dog", "rice").low > 0.5
    assert fit.calibration is not None
    fit.save(tmp_path / "fit")
    loaded = bw.load(tmp_path / "fit")
    assert loaded.device is None
    assert loaded.score(corpus) == pytest.approx(fit.score(corpus), abs=1e-5)


def test_an_absent_device_or_cluster_is_named(corpus):
    for device in "cuda:99", "gpu":
        with pytest.raises(ValueError, match=f"device '{device}' is not available"):
            bw.fit(bw.SkipGram(2), corpus, device=device)
    with pytest.raises(ValueError, match="torchrun"):
        bw.fit(bw.SkipGram(2), corpus, distributed=True)
