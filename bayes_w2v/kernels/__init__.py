"""The likelihood on arrays: tables in; values, gradients and curvature out.

A ``Backend`` picks the kernel: ``sampled`` is compiled, and sweeps a ``matrix`` by ``panels``;
``dense`` sums every cell on a device. Both take the cell's formula from ``cells``.
"""
