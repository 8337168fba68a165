"""Build parallel corpora for machine translation: one function for each command, and the types that they use.

Imports are lazy, so importing the package loads neither polars, numba, Scrapy nor PyTorch.
"""

from corpuskit.errors import CorpuskitError
lazy from corpuskit.benchmark.commands import evaluate, prepare_benchmark, run_benchmark, translate
lazy from corpuskit.benchmark.results import BenchmarkResults
lazy from corpuskit.corpus.export import export
lazy from corpuskit.corpus.read import Corpus, open_corpora, open_corpus
lazy from corpuskit.corpus.schema import AlignmentRecord, RejectedFile
lazy from corpuskit.corpus.stats import CorpusStats
lazy from corpuskit.filters.batch import Batch, Filter
lazy from corpuskit.hub.push import PushResult, push_hub
lazy from corpuskit.pipeline.align_command import Alignment, align
lazy from corpuskit.pipeline.cache import ProgressCallback
lazy from corpuskit.pipeline.commands import clean
lazy from corpuskit.pipeline.corpus_decisions import apply_decisions
lazy from corpuskit.review.server import ReviewServer, open_review
lazy from spiders.run import crawl
lazy from spiders.stats import CorpusListing, CrawlStats

__all__ = [
    "Alignment",
    "AlignmentRecord",
    "Batch",
    "BenchmarkResults",
    "Corpus",
    "CorpusListing",
    "CorpusStats",
    "CorpuskitError",
    "CrawlStats",
    "Filter",
    "ProgressCallback",
    "PushResult",
    "RejectedFile",
    "ReviewServer",
    "align",
    "apply_decisions",
    "clean",
    "crawl",
    "evaluate",
    "export",
    "open_corpora",
    "open_corpus",
    "open_review",
    "prepare_benchmark",
    "push_hub",
    "run_benchmark",
    "translate",
]
