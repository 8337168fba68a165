"""Benchmark experiments: `data` prepares the corpora, `nmt_baselines` trains, and `reporting` presents the scores."""
