"""Run by the target interpreter, to compile bytecode. Standard library only, Python 3.8 syntax.

It reads pairs of a file and the path that it will have, and prints each file's bytecode's path.
"""

import json
import py_compile
import sys
import warnings

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.pycache_prefix = None  # the files will move, and their bytecode must move with them
    # As in pip, a file that does not compile is installed all the same.
    pairs = json.load(sys.stdin)
    json.dump([py_compile.compile(file, dfile=final, quiet=2) for file, final in pairs], sys.stdout)
