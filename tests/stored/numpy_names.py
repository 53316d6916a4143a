"""Lets an old NumPy load the arrays in pickles that NumPy 2 wrote, as 1.26.1 and later do by themselves."""

import importlib
import importlib.util
import sys


def allow_numpy_2_pickles():
    if importlib.util.find_spec("numpy._core") is None:
        for module in ("", ".multiarray", ".numeric"):
            sys.modules[f"numpy._core{module}"] = importlib.import_module(f"numpy.core{module}")
