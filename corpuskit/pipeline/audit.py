"""The user's audit: the precision of a corpus, estimated from labels of a random sample of its kept pairs.

The pairs have a fixed pseudorandom order, by a hash of their unedited text, and the sample is the longest labeled
prefix of that order. Labels on pairs that the user picked therefore cannot bias it, and when pairs are added to the
corpus, the sample ends at the first of them that has no label.
"""

import math
from statistics import NormalDist

import numpy as np
import polars as pl

from corpuskit.corpus.partitions import mix_bits
from corpuskit.corpus.stats import AuditRecord
from corpuskit.pipeline.decision_changes import compute_pair_hashes
from corpuskit.pipeline.decisions import DECISION_REASON

_Z_95 = NormalDist().inv_cdf(0.975)
_SALT = np.uint64(0xA0D17)  # makes the order independent of split assignment

# Dropping the errors that the sample revealed does not remove those outside it, so they still count.
IS_AUDITED = pl.col("reason").is_null() | (pl.col("reason") == DECISION_REASON) & pl.col("correct").is_not_null()


def compute_audit_keys(pairs: pl.DataFrame) -> pl.Series:
    """Return the sort key of each pair, from `source` and `target`."""
    return pl.Series("audit_key", mix_bits(compute_pair_hashes(pairs).to_numpy() ^ _SALT))


def estimate_precision(labels: pl.Series) -> AuditRecord | None:
    """Return the estimate with its 95% Wilson score interval. `labels` has `correct` or null, in audit order."""
    size = int(labels.is_null().arg_max() or 0) if labels.has_nulls() else len(labels)
    if not size:
        return None
    correct_count = int(labels.head(size).sum())
    z_squared = _Z_95**2
    center = (correct_count + z_squared / 2) / (size + z_squared)
    margin = _Z_95 * math.sqrt(correct_count * (size - correct_count) / size + z_squared / 4) / (size + z_squared)
    return {
        "sample_size": size,
        "correct": correct_count,
        "precision": round(correct_count / size, 4),
        "interval": [abs(round(center - margin, 4)), round(center + margin, 4)],
    }
