"""Pyro programs: priors and the distribution of pairs."""

from bayes_w2v import preload  # noqa: F401
