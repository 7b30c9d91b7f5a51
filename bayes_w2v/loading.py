"""``load``: from a file back to the kind of fit that was saved."""

from os import PathLike

from bayes_w2v.common.isolation import isolated
from bayes_w2v.results.fit import Fit
from bayes_w2v.storage import files
lazy from bayes_w2v.change.sliced_fit import SlicedFit
lazy from bayes_w2v.models.energies import EnergyFunction
lazy from bayes_w2v.models.model import Model
lazy from bayes_w2v.models.program import ModelFunction


@isolated
def load(
    path: str | PathLike[str],
    energy: EnergyFunction | None = None,
    *,
    model: Model | ModelFunction | None = None,
) -> Fit:
    """Read a fit that ``Fit.save`` wrote, in this release or an earlier one.

    The file holds only arrays and JSON, so loading it runs no code. Any code of your own has to be
    passed back.

    Args:
        path: The file.
        energy: The energy, if it was your own. A module gets its fitted weights back.
        model: The model, if it, its family or its prior was your own. ``fit.model`` needs it.

    Returns:
        A ``Fit``, or a ``SlicedFit`` if its vectors vary over time or between groups.

    >>> post.save(folder / "animals.w2v")
    >>> load(folder / "animals.w2v").words == post.words
    True
    """
    belief, selected = files.read(path, energy, model)
    if belief.sliced is None:
        return Fit(**vars(belief))
    whole = SlicedFit(**vars(belief))
    return whole if selected is None else whole.at_number(selected)
