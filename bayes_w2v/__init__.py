"""word2vec as a Bayesian model, with intervals that hold on real text."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_w2v.data import datasets
    from bayes_w2v.data.corpus import Corpus
    from bayes_w2v.data.counts import PairCounts
    from bayes_w2v.data.observations import Observations
    from bayes_w2v.data.shards import count
    from bayes_w2v.data.tokens import tokenize
    from bayes_w2v.data.vector_files import read_vectors
    from bayes_w2v.data.window import WholeSet, Window
    from bayes_w2v.inference.check import check_calibration
    from bayes_w2v.inference.fit import fit
    from bayes_w2v.inference.run import DivergenceError
    from bayes_w2v.inference.sensitivity import sensitivity
    from bayes_w2v.models import energies, priors
    from bayes_w2v.models.embeddings import CBOW, EFE
    from bayes_w2v.models.pair_models import (
        Boltzmann,
        NegativeBinomial,
        NegativeSampling,
        Poisson,
        SkipGram,
    )
    from bayes_w2v.results.comparison import compare
    from bayes_w2v.results.estimate import Estimate
    from bayes_w2v.results.fit import Fit
    from bayes_w2v.results.loading import load
    from bayes_w2v.results.sliced_fit import SlicedFit

__version__ = "0.3.0"

# Names load on first use, so that the command line can answer --help without importing torch.
_HOMES = {
    "Boltzmann": "models.pair_models",
    "CBOW": "models.embeddings",
    "Corpus": "data.corpus",
    "DivergenceError": "inference.run",
    "EFE": "models.embeddings",
    "Estimate": "results.estimate",
    "Fit": "results.fit",
    "NegativeBinomial": "models.pair_models",
    "NegativeSampling": "models.pair_models",
    "Observations": "data.observations",
    "PairCounts": "data.counts",
    "Poisson": "models.pair_models",
    "SkipGram": "models.pair_models",
    "SlicedFit": "results.sliced_fit",
    "WholeSet": "data.window",
    "Window": "data.window",
    "check_calibration": "inference.check",
    "compare": "results.comparison",
    "count": "data.shards",
    "datasets": "data.datasets",
    "energies": "models.energies",
    "fit": "inference.fit",
    "load": "results.loading",
    "priors": "models.priors",
    "read_vectors": "data.vector_files",
    "sensitivity": "inference.sensitivity",
    "tokenize": "data.tokens",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayes_w2v' has no attribute {name!r}")
    with warnings.catch_warnings():
        # Pyro imports tqdm.auto, which warns in a plain notebook.
        warnings.filterwarnings("ignore", "IProgress not found")
        import_module("tqdm.auto")
    with _without_collecting():
        if not _HOMES[name].startswith("data."):
            import_module("torch")  # first, because it scans every module that is already loaded
        module = import_module(f"bayes_w2v.{_HOMES[name]}")
    globals()[name] = getattr(module, name, module)
    return globals()[name]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Imports make a million lasting objects, which the collector would scan again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this round trip makes them old without a scan
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
