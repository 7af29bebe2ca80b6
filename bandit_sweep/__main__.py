import gc
import sys

from bandit_sweep.commands.cli import main

if __name__ == "__main__":
    # torch and Numba load a million lasting objects. Searching those for garbage, while they load and
    # again on leaving, takes about a second.
    gc.set_threshold(100_000)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
