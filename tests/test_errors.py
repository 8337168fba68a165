import polars as pl
import pytest

from corpuskit.errors import CorpuskitError, translate_write_errors


@pytest.mark.parametrize(
    "message",
    ["No space left on device (os error 28)", "parquet: File out of specification: Invalid thrift: transport error"],
)
def test_full_disk_errors_of_polars_name_the_destination(message):
    with pytest.raises(CorpuskitError, match="cannot write to corpus: "), translate_write_errors("corpus"):
        raise pl.exceptions.ComputeError(message)
