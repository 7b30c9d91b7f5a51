"""Fitting: a file per method, with guides and calibration."""
