"""Turn books into a vocabulary and shards; the same as `shuoshu prepare`."""

import sys

from shuoshu.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", *sys.argv[1:]]))
