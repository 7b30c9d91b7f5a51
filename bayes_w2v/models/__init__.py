"""Pyro programs: priors and the distribution of pairs."""
