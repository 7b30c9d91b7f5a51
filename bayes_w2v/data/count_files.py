"""The file of saved pair counts. The names here are the format; our classes' field names are not.

To rename a field, map it here. To change what a file holds, raise ``FORMAT``, and go on reading
the earlier ones. A bare matrix has only ``words``, ``contexts``, ``matrices`` and their arrays.
"""

from os import PathLike

import numpy as np
from scipy import sparse

from bayes_w2v.common.files import containers, spill
from bayes_w2v.data.folds import Folds
from bayes_w2v.data.text.window import Dependencies, Names, Weighting, WholeSet, Window

FORMAT = 2  # format 1 had no "phrases"
# Each name in the file, and our class or field for it.
_RULES = {"Window": Window, "WholeSet": WholeSet, "Dependencies": Dependencies}
_RULE_FIELDS = {"size": "size", "weighted": "weighted", "side": "side", "positional": "positional"}
_CSR_ARRAYS = "data", "indices", "indptr"  # SciPy's names; matrix k has the arrays "k.data", ...


def write(
    path: str | PathLike[str], names: Names, matrices: list[sparse.csr_array], folds: Folds | None
) -> None:
    """``matrices`` are those of the folds, or else the one of the counts."""
    document = {"words": names[0], "contexts": names[1], "matrices": len(matrices)}
    arrays = {f"{k}.{a}": getattr(m, a) for k, m in enumerate(matrices) for a in _CSR_ARRAYS}
    if folds:
        weighting, stored = folds.weighting, {v: k for k, v in (_RULES | _RULE_FIELDS).items()}
        options = {stored[field]: value for field, value in vars(weighting.window).items()}
        arrays |= {"counts": folds.counts, "keep": weighting.keep}
        document |= {"rule": (stored[type(weighting.window)], options), "settings": folds.settings}
        document |= {"subsample": weighting.subsample, "phrases": weighting.phrases}
    containers.write(path, "counts", FORMAT, document, arrays)


def read(path: str | PathLike[str]) -> tuple[Names, list[sparse.csr_array], Folds | None]:
    document, arrays, _ = containers.read(path, "counts", FORMAT, may_map=True)
    names = document["words"], document["contexts"]
    matrices = [
        sparse.csr_array(tuple(arrays[f"{k}.{a}"] for a in _CSR_ARRAYS), tuple(map(len, names)))
        for k in range(document["matrices"])
    ]
    for matrix in matrices:
        matrix.check_format(full_check=True)  # the kernels trust the indices
        spill.release_pages()
    if "rule" not in document:
        return names, matrices, None
    kind, options = document["rule"]
    rule = _RULES[kind](**{_RULE_FIELDS[name]: value for name, value in options.items()})
    keep, phrases = np.array(arrays["keep"]), document.get("phrases", [])
    weighting = Weighting(rule, document["subsample"], keep, phrases)
    return names, matrices, Folds(matrices, arrays["counts"], weighting, document["settings"])
