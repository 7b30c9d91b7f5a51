"""One training run, from a text file to vectors, in a process of its own.

Usage: trainers.py NAME TEXT OUTPUT OPTIONS_AS_JSON. The time and the memory include the imports,
whose own are also given. gensim's Python 3.13 runs this file too.
"""

import importlib
import json
import os
import resource
import sys
import time

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
LIBRARIES = {"gensim": "gensim.models", "fasttext": "fasttext"}


def ours(text, dim=100, window=5, model="SkipGram", prior="Normal", **options):
    import bayes_w2v as bw

    model = getattr(bw, model)(dim, prior=getattr(bw.priors, prior)())
    fit = bw.fit(model, bw.Corpus(text, window=window), progress=False, **options)
    return fit.words, fit.vectors


def sharded(text, **options):
    import bayes_w2v as bw

    started, counts = time.perf_counter(), bw.count(text)
    print(
        counts, f"counted in {time.perf_counter() - started:.0f} s", f"{peak_bytes() / 1e9:.1f} GB"
    )
    print(f"{sum(matrix.nnz for matrix in counts.folds.matrices):,} cells in folds", flush=True)
    fit = bw.fit(bw.SkipGram(), counts, progress=False, **options)
    return fit.words, fit.vectors


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def gensim(text, dim=100, window=5, sg=1, **options):
    from gensim.models import Word2Vec

    model = Word2Vec(
        corpus_file=text, sg=sg, vector_size=dim, window=window, workers=CORES, **options
    )
    return model.wv.index_to_key, model.wv.vectors


def fasttext(text, subwords=False):
    import fasttext
    import numpy as np

    lengths = {} if subwords else {"minn": 0, "maxn": 0}
    model = fasttext.train_unsupervised(text, "skipgram", thread=CORES, verbose=0, **lengths)
    return model.words, np.array([model[word] for word in model.words])


def minibatch_pyro(text, batch=2**16, negatives=5, steps=10):
    """Skip-gram with negative sampling, as it is usually written in Pyro.

    It returns the seconds that one pass over the pairs would take, from a few steps.
    """
    import pyro
    import pyro.distributions as dist
    import torch

    import bayes_w2v as bw

    cells = bw.Corpus(text).counts().matrix.tocoo()
    words, contexts, pairs = *map(torch.from_numpy, cells.coords), cells.data.sum()
    labels = torch.eye(1 + negatives)[0]

    def model():
        u, v = (
            pyro.sample(name, dist.Normal(0.0, 0.3).expand([cells.shape[0], 100]).to_event(2))
            for name in "uv"
        )
        chosen = torch.randint(len(words), (batch, 1 + negatives))
        logits = (u[words[chosen[:, :1]]] * v[contexts[chosen]]).sum(-1)
        with pyro.poutine.scale(scale=pairs / batch):
            pyro.sample("pairs", dist.Bernoulli(logits=logits).to_event(2), obs=labels)

    guide = pyro.infer.autoguide.AutoDelta(model, pyro.infer.autoguide.init_to_sample)
    svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.01}), pyro.infer.Trace_ELBO())
    svi.step()
    started = time.perf_counter()
    for _ in range(steps):
        svi.step()
    return (time.perf_counter() - started) / steps * pairs / batch


if __name__ == "__main__":
    name, text, output, options = sys.argv[1:]
    started = time.perf_counter()
    importlib.import_module(LIBRARIES.get(name, "bayes_w2v.inference.fit"))
    imports = {"import_seconds": time.perf_counter() - started, "import_peak": peak_bytes()}
    result = globals()[name](text, **json.loads(options))
    seconds = time.perf_counter() - started
    peak = peak_bytes()

    import numpy as np

    if isinstance(result, tuple):
        found = {"words": np.array(result[0]), "vectors": result[1]}
        np.savez(output, seconds=seconds, peak=peak, **found, **imports)
    else:
        np.savez(output, seconds=result, peak=peak, **imports)
