"""Speed and quality, measured on a corpus that the caller names. See docs/benchmarks.md."""
