"""Learn a book and show a passage; the same as `shuoshu train`."""

import sys

from shuoshu.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
