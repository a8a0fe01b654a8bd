"""The driver for wherever the tests run: inside desktop Slicer, or in its stand-in."""

import sys

IN_SLICER = "PythonQt" in sys.modules

if IN_SLICER:
    from real_slicer.driver import Driver, call_with_torch
else:
    from standin.driver import Driver, call_with_torch

__all__ = ["IN_SLICER", "Driver", "call_with_torch"]
