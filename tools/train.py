"""The same as `super-mamba train`."""

import sys

from super_mamba.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
