"""`python -m flipper`: the program, for when pip's folder of programs is not on the PATH."""

import os
import sys

from ._program import path

os.execv(path(), ["flipper", *sys.argv[1:]])
