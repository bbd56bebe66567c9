"""Flip bits in NVIDIA machine code and test for a runtime effect.

Each call runs the `flipper` program that was installed with this package, and reads its JSON.
"""

from ._api import command, load, run
from ._capture import capture
from ._program import Error
from ._result import Mutant, Result

__all__ = ["Error", "Mutant", "Result", "capture", "command", "load", "run"]
