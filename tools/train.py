"""The same as `super-mamba train`."""

import sys

from super_mamba.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
