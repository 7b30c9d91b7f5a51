"""``fit``: the one way in, for every method."""

import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Protocol, runtime_checkable

import torch

from bayes_w2v.common import memory
from bayes_w2v.common.checks import check_choice
from bayes_w2v.common.isolation import isolated, seeded
from bayes_w2v.common.notices import warn
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.dimension import best_dimension
from bayes_w2v.inference.methods import bootstrap, gaussian, nuts  # noqa: F401 (they register)
from bayes_w2v.inference.methods.method import METHODS, Fitter
from bayes_w2v.inference.options import BUILT_IN_GUIDES, Options
from bayes_w2v.inference.progress import Progress
from bayes_w2v.kernels.backend import LOCAL, Backend, backend_for
from bayes_w2v.models.model import Model
from bayes_w2v.models.program import ModelFunction, as_model
from bayes_w2v.results.fit import Fit
lazy from bayes_w2v.inference.checkpoints import Checkpoints
lazy from bayes_w2v.inference.methods.autoguides import fit_autoguide
lazy from bayes_w2v.inference.refits import refit_halves


@runtime_checkable
class FitsInStages(Protocol):
    """A prior that needs a static fit first, as those over slices do."""

    def fit(self, model: Model, data: Dataset, options: Options, fit_static: Fitter) -> Fit: ...


@isolated
def fit(
    model: Model | ModelFunction,
    data: object,
    method: str = "vi",
    *,
    seed: int = 0,
    progress: bool = True,
    steps: int | None = None,
    init: Fit | None = None,
    calibrate: bool | None = None,
    guide: str | Callable[..., Callable[..., object]] = "full",
    draws: int | None = None,
    chains: int = 2,
    learning_rate: float = 0.1,
    columns: int = 192,
    checkpoint: str | PathLike[str] | None = None,
    device: Backend | torch.device | str | int = "cpu",
    distributed: bool = False,
) -> Fit:
    """Fit a model to a corpus, to pair counts or, for ``EFE``, to observations.

    Args:
        model: Such as ``SkipGram(dim=100)``, or a Pyro function of ``PairCounts`` that samples
            ``word_vectors`` (words, dim) and ``context_vectors`` (contexts, dim).
        data: A ``Corpus`` or ``PairCounts``. ``EFE`` takes ``Observations`` or a matrix.
        method: ``"map"`` is word2vec, by default without intervals. ``"vi"`` is variational
            inference. ``"laplace"`` puts Gaussians around the MAP. ``"nuts"`` is exact, for small
            problems. ``"bootstrap"`` refits resampled documents.
        seed: Of every random choice. The same seed gives the same fit.
        progress: Whether to show a progress bar.
        steps: By default 18 on large data and up to 300 on small. For NUTS, the warm-up.
        init: An earlier fit to start from. Its prior scale is kept unless the model states one.
        calibrate: Take intervals from 10 brief refits on random halves of the data. It is the
            default for ``"vi"`` and ``"laplace"``, and ``"map"`` can ask for it. ``False`` gives
            the model's own posterior, which on real text is too sure.
        guide: For ``"vi"``: ``"full"`` (a covariance matrix per word), ``"meanfield"``, the name of
            a Pyro autoguide, or a function from the model to a guide.
        draws: Behind each estimate; per chain for NUTS, and refits for the bootstrap.
        chains: The number of chains for NUTS.
        learning_rate: The size of the largest steps.
        columns: How many unseen cells an early step samples for the average word. The last
            steps take 2.5 times as many.
        checkpoint: A folder for the steps so far. After a kill, the same call resumes from it and
            gives the same result. A finished fit removes it.
        device: A torch device, such as ``"cuda"``, which then sums every cell exactly.
        distributed: Under ``torchrun``, share the rows out among the ranks. Each must make the
            same call, and gets the same fit.

    Returns:
        A ``Fit`` or, under a prior over time or groups, a ``SlicedFit``. Ctrl-C returns the vectors
        so far, marked by ``settings["unfinished"]``.

    Raises:
        DivergenceError: If the fit runs away. Lower ``learning_rate``.
        MemoryError: At once, if the fit would need more memory than is free.

    >>> fit(bw.SkipGram(dim=4), corpus, method="map")["cat"].shape
    (4,)
    """
    started, backend = time.perf_counter(), backend_for(device, distributed)
    with seeded(0):
        model = as_model(model, data)
    dataset = model.checked(data)
    with closing(Progress(progress and not backend.ranks.rank)) as bar:
        asked = method, guide, seed, steps, learning_rate, columns, draws, chains, init
        options = Options(*asked, bar, backend)
        _check(model, dataset, options, checkpoint is not None)
        if checkpoint is not None:
            options = replace(options, checkpoints=Checkpoints(checkpoint))
        fit_static = partial(_fit_calibrated, calibrate=calibrate)
        try:
            if model.chooses_dim:
                static = replace(model, prior=model.prior.static)
                model = replace(model, dim=best_dimension(fit_once, static, dataset, options))
                _check(model, dataset, options, checkpoint is not None)
            if isinstance(model.prior, FitsInStages):
                result = model.prior.fit(model, dataset, options, fit_static)
            else:
                result = fit_static(model, dataset, options)
        except KeyboardInterrupt:
            if bar.salvage is None or backend.is_shared:
                raise
            result = _unfinished(bar.salvage)
        else:
            if options.checkpoints is not None:
                options.checkpoints.remove()
    return replace(result, settings=result.settings | {"seconds": time.perf_counter() - started})


def finished_fit(model: Model | ModelFunction, data: object, **options: Any) -> Fit:
    """``fit``, for a loop of fits, which Ctrl-C has to end."""
    result = fit(model, data, **options)
    if result.settings.get("unfinished"):
        raise KeyboardInterrupt
    return result


def _unfinished(salvage: Callable[[], Fit]) -> Fit:
    """Without intervals, which would be too narrow until they are calibrated."""
    with seeded(0):
        result = salvage()
    warn(
        "The fit was interrupted. These are its vectors so far, without intervals. "
        "To go on, pass it as init=."
    )
    settings = result.settings | {"unfinished": True, "intervals": "no intervals"}
    return replace(result, distribution=None, calibration=None, settings=settings)


def _fit_calibrated(model: Model, data: Dataset, options: Options, calibrate: bool | None) -> Fit:
    if options.method == "map" and calibrate:  # Laplace has MAP's vectors, and the floor for refits
        if model.stand_in is not None:
            raise ValueError("A model with a likelihood of its own gets intervals by method='vi'")
        result = _fit_calibrated(model, data, replace(options, method="laplace"), True)
        return replace(result, settings=result.settings | {"method": "map"})
    result = fit_once(model, data, options)
    calibrate = (calibrate is None or bool(calibrate)) and METHODS[options.method].is_approximate
    calibrate &= result.distribution is not None
    if calibrate and (own := result.distribution):
        result = replace(
            result, calibration=refit_halves(fit_once, model, data, options, result, own)
        )
    if calibrate and result.calibration is None:
        warn(
            "This data is too small to calibrate, so the intervals are the model's own. "
            "On real text they may be too narrow."
        )
    intervals = _describe_intervals(result, calibrate)
    return replace(result, settings=result.settings | {"intervals": intervals})


def fit_once(model: Model, data: Dataset, options: Options) -> Fit:
    """By ``options.method``, without calibration."""
    is_built_in = options.guide in BUILT_IN_GUIDES and model.stand_in is None
    fitter = METHODS[options.method].fit if is_built_in else fit_autoguide
    with seeded(options.seed), warnings.catch_warnings():
        # Pyro warns of a NaN before the step can raise the error that says what to do.
        warnings.filterwarnings("ignore", r"Encountered (NaN|[+-]inf)")
        return fitter(model, data, options)


def _check(model: Model, data: Dataset, options: Options, has_checkpoint: bool) -> None:
    method, backend = options.method, options.backend
    check_choice("method", method, tuple(METHODS))
    if min(data.shape) < 2:
        raise ValueError("A fit needs at least two words and two contexts. Lower min_count.")
    if METHODS[method].is_bayesian and not model.prior.static.is_proper:
        raise ValueError(
            "Under a flat prior the vectors have no proper posterior. Use method='map' for maximum "
            "likelihood, or a Normal prior."
        )
    if model.stand_in is not None and method not in ("vi", "map"):
        raise ValueError("A model with a likelihood of its own takes the methods 'vi' and 'map'")
    is_plain = model.runs_on_any_backend and model.prior.static is model.prior
    if backend != LOCAL and not (
        is_plain and method != "nuts" and options.guide in BUILT_IN_GUIDES
    ):
        raise ValueError(
            "device= and distributed= are for models of pair counts with a bilinear energy, "
            "without slices, NUTS or autoguides"
        )
    if backend.is_shared and has_checkpoint:
        raise ValueError("checkpoint= is for one process: ranks could resume at different steps")
    cells = data.expected_cells() / backend.ranks.size
    needed = memory.fitting_bytes(cells, data.shape, model.dim)
    memory.check_memory("This fit", needed, "Lower dim, raise min_count, or narrow the window")
    memory.check_disk("This fit", memory.swept_bytes(cells), "Raise min_count, narrow the window")


def _describe_intervals(result: Fit, tried_to_calibrate: bool) -> str:
    if result.distribution is None:
        return "no intervals"
    if result.calibration is not None:
        source = f"intervals calibrated across {result.calibration.unit}s"
    elif result.settings["method"] == "bootstrap":
        source = "intervals from a bootstrap"
    else:
        source = "uncalibrated intervals" + (": too little data" if tried_to_calibrate else "")
    is_bare = result.weighting is None and result.conditional is None
    return source + (", assuming independent pairs" if is_bare else "")
