"""A trained model with everything that inference needs: its config, its vocabulary and its preprocessing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils import parametrize

from nmt_baselines.batches import EncodedSentences, compute_batch_boundaries, copy_to_device
from nmt_baselines.config import MAX_SOURCE_LENGTH, DecodingConfig, TrainingConfig
from nmt_baselines.errors import BaselineError
from nmt_baselines.hardware import Hardware
from nmt_baselines.models.base import Model
from nmt_baselines.records import PreprocessingRecord
from nmt_baselines.search import Hypothesis, run_beam_search
from nmt_baselines.storage import read_checkpoint, write_checkpoint
from nmt_baselines.vocabulary import Vocabulary

# Source subwords per decoding batch, up to the base beam size and parameter count. Batches shrink beyond those.
_DECODING_BATCH_TOKENS = {"cpu": 6000, "cuda": 12_000}
_BASE_BEAM_SIZE = 5
_BASE_PARAMETER_COUNT = 10e6
_MAX_UNSPLIT_LENGTH = 100  # in subwords; the config's `max_length` applies if it is larger
_SENTENCE_END_SUBWORDS = tuple(f"{mark} " for mark in ".!?…。！？؟।")
_CLAUSE_END_SUBWORDS = tuple(f"{mark} " for mark in ",;:，、；：،")


class Translation(NamedTuple):
    text: str  # space-separated tokens
    segment_count: int  # above 1 if the source was too long to translate as one sequence
    is_truncated: bool  # whether a segment reached the length limit


@dataclass(frozen=True)
class Translator:
    model: Model
    config: TrainingConfig
    vocabulary: Vocabulary
    preprocessing: PreprocessingRecord

    def save(self, path: Path) -> None:
        write_checkpoint(
            path,
            {
                "weights": self.model.state_dict(),
                "recipe": self.config.to_dict(),
                "symbols": self.vocabulary.symbols,
                "target_size": self.vocabulary.target_size,
                "text": self.preprocessing,
            },
        )

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Translator":
        checkpoint = read_checkpoint(path)
        try:
            config = TrainingConfig.from_dict(checkpoint["recipe"])
            vocabulary = Vocabulary(checkpoint["symbols"], checkpoint["target_size"])
            model = config.model_config.build_model(len(vocabulary), vocabulary.target_size)
            model.load_state_dict(checkpoint["weights"])
            return cls(model.to(device), config, vocabulary, checkpoint["text"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise BaselineError(f"{path} is not a trained model: pass the model.pt of a finished run") from error

    def translate_subwords(
        self, lines: Sequence[Sequence[str]], decoding: DecodingConfig, hardware: Hardware
    ) -> list[Translation]:
        """Translate `lines` of subwords. A line much longer than the training sentences is translated in segments."""
        max_length = max(self.config.max_length, _MAX_UNSPLIT_LENGTH)
        segments_by_line = [list(_split_long_line(line, max_length)) for line in lines]
        sources = EncodedSentences.from_lists(
            [self.vocabulary.encode_subwords(segment) for segments in segments_by_line for segment in segments]
        )
        order = np.argsort(-sources.lengths, kind="stable")
        # Even a short source takes about a dozen decoding steps, so each length gets a constant overhead.
        boundaries = compute_batch_boundaries(sources.lengths[order] + 5, self._get_batch_tokens(decoding, hardware))
        hypotheses: dict[int, Hypothesis] = {}
        self.model.eval()
        with torch.no_grad(), parametrize.cached(), hardware.autocast(hardware.decoding_precision):
            for start, end in pairwise(boundaries):
                rows = order[start:end]
                source_ids = copy_to_device(sources.pad_rows(rows, MAX_SOURCE_LENGTH), hardware.device)
                hypotheses.update(zip(rows.tolist(), run_beam_search(self.model, source_ids, decoding), strict=True))
        ordered_hypotheses = (hypotheses[index] for index in range(len(hypotheses)))
        return [self._join_segments([next(ordered_hypotheses) for _ in segments]) for segments in segments_by_line]

    def _join_segments(self, hypotheses: list[Hypothesis]) -> Translation:
        text = " ".join(self.vocabulary.decode_ids(hypothesis.ids) for hypothesis in hypotheses)
        return Translation(text, len(hypotheses), any(hypothesis.is_truncated for hypothesis in hypotheses))

    def _get_batch_tokens(self, decoding: DecodingConfig, hardware: Hardware) -> int:
        """Memory per token is linear in the beam size and the model width, which is about √(parameter count)."""
        width_ratio = max(self.model.count_parameters() / _BASE_PARAMETER_COUNT, 1) ** 0.5
        beam_ratio = max(decoding.beam / _BASE_BEAM_SIZE, 1)
        return int(_DECODING_BATCH_TOKENS[hardware.device.type] / (width_ratio * beam_ratio))


def _split_long_line(subwords: Sequence[str], max_length: int) -> Iterator[Sequence[str]]:
    """Split a line above `max_length` into sentences, and a sentence above it at a clause or word boundary."""
    start = 0
    while start < len(subwords):
        end = min(start + max_length, len(subwords))
        if len(subwords) > max_length:
            offsets = range(start + 1, end + 1)
            sentence_ends = (offset for offset in offsets[3:] if subwords[offset - 1] in _SENTENCE_END_SUBWORDS)
            if sentence_end := next(sentence_ends, 0):
                end = sentence_end
            elif end < len(subwords):
                _, _, end = max(
                    (subwords[offset - 1] in _CLAUSE_END_SUBWORDS, subwords[offset - 1].endswith(" "), offset)
                    for offset in offsets[max_length // 3 :]
                )
        yield subwords[start:end]
        start = end
