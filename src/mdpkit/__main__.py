"""`python -m mdpkit`."""

import sys

from mdpkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
