"""The fused likelihood: arrays in; values and gradients out."""
