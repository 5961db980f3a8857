"""`python -m super_mamba`, which is how torchrun starts a command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
