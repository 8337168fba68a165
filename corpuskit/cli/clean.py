"""`corpuskit clean`."""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.filesize import decimal

import corpuskit
from corpuskit.cli.terminal import (
    DecisionsFile,
    Inputs,
    Jobs,
    LanguagePairs,
    Lexicon,
    open_progress_bar,
    print_message,
    print_truncated_list,
)
from corpuskit.errors import CorpuskitError
from corpuskit.process_tuning import tune_process
lazy from corpuskit.corpus.output_directory import get_work_directory
lazy from corpuskit.corpus.read import Corpus
lazy from corpuskit.corpus.schema import RejectedFile

# Any directory may contain such files, so the summary only counts them. It lists the other rejected files by name.
_UNLISTED_REASONS = ["other_language", "no_dialogue", "hidden", "not_text", "not_bitext", "unsupported"]


def clean(
    inputs: Inputs,
    langs: LanguagePairs,
    output: Annotated[Path, typer.Option("--output", "-o", help="Output directory of the corpus.")] = Path("corpus"),
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE,TARGET", help="Source and target columns of tables: header names or 1-based numbers."
        ),
    ] = None,
    segmentation: Annotated[
        str | None,
        typer.Option(
            metavar="sentences|lines",
            help="Read every plain-text input as a document. With lines, each line is one sentence.",
        ),
    ] = None,
    chinese_script: Annotated[
        str | None,
        typer.Option(metavar="simplified|traditional", help="Convert Chinese instead of rejecting the other script."),
    ] = None,
    license: Annotated[str | None, typer.Option(metavar="ID", help="License of the input that states none.")] = None,
    origin: Annotated[str | None, typer.Option(metavar="TEXT", help="Origin of the input that states none.")] = None,
    exclude: Annotated[
        list[Path] | None, typer.Option(metavar="CORPUS", help="Drop the pairs that this corpus has. Repeatable.")
    ] = None,
    eval: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|PATH", help="Test sets to remove: iwslt15, a directory, or a file stem. Repeatable."
        ),
    ] = None,
    validation: Annotated[int | None, typer.Option(min=0, help="Size of the validation split, in pairs.")] = None,
    test: Annotated[int | None, typer.Option(min=0, help="Size of the test split, in pairs.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Random seed for split assignment.", show_default="0")] = None,
    preset: Annotated[str | None, typer.Option(help="Filter preset: default, or paper (Phan-Vu et al. 2019).")] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="FILTER=N", help="Drop pairs that FILTER scores above N. Repeatable.")
    ] = None,
    off: Annotated[list[str] | None, typer.Option(metavar="FILTER,...", help="Filters to disable.")] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Drop pairs whose score, from 0 to 1, is below X.")
    ] = None,
    score_only: Annotated[bool, typer.Option("--score-only", help="Drop nothing; add every filter's score.")] = False,
    keep_scores: Annotated[bool, typer.Option("--keep-scores", help="Add every filter's score as a column.")] = False,
    refilter: Annotated[
        bool, typer.Option("--refilter", help="Filter earlier pairs again: those of an input corpus or run.")
    ] = False,
    embeddings: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIRECTORY|none",
            help="Static multilingual embeddings for checking that the two sides have the same meaning.",
            show_default="automatic, for small bitexts",
        ),
    ] = None,
    semantic: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="A multilingual sentence encoder that rescores uncertain pairs: a directory, or a name such as "
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2.",
        ),
    ] = None,
    lexicon: Lexicon = None,
    decisions: DecisionsFile = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of these settings. Flags override it.")] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Address of a dask scheduler to run on.")
    ] = None,
) -> None:
    """Build a filtered corpus from subtitles, documents and line-parallel text.

    Example: corpuskit clean films/ ted.tsv --langs en-vi -o corpus/ --eval iwslt15
    """
    tune_process()
    with open_progress_bar() as progress:
        result = corpuskit.clean(
            inputs,
            langs,
            output,
            config=config,
            columns=columns,
            segmentation=segmentation,
            chinese_script=chinese_script,
            license=license,
            origin=origin,
            exclude=exclude or None,
            preset=preset,
            thresholds=dict(map(_parse_threshold, threshold or ())),
            off=[name.strip() for names in off or () for name in names.split(",")],
            min_score=min_score,
            score_only=score_only or None,
            keep_scores=keep_scores or None,
            refilter=refilter or None,
            embeddings=embeddings,
            semantic=semantic,
            lexicon=lexicon or None,
            decisions=decisions,
            eval=eval or None,
            validation=validation,
            test=test,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    _print_summary(result if isinstance(result, list) else [result], output)


def _parse_threshold(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise CorpuskitError(f"--threshold must be FILTER=NUMBER, as in misaligned=0.9, not {text!r}") from None


def _print_summary(corpora: list[Corpus], output: Path) -> None:
    # A file that one language pair rejects is not worth listing if another pair uses it.
    rejected_files = [corpus.rejected_files() for corpus in corpora]
    unused_documents = set.intersection(*({file.document for file in files} for files in rejected_files))
    for corpus, files in zip(corpora, rejected_files, strict=True):
        if len(corpora) > 1:
            print_message(f"== {corpus.langs}")
        _print_corpus_summary(corpus, [file for file in files if file.document in unused_documents])
    work_directory = get_work_directory(output.resolve())
    work_bytes = sum(path.stat().st_size for path in work_directory.rglob("*") if path.is_file())
    has_backup = (work_directory / "replaced").exists()
    advice = "has a replaced corpus in replaced/" if has_backup else "may be deleted"
    print_message(f"work directory: {work_directory} ({decimal(work_bytes)}); it speeds up a rerun and {advice}")
    print_message(f"wrote {output}; see {output / 'report.html'} for details")


def _print_corpus_summary(corpus: Corpus, unused_files: list[RejectedFile]) -> None:
    stats = corpus.stats
    _print_counts("files", "used", stats["files"]["used"], stats["files"]["rejected"])
    _print_counts("pairs", "kept", stats["pairs"]["kept"], stats["pairs"]["rejected"])
    for estimate in stats.get("noise_estimates", []):
        print_message(
            f"estimated noise: {estimate['noise_rate']:.1%} of {estimate['pairs']:,} pairs in {estimate['input']}"
        )
    if len(stats["splits"]) > 1:
        print_message("splits: " + ", ".join(f"{count:,} {split}" for split, count in stats["splits"].items()))
    skipped = (file for file in unused_files if file.reason not in _UNLISTED_REASONS)
    print_truncated_list((f"skipped {file.document}: {file.detail}" for file in skipped), " in rejected/files.parquet")
    print_truncated_list((f"note: {note}" for note in stats["notes"]), " in stats.json")


def _print_counts(noun: str, verb: str, accepted_count: int, rejected_counts: dict[str, int]) -> None:
    rejected_count = sum(rejected_counts.values())
    total = accepted_count + rejected_count
    print_message(f"{noun}: {total:,} found = {accepted_count:,} {verb} + {rejected_count:,} rejected")
    for reason, count in rejected_counts.items():
        print_message(f"  {count:>11,} {reason}")
