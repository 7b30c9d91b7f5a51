"""Time, memory and quality beside gensim, fastText and plain Pyro. Run nothing else meanwhile."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from common import OUT, addresses, arguments, five_scores, report, trained, wikipedia
lazy import pyro
lazy import torch

import bayes_w2v as bw

MAP = {"method": "map"}
MEDIAN_MAP = MAP | {"rounds": 3}
QUICK = MAP | {"steps": 6}
THOROUGH = MAP | {"steps": 200}
TUNED_GENSIM = {"epochs": 15, "negative": 15, "window": 8, "sample": 1e-4}


def train(args, label, trainer, text, scored=True, rounds=1, **options):
    """Medians over ``rounds``, which for our fits have the seeds 0, 1 and so on."""
    rows = []
    for seed in range(rounds):
        found = trained(trainer, text, **options, **({"seed": seed} if seed else {}))
        row = {"seconds": float(found["seconds"]), "GB": found["peak"] / 1e9}
        row["seconds, no imports"] = row["seconds"] - found["import_seconds"]
        row["GB, no imports"] = row["GB"] - found["import_peak"] / 1e9
        if scored and "vectors" in found:
            row |= five_scores(args.data, found["words"].tolist(), found["vectors"])
        print(label, {name: round(float(x), 3) for name, x in row.items()}, flush=True)
        rows.append(row)
    return {"run": label} | pd.DataFrame(rows).median().to_dict()


def beside_gensim(args, text, runs, **shared):
    """Rows for gensim and for each run, with its speed as a multiple of gensim's."""
    train(args, "compiling", "ours", addresses(), False, steps=1, calibrate=False, **shared)
    rows = [train(args, "gensim", "gensim", text, **shared)]
    rows += [train(args, label, name, text, **shared, **own) for label, (name, own) in runs.items()]
    for row in rows:
        for kind in "", ", no imports":
            row[f"speed{kind}"] = rows[0][f"seconds{kind}"] / row[f"seconds{kind}"]
    return [shared | row for row in rows]


def headline(args):
    runs = {"MAP": ("ours", MEDIAN_MAP), "MAP, quick": ("ours", QUICK), "VI": ("ours", {})}
    report("headline", beside_gensim(args, wikipedia(args.data), runs))


def others(args):
    runs = {
        "MAP, thorough": ("ours", THOROUGH),
        "NegativeSampling, MAP": ("ours", MAP | {"model": "NegativeSampling"}),
        "CBOW, MAP": ("ours", MAP | {"model": "CBOW"}),
        "gensim CBOW": ("gensim", {"sg": 0}),
        "fastText": ("fasttext", {}),
        "minibatch Pyro, one pass": ("minibatch_pyro", {}),
    }
    report("others", beside_gensim(args, wikipedia(args.data), runs))


def small(args):
    runs = {"MAP": ("ours", MEDIAN_MAP), "VI": ("ours", {})}
    report("small", beside_gensim(args, addresses(), runs))


def busy(args):
    """The same fit alone, and beside a process that keeps one core busy."""
    rows = [train(args, "alone", "ours", addresses(), False, **MEDIAN_MAP)]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            rows.append(train(args, "busy", "ours", addresses(), False, **MEDIAN_MAP))
        finally:
            other.kill()
    report("busy", rows)


def shapes(args):
    rows = []
    for shared in {"dim": 50}, {"dim": 300}, {"window": 10}:
        rows += beside_gensim(args, wikipedia(args.data), {"MAP": ("ours", MAP)}, **shared)
        report("shapes", rows)


def tuned(args):
    text = wikipedia(args.data)
    rows = [
        train(args, "gensim, tuned", "gensim", text, **TUNED_GENSIM),
        train(args, "MAP, thorough", "ours", text, **THOROUGH),
    ]
    report("tuned", rows)


def generated(data, times):
    """``times`` copies of the sample, each with a third of its words swapped for near ranks.

    Plain copies would add no new pairs, and new pairs are what costs time and memory.
    """
    path = OUT / f"generated{times}.txt"
    if not path.exists():
        text = bw.Corpus(wikipedia(data)).text
        order = np.argsort(-text.type_counts(), kind="stable")
        names, ranks = np.array(text.types, object)[order], np.argsort(order)[text.tokens]
        rng = np.random.default_rng(0)
        with path.open("w") as file:
            for _ in range(times):
                moves = rng.normal(0, 0.1, len(ranks)) * (rng.random(len(ranks)) < 1 / 3)
                words = names[np.rint(ranks * np.exp(moves)).astype(int) % len(names)]
                spans = zip(text.starts, text.stops, strict=True)
                file.writelines(" ".join(words[start:stop]) + "\n" for start, stop in spans)
    return path


def growth(args):
    texts = {
        "1.7M": wikipedia(args.data, 1_736_000),
        "17M": wikipedia(args.data),
        "170M, generated": generated(args.data, 10),
    }
    report(
        "growth", [train(args, name, "ours", text, False, **MAP) for name, text in texts.items()]
    )


def sharded(args):
    """Counted without holding the text."""
    texts = {"17M": wikipedia(args.data), "170M, generated": generated(args.data, 10)}
    report(
        "sharded",
        [train(args, name, "sharded", text, False, **MAP) for name, text in texts.items()],
    )


def first_use(args):
    """The same small fit with an empty and with a filled cache of compiled kernels."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        rows = [
            train(args, name, "ours", addresses(), False, **MAP) for name in ("first", "second")
        ]
        del os.environ["NUMBA_CACHE_DIR"]
    report("first_use", rows)


def convergence(args):
    rows = []
    for name, text in {"addresses": addresses(), "wikipedia": wikipedia(args.data)}.items():
        training, test = bw.Corpus(text).split(seed=args.seed)
        default = bw.fit(bw.SkipGram(), training, "map", seed=args.seed)
        # The warm-up does not grow with steps, so the descent makes up the whole factor of five.
        steps, warm_up = default.settings["steps"], default.settings["warm_up_steps"]
        longer = bw.fit(
            bw.SkipGram(), training, "map", seed=args.seed, steps=5 * steps + 4 * warm_up
        )
        counts = training.counts()
        for fit in default, longer:
            model = bw.SkipGram(prior=bw.priors.Normal(fit.settings["prior_scale"]))
            sites = {site: torch.tensor(value) for site, value in fit.sites.items()}
            trace = pyro.poutine.trace(pyro.condition(model, sites)).get_trace(counts)
            rows.append(
                {
                    "corpus": name,
                    "steps": warm_up + fit.settings["steps"],
                    "log joint per pair": trace.log_prob_sum().item() / fit.settings["pairs"],
                    "held-out": fit.score(test),
                    "quality": five_scores(args.data, fit.words, fit.vectors)["quality"],
                }
            )
    report("convergence", rows)


if __name__ == "__main__":
    everything = (
        headline,
        small,
        busy,
        others,
        shapes,
        convergence,
        growth,
        sharded,
        first_use,
        tuned,
    )
    parts = {part.__name__: part for part in everything}
    args = arguments(__doc__, parts)
    for part in args.parts:
        parts[part](args)
