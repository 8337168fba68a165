"""File discovery, the format registry, and the readers and repairs of bitext (line-parallel text)."""
