"""OscWeb's science: files and arrays in, files and arrays out.

    recording = engine.read("Case3.zip")
    found = engine.diagnose(recording, grid=engine.load_grid(["case.raw", "case.dyr"]))

Each name is imported when it is first used, so that a command pays only for what it calls.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.detection.detector import load_detector
    from engine.diagnosis import Scope, diagnose
    from engine.errors import InputError
    from engine.grids import load_grid
    from engine.interface import classify, read
    from engine.scanning.archive import scan

__version__ = "0.1.0"
__all__ = ["InputError", "Scope", "classify", "diagnose", "load_detector", "load_grid", "read", "scan"]

_MODULES = {
    "InputError": "errors",
    "Scope": "diagnosis",
    "classify": "interface",
    "diagnose": "diagnosis",
    "load_detector": "detection.detector",
    "load_grid": "grids",
    "read": "interface",
    "scan": "scanning.archive",
}

# Torch would otherwise build Triton kernels for some GPU operations, with a C compiler that servers lack.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(f"engine.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
