"""The same as `super-mamba test`."""

import sys

from super_mamba.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "test")
    sys.exit(main())
