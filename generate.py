"""Write with a trained model; the same as `shuoshu generate`."""

import sys

from shuoshu.cli import main

if __name__ == "__main__":
    sys.exit(main(["generate", *sys.argv[1:]]))
