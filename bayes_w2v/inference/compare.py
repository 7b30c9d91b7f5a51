"""``compare``, which may fit again to show what the seed alone changes."""

from collections.abc import Mapping

from bayes_w2v.common.isolation import isolated
from bayes_w2v.data.counts import PairData
from bayes_w2v.inference.fit import finished_fit
from bayes_w2v.inference.options import BUILT_IN_GUIDES
from bayes_w2v.results.comparison import Benchmarks, Comparison, comparison
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.questions.items import Values


@isolated
def compare(
    fits: Mapping[str, Fit],
    test: PairData | Values,
    *,
    train: PairData | Values | None = None,
    word_pairs: Benchmarks = (),
    analogies: Benchmarks = (),
) -> Comparison:
    """Rank fits by how well they predict held-out data, and measure how well their vectors agree.

    Args:
        fits: The fits by name. They must share their vocabulary, window and subsampling.
        test: Held-out data, as for ``Fit.score``.
        train: The data that they were fitted to. If it is given, the best one is fitted again with
            another seed, which shows how much chance alone changes.
        word_pairs: Files of rated word pairs, or a dict from a name to a file or to rows. Each adds
            a column of scores.
        analogies: Files of analogies, in the same form.

    Returns:
        A ``Comparison``.

    >>> list(compare({"map": point}, corpus, train=corpus).table.index)
    ['map', 'map, another seed']
    """

    def with_another_seed(fit: Fit) -> Fit:
        settings = fit.settings
        if "slices" in settings:
            raise ValueError("train= cannot repeat a fit with slices. Add one of another seed=.")
        method = "map" if settings["method"] in ("laplace", "bootstrap") else settings["method"]
        options = {"guide": settings["guide"]} if "guide" in settings else {}
        if method != "nuts" and options.get("guide", "full") in BUILT_IN_GUIDES:
            options |= {name: settings[name] for name in ("steps", "learning_rate", "columns")}
        seed = settings["seed"] + 1
        return finished_fit(fit.model, train, method=method, seed=seed, calibrate=False, **options)

    return comparison(
        fits, test, word_pairs, analogies, None if train is None else with_another_seed
    )
