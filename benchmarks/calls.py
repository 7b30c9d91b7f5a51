"""The time of every public call, from Python and from the command line. Run nothing else meanwhile.

Each call has the median of three runs and the time of its first. The fits are made once.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import OUT, addresses, arguments, report, wikipedia

import bayes_w2v as bw

RUNS = 3


def queries(data, corpus, training, test, point, post):
    """By name, each as a function of no arguments."""
    first, second = np.random.default_rng(0).choice(post.words, (2, 1000))
    lists, counts = [list(part) for part in np.split(first[:32], 4)], training.counts()
    return {
        "most_similar, MAP": lambda: point.most_similar("war"),
        "most_similar": lambda: post.most_similar("war"),
        "analogy": lambda: post.most_similar(["king", "woman"], "man"),
        "1,000 similarities": lambda: post.similarity(first, second),
        "1,000 energies": lambda: post.energy(first, second),
        "1,000 probabilities": lambda: post.probability(second, given=first),
        "estimate": lambda: post.estimate(lambda v: v[0] @ v[1], ["war", "peace"]),
        "neighbors": lambda: post.neighbors("war"),
        "closer": lambda: post.closer("war", "peace", "tax"),
        "project, 1,000 words": lambda: post.project(first, *lists[:2]),
        "weat": lambda: post.weat(*lists),
        "uncertainty": post.uncertainty,
        "posterior": lambda: post.posterior("war"),
        "likely_contexts": lambda: post.likely_contexts("war"),
        "unseen_pairs": lambda: post.unseen_pairs(training),
        "unseen_pairs, from counts": lambda: post.unseen_pairs(counts),
        "with_word": lambda: post.with_word("qqq", ["the army qqq won the war"]),
        "passages": lambda: corpus.passages("war", "peace"),
        "score": lambda: post.score(test),
        "compare": lambda: bw.compare({"map": point, "vi": post}, test),
        "evaluate_word_pairs": lambda: post.evaluate_word_pairs(data / "eval" / "men3000.tsv"),
        "evaluate_analogies": lambda: post.evaluate_analogies(data / "eval" / "analogies.txt"),
        "to_arviz": lambda: post.to_arviz(["war"], [("war", "peace")]),
        "plot.neighbors": lambda: post.plot.neighbors("war"),
        "plot.map": lambda: post.plot.map(["war", "peace", "army", "navy", "tax"]),
        "plot.spectrum": lambda: post.plot.spectrum(test),
    }


def command(*words):
    program = Path(sys.executable).with_name("bayes-w2v")
    subprocess.run([program, *words], check=True, capture_output=True)


def time_calls(args, text):
    rows, saved = [], OUT / "fit.w2v"

    def timed(name, function, runs=RUNS):
        seconds = []
        for _ in range(runs):
            started = time.perf_counter()
            result = function()
            seconds.append(time.perf_counter() - started)
            plt.close("all")
        rows.append({"call": name, "seconds": statistics.median(seconds), "first": seconds[0]})
        return result

    def fit(method):
        return bw.fit(bw.SkipGram(), training, method, seed=args.seed, progress=False)

    corpus = timed("Corpus", lambda: bw.Corpus(text))
    timed("Corpus, with phrases", lambda: bw.Corpus(text, phrases=True))
    training, test = timed("split", corpus.split)
    timed("counts", training.counts)
    point, post = timed("fit, MAP", lambda: fit("map"), 1), timed("fit, VI", lambda: fit("vi"), 1)
    for name, query in queries(args.data, corpus, training, test, point, post).items():
        timed(name, query)
    timed("save", lambda: post.save(saved))
    timed("load", lambda: bw.load(saved))
    ratings, output = args.data / "eval" / "men3000.tsv", OUT / "other.w2v"
    timed("bayes-w2v --help", lambda: command("--help"))
    timed("bayes-w2v similar", lambda: command("similar", saved, "war"))
    timed("bayes-w2v evaluate", lambda: command("evaluate", saved, "--pairs", ratings))
    timed("bayes-w2v fit", lambda: command("fit", text, output, "--method=map", "--overwrite"), 1)
    return rows


if __name__ == "__main__":
    texts = {"addresses": lambda data: addresses(), "wikipedia": wikipedia}
    args = arguments(__doc__, texts)
    for part in args.parts:
        report(f"calls_{part}", time_calls(args, texts[part](args.data)))
