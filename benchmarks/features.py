"""The time of each reader, ``regress`` and ``drift``, small and large, as a ratio to a peer's."""

import csv
import lzma
import time
from collections import Counter
from functools import partial

import pandas as pd
from common import OUT, arguments, report

import bayes_w2v as bw

ROWS = 300, 20_000  # of the addresses' paragraphs: about 25,000 and 1.7M tokens
SENTENCES = 500, 16_000
EVERY = 5, 1  # each fifth of the addresses, and all
DIM = 50
SLICED = bw.SkipGram(DIM, prior=bw.priors.RandomWalk())


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def seconds(call, repeats=3):
    """The least of a few runs, so that the first one's imports and compiling do not count."""
    return min(timed(call)[1] for _ in range(repeats))


def beside(ours, peer, repeats=3):
    ours, peer = seconds(ours, repeats), seconds(peer, repeats)
    return {"seconds": ours, "peer's": peer, "ratio": ours / peer}


def paragraphs(rows):
    table = bw.datasets.state_of_the_union()[["year", "text"]]
    table = table.assign(text=table["text"].str.findall(r"\S.{30,}")).explode("text").dropna()
    return table.sample(rows, replace=True, random_state=0, ignore_index=True)


def count_words(read, source):
    """The peer: the usual reader of the format, and the simplest count of its words."""
    counts = Counter()
    for text in read(source):
        counts.update(text.lower().split())


def sources(table):
    """For each format, a source that holds ``table``, and the usual way to get its texts."""
    stem = OUT / f"rows{len(table)}"
    stem.mkdir(exist_ok=True)
    for number, texts in table["text"].groupby(table.index // 25):
        (stem / f"{number}.txt").write_text("\n".join(texts), "utf-8")
    stem.with_suffix(".txt").write_text("\n".join(table["text"]), "utf-8")
    yield "text", stem.with_suffix(".txt"), {}, lambda path: path.read_text("utf-8").splitlines()
    yield "folder", stem, {}, lambda path: (file.read_text("utf-8") for file in path.iterdir())
    lines = {"orient": "records", "lines": True}
    for name, suffix, write, read in [
        ("CSV", ".csv", table.to_csv, pd.read_csv),
        ("JSON", ".jsonl", partial(table.to_json, **lines), partial(pd.read_json, **lines)),
        ("Parquet", ".parquet", table.to_parquet, pd.read_parquet),
        ("Excel", ".xlsx", table.to_excel, pd.read_excel),
    ]:
        if not (path := stem.with_suffix(suffix)).exists():
            write(path)
        yield name, path, {"text": "text"}, lambda path, read=read: read(path)["text"]
    yield "DataFrame", table, {"text": "text"}, lambda table: table["text"]


def readers(args):
    rows = []
    for table in map(paragraphs, ROWS):
        for name, source, options, read in sources(table):
            ours = partial(bw.Corpus, source, **options)
            found = beside(ours, partial(count_words, read, source), 2)
            rows.append({"source": name, "tokens": ours().n_tokens} | found)
    report("readers", rows)


def parses(args):
    """The peer is pandas, which only splits the file into its columns."""
    with lzma.open(args.data / "conllu" / "en_ewt.conllu.xz", "rt", encoding="utf-8") as file:
        sentences = file.read().split("\n\n")
    rows = []
    for count in SENTENCES:
        (path := OUT / f"sentences{count}.conllu").write_text(
            "\n\n".join(sentences[:count]), "utf-8"
        )
        ours = partial(bw.Corpus.from_conllu, path)
        peer = partial(
            pd.read_csv, path, sep="\t", names=range(10), quoting=csv.QUOTE_NONE, dtype=str
        )
        found = beside(ours, peer)
        rows.append({"source": "CoNLL-U", "tokens": ours().n_tokens} | found)
    report("parses", rows)


def change(args):
    """No other library does these, so the peer is the plain MAP fit of the same corpus."""
    rows, table = [], bw.datasets.state_of_the_union()
    for every in EVERY:
        corpus = bw.Corpus(table.iloc[::every], text="text", time="year", bins=4)
        fit = partial(bw.fit, data=corpus, method="map", progress=False)
        fit(SLICED, steps=1)  # compiles
        (plain, peer), (sliced, taken) = timed(fit, bw.SkipGram(DIM)), timed(fit, SLICED)
        found = {"plain fit": peer, "sliced fit": taken, "drift": seconds(sliced.drift, 2)}
        for word in "war", "the":
            found[f"regress {word}"] = seconds(partial(bw.regress, plain, corpus, word, "year"), 2)
        rows += [
            {"call": call, "tokens": corpus.n_tokens, "seconds": taken, "ratio": taken / peer}
            for call, taken in found.items()
        ]
    report("change", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (readers, parses, change)}
    args = arguments(__doc__, parts)
    for part in args.parts:
        parts[part](args)
