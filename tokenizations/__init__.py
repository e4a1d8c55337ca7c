"""Choosing a vocabulary, and the tokenizer made from it. Nothing here imports shuoshu."""
