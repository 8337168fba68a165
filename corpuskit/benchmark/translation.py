"""Translation of untokenized text: preprocessing, decoding and postprocessing."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from corpuskit.benchmark.data.subwords import BpeSegmenter
from corpuskit.benchmark.data.text_format import TextFormat, lowercase_first_letter, uppercase_first_letter
from corpuskit.errors import CorpuskitError
from corpuskit.text.detokenization import detokenize_text, is_tokenized
from nmt_baselines.hardware import Hardware
from nmt_baselines.training import BEST_FILE, MODEL_FILE
from nmt_baselines.translator import Translation, Translator


class TextTranslator:
    def __init__(
        self, run: Path, hardware: Hardware, beam: int | None = None, length_penalty: str | None = None
    ) -> None:
        """`run` is a run directory or a checkpoint. `beam` and `length_penalty` override its decoding config."""
        self._translator = Translator.load(_find_checkpoint(run), hardware.device)
        self._hardware = hardware
        self._decoding = self._translator.config.decoding.with_overrides(beam, length_penalty)
        preprocessing, symbols = self._translator.preprocessing, self._translator.vocabulary.symbols
        self._source_format, self._target_format = (
            TextFormat(**preprocessing["forms"][language]) for language in preprocessing["languages"]
        )
        self._segmenter = BpeSegmenter(preprocessing["codes"], symbols)
        self._is_lowercase_model = all(symbol == symbol.lower() for symbol in symbols)

    def translate_lines(self, lines: Sequence[str]) -> list[Translation]:
        """Return one translation per line, with detokenized `text`. That of a blank line is empty."""
        text = pl.Series(lines, dtype=pl.String)
        if is_tokenized(text):
            text = detokenize_text(text, self._source_format.language)
        tokens = self._source_format.to_tokens(text)
        model_input = lowercase_first_letter(tokens) if self._source_format.truecased else tokens
        if self._is_lowercase_model:
            model_input = tokens.str.to_lowercase()
        subwords = list(map(self._segmenter.segment_line, model_input))
        translations = self._translator.translate_subwords(subwords, self._decoding, self._hardware)
        output_tokens = pl.Series([translation.text for translation in translations], dtype=pl.String)
        output = self._target_format.from_tokens(output_tokens)
        if self._target_format.truecased:
            output = uppercase_first_letter(output).zip_with(tokens != lowercase_first_letter(tokens), output)
        return [translation._replace(text=line) for translation, line in zip(translations, output, strict=True)]


def _find_checkpoint(run: Path) -> Path:
    for path in (run, run / MODEL_FILE, run / BEST_FILE):
        if path.is_file():
            return path
    nested_runs = sorted(path.parent for pattern in ("*", "*/*") for path in run.glob(f"{pattern}/{MODEL_FILE}"))
    example = nested_runs[0] if nested_runs else "runs/transformer/en-vi"
    raise CorpuskitError(f"{run} contains no trained model: pass a run directory, such as {example}")
