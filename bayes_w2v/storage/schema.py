"""The names in the file of a saved fit. They are the format; our classes' field names are not.

A file is a JSON document and some arrays. Each section below is an entry of the document, apart
from its arrays, which are named ``section.name``. A fit leaves out the sections that it lacks. To
rename a field, map it here. To change what a file holds, raise ``FORMAT`` and add a migration.
"""

from collections.abc import Callable
from typing import Any

from bayes_w2v.data.text.window import Dependencies, Weighting, WholeSet, Window
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.gaussian import GaussianPosterior, SharedPosterior
from bayes_w2v.posterior.parameters import Side
from bayes_w2v.posterior.refits import Refits
lazy from bayes_w2v.data.axes import Axis
lazy from bayes_w2v.models.conditionals import Conditional
lazy from bayes_w2v.posterior.drawn import DrawnPosterior
lazy from bayes_w2v.posterior.slices import Slices
lazy from bayes_w2v.storage.stretch import Stretch

type Document = dict[str, Any]

FORMAT = 4


class Section[T]:
    """The ``names`` that a file keeps of a class. ``fields`` gives those called otherwise there.

    ``kind`` returns the class, so that only those which a file holds are imported.
    """

    def __init__(self, kind: Callable[[], Callable[..., T]], names: str, **fields: str) -> None:
        self.kind, self.fields = kind, {name: name for name in names.split()} | fields

    def stored(self, value: T) -> Document:
        return {name: vars(value)[field] for name, field in self.fields.items()}

    def restored(self, stored: Document, **more: object) -> T:
        """``more`` are the fields that come from other sections."""
        return self.kind()(**{self.fields[name]: value for name, value in stored.items()} | more)


SIDE = Section(
    lambda: Side, "kind names vectors bias has_bias counts totals documents top_share spreads"
)
AXIS = Section(lambda: Axis, "name kind labels positions edges")  # listed under the slices' "axes"
_GAUSSIAN = "diagonal word_precisions context_precisions rate_offsets seed draws"

SECTIONS: dict[str, Section[Any]] = {
    "words": SIDE,
    "contexts": SIDE,
    "frame": Section(lambda: Frame, "centers maps exponential"),
    # At most one posterior, under its kind.
    "gaussian": Section(lambda: GaussianPosterior, _GAUSSIAN),
    "shared": Section(
        lambda: SharedPosterior,
        f"{_GAUSSIAN} word_information context_information",
        slope_means="gradient_means",
        slope_covariances="gradient_covariances",
    ),
    "drawn": Section(
        lambda: DrawnPosterior,
        "word_vectors context_vectors word_bias context_bias centers maps chains",
    ),
    # At most one of these two. Fits of formats 1 to 3 have the second, also when saved again.
    "refits": Section(lambda: Refits, "unit units codes steps biases centers maps widths"),
    "calibration": Section(
        lambda: Stretch,
        "knots vectors pairs unit word_bursts context_bursts burst_powers lift_power",
    ),
    # A weighting comes with one of the three rules after it.
    "weighting": Section(lambda: Weighting, "subsample keep phrases"),
    "window": Section(lambda: Window, "size weighted side positional"),
    "whole_set": Section(lambda: WholeSet, "weighted"),
    "dependencies": Section(lambda: Dependencies, ""),
    "conditional": Section(
        lambda: Conditional,
        "gaussian nonnegative averaged zero_weight gain centers scales noise targets sources "
        "weights pseudo_count",
    ),
    "slices": Section(
        lambda: Slices,
        "axes loadings owners drift shifts documents counts word_totals context_totals variances "
        "chances p_values effects explained grid_sizes refusals dispersion curvature",
    ),
}
RULES = {Window: "window", WholeSet: "whole_set", Dependencies: "dependencies"}
