"""Decoding, repair, tokenization and sentence hashes. Nothing here loads a statistical model."""
