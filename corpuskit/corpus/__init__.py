"""The corpus directory: its format, and the steps that operate on all shards."""
