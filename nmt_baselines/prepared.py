"""A prepared directory: training pairs as token ids and evaluation sets as subwords, for both directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nmt_baselines.batches import EncodedSentences
from nmt_baselines.bpe_dropout import MergeTable
from nmt_baselines.config import TrainingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.metrics import create_bleu
from nmt_baselines.records import TextFormatRecord
from nmt_baselines.storage import open_atomic, read_json, write_json
from nmt_baselines.vocabulary import SPECIAL_TOKENS, Vocabulary

MANIFEST_FILE = "prepared.json"


@dataclass(frozen=True)
class PreparedDataset:
    """The fields after `directory` are the keys of `prepared.json`."""

    directory: Path
    fingerprint: str  # of the training pairs, the vocabulary and the validation set
    symbols: list[str]
    codes: str  # BPE merges in subword-nmt's format
    forms: dict[str, TextFormatRecord]  # by language; copied into checkpoints
    bleu_tokenisers: dict[str, str]  # by language: `none`, unless the script has no word spacing
    sets: dict[str, dict[str, list[list[str]]]]  # by set name, then language: the subwords of each line
    truecased: dict[str, list[str]]  # by language: the names of the sets that are scored case-insensitively
    validation: str  # a key of `sets`
    training_tokens: int  # token count of the longer side, which determines the automatic config

    @classmethod
    def load(cls, directory: Path) -> "PreparedDataset":
        if not (directory / MANIFEST_FILE).is_file():
            raise BaselineError(
                f"{directory} is not a prepared directory: create one with corpuskit benchmark --prepare-only"
            )
        return cls(directory, **read_json(directory / MANIFEST_FILE))

    def save(self, training_arrays: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
        """Write each language's concatenated ids and sentence lengths, then the manifest, which marks completion."""
        for language, arrays in training_arrays.items():
            for array_name, array in zip(("ids", "lengths"), arrays, strict=True):
                with open_atomic(self._get_array_path(language, array_name)) as file:
                    np.save(file, array.astype(np.int32, copy=False))
        manifest = {name: value for name, value in vars(self).items() if name != "directory"}
        write_json(self.directory / MANIFEST_FILE, manifest)

    def load_training_pairs(
        self, languages: Sequence[str], config: TrainingConfig | None = None
    ) -> tuple[EncodedSentences, EncodedSentences, Vocabulary]:
        """Return the source side, the target side and their vocabulary.

        With `config.target_side_only`, the symbols that can occur in a target come first, and only they have logits.
        """
        if len(set(languages)) != 2 or set(languages) != set(self.forms):
            raise BaselineError(f"{self.directory} contains {'-'.join(self.forms)}, not {'-'.join(languages)}")
        target_side_only = config and config.target_side_only and not config.bidirectional_fraction
        has_logit = np.full(len(self.symbols), not target_side_only)
        has_logit[: len(SPECIAL_TOKENS)] = True
        has_logit[self._load_array(languages[1], "ids")] = True
        merges = MergeTable(self.symbols, self.codes) if config and config.bpe_dropout else None
        if merges:
            has_logit = merges.include_parts(has_logit)
        order = np.argsort(~has_logit, kind="stable")
        id_map = np.argsort(order)
        source, target = (
            EncodedSentences(self._load_array(language, "ids"), self._load_array(language, "lengths"), id_map, merges)
            for language in languages
        )
        return source, target, Vocabulary([self.symbols[index] for index in order], int(has_logit.sum()))

    def compute_bleu(self, set_name: str, language: str, hypotheses: Sequence[str]) -> float:
        """Return tokenized BLEU on a set. It is case-sensitive unless the set is truecased."""
        bleu = create_bleu(self.bleu_tokenisers[language], lowercase=set_name in self.truecased[language])
        return bleu.corpus_score(hypotheses, [self.get_references(set_name, language)]).score

    def get_references(self, set_name: str, language: str) -> list[str]:
        """Return the lines of a set as space-separated tokens, the format of a model's output."""
        return ["".join(subwords).rstrip(" ") for subwords in self.sets[set_name][language]]

    def _get_array_path(self, language: str, array_name: str) -> Path:
        return self.directory / f"train.{language}.{array_name}.npy"

    def _load_array(self, language: str, array_name: str) -> np.ndarray:
        return np.asarray(np.load(self._get_array_path(language, array_name), mmap_mode="r"))
