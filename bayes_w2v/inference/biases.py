"""Set the biases by Newton steps, with the vectors held still."""

import numpy as np
import torch

from bayes_w2v.kernels.logits import Logits
from bayes_w2v.models.model import BIAS_SCALE, Model
from bayes_w2v.models.sampled_counts import SampledCounts


@torch.no_grad()
def match_totals(model: Model, counts: SampledCounts, logits: Logits, passes: int) -> None:
    """Move the biases, in place, until the predicted totals match those of the data."""
    ease = BIAS_SCALE**-2
    for done in range(1, passes + 1):
        counts.log_prob(logits)
        counts.renormalize(1 / done)
        # The normalizers, or else the words' biases, remove the excess that all cells share.
        excess = max(1 - counts.slopes[0].sum() / counts.information[0].sum(), 1e-6)
        for side in np.flatnonzero(model.has_bias).tolist():
            bias, totals = logits.raw[side + 2], counts.information[side]
            wanted = totals + (model.offset_center(side, counts) - bias).numpy() * ease
            shared = excess if side or counts.family.is_normalized else 1
            predicted = np.maximum(totals - counts.slopes[side], 0) / shared
            predicted = wanted + (predicted - wanted) / done  # a running mean of the passes
            ratio = np.maximum(wanted + ease, ease / 2) / np.maximum(predicted + ease, ease / 2)
            bias += torch.from_numpy(np.log(ratio))
