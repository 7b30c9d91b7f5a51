"""Where the time of a default MAP fit goes, and how near its kernel is to the machine's limit."""

import cProfile
import pstats
import time
import timeit
from collections import Counter

import numpy as np
from common import addresses, arguments, report, wikipedia
lazy import torch

import bayes_w2v as bw
lazy from bayes_w2v.kernels.logits import Tables
lazy from bayes_w2v.kernels.sweeps.matrix import CountMatrix
lazy from bayes_w2v.kernels.sweeps.sampled import SampledCells

DIM = 100
FLOPS_PER_CELL = 8 * DIM  # a dot product and a gradient, in each of the two sweeps


def shares(args):
    """Run this part first, or the imports are already done."""
    text = wikipedia(args.data)
    started = time.perf_counter()
    fit, model, read = bw.fit, bw.SkipGram(DIM), bw.Corpus
    seconds = {"Imports": time.perf_counter() - started}
    with cProfile.Profile() as profile:
        fit(model, read(text), "map", progress=False)
    whole = time.perf_counter() - started
    calls = Counter()
    for (file, _, name), (_, _, _, cumulative, _) in pstats.Stats(profile).stats.items():
        calls[f"{file}:{name}"] += cumulative
    stages = {
        "Reading and tokenizing": ["corpus.py:__init__"],
        "Counting": ["sampled_counts.py:__init__"],
        "The start": ["start.py:starting_tables"],
        "Choosing the prior's scale": ["prior_scale.py:_scale_by_prediction"],
        "The likelihood": ["sampled_counts.py:_estimate"],
    }
    for stage, functions in stages.items():
        if stale := [name for name in functions if not any(c.endswith(name) for c in calls)]:
            raise LookupError(f"A fit no longer calls {stale}")
        seconds[stage] = sum(x for call, x in calls.items() if call.endswith(tuple(functions)))
    seconds["Pyro, the prior, Adam and the rest"] = whole - sum(seconds.values())
    report("shares", [{"stage": k, "seconds": x, "share": x / whole} for k, x in seconds.items()])


def kernel(args):
    """Unthinned sweeps with hardly any drawn cells, and with all, beside a dense product."""
    rng = np.random.default_rng(args.seed)

    def rate(name, flops, function, *arguments):
        seconds = min(timeit.repeat(lambda: function(*arguments), number=1, repeat=5))
        return {"work": name, "seconds": seconds, "GFLOP/s": flops / seconds / 1e9}

    def sweep(name, text, *, dense):
        corpus = bw.Corpus(text)
        counts, size = CountMatrix(corpus.row_blocks(), corpus.shape), corpus.shape[0]
        tables = Tables(*torch.randn(2, size, DIM) / DIM, *torch.zeros(2, size))
        cells, columns = (size**2, size) if dense else (counts.cells, 1)
        return rate(
            name, FLOPS_PER_CELL * cells, SampledCells(counts, None), tables, columns, rng.random(2)
        )

    square = rng.random((4096, 4096), np.float32)
    product = 2 * len(square) ** 3
    rows = [
        sweep("seen cells, Wikipedia", wikipedia(args.data), dense=False),
        sweep("panels, every cell of the addresses", addresses(), dense=True),
        rate("dense product, torch", product, torch.mm, *[torch.from_numpy(square)] * 2),
        rate("dense product, NumPy", product, np.matmul, square, square),
    ]
    report("kernel", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shares, kernel)}
    args = arguments(__doc__, parts)
    for part in args.parts:
        parts[part](args)
