"""From inputs to clean text: files, decoding, formats, cleaning, chapters and the split."""
