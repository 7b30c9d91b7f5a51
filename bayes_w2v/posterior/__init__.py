"""What a fit believes: its parameters, their frame, their uncertainty, and ``Estimate``.

``Belief`` holds it all. A ``Posterior`` gives joint draws of chosen rows: from Gaussians, from
stored draws or in a slice. ``Guide`` offers the same distribution to Pyro. Intervals come from a
``Sampling``, which by default joins that posterior to ``Refits`` on halves of the data.

Whatever imports torch, numba or SciPy is imported lazily, here and in ``storage`` and ``results``.
The cosines of a saved fit need none of them, and those imports take seconds.
"""
