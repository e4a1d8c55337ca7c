"""`python -m shuoshu`, for a checkout that has no `shuoshu` command installed."""

import sys

from shuoshu.cli import main

if __name__ == "__main__":
    sys.exit(main())
