"""Warnings that point at the user's own line, however deep in the package they arise."""

import os
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


def warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(_PACKAGE,))
