"""Compile bytecode. The target interpreter runs this: standard library only, Python 3.8 syntax.

It reads a JSON list of pairs: a source file, and the name that its bytecode gives for it.
It prints a JSON list with the path of each bytecode file, or null if compiling failed.
"""

import json
import py_compile
import sys
import warnings

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.pycache_prefix = None  # the files will be moved, and their bytecode must move with them
    compiled = []
    for source, name in json.load(sys.stdin):
        # As in pip, a file that does not compile is still installed.
        compiled.append(py_compile.compile(source, dfile=name, quiet=2))
    json.dump(compiled, sys.stdout)
