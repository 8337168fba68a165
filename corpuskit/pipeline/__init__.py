"""The steps from input files to a corpus. Each maps over shards, and caches its results in a work directory."""
