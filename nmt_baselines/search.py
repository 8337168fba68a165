"""Batched beam search. It uses a model only through `encode`, `decode_step` and `DecoderState.reorder`.

Shapes: B active sentences, K live hypotheses per sentence, S source positions, V padded vocabulary size.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from nmt_baselines.config import DecodingConfig
from nmt_baselines.models.base import LOGIT_BLOCK_SIZE, Model
from nmt_baselines.vocabulary import BOS_ID, EOS_ID, PAD_ID

# With a length penalty, a longer hypothesis can overtake a finished one. Checking for that up to the length limit
# takes 25% to 50% more computation, and rarely changes a translation.
_LOOKAHEAD_LENGTH = 3  # in subwords, including the one just selected


class Hypothesis(NamedTuple):
    ids: list[int]  # without EOS
    score: float  # log-probability divided by the length penalty
    is_truncated: bool  # whether it reached the length limit


def compute_max_output_length(source_length: Tensor) -> Tensor:
    """Return the maximum number of subwords in a translation. Neither length includes EOS."""
    return 2 * source_length + 10


@torch.inference_mode()
def run_beam_search(model: Model, source_ids: Tensor, decoding: DecodingConfig) -> list[Hypothesis]:
    """Return the best hypothesis for each row of `source_ids`, [B, S]. It is non-empty and has no special token.

    A sentence leaves the batch when no live hypothesis can beat its best finished one within `_LOOKAHEAD_LENGTH`.
    A beam size of 1 is greedy decoding: the sentence leaves at its first EOS.
    """
    device = source_ids.device
    max_lengths = compute_max_output_length((source_ids != PAD_ID).sum(1) - 1)
    best_scores = torch.full((len(source_ids),), -torch.inf, device=device)
    best_ids = torch.full((len(source_ids), int(max_lengths.max())), PAD_ID, device=device)

    active = torch.arange(len(source_ids), device=device)  # [B]: rows of `source_ids`
    scores = torch.zeros(len(source_ids), 1, device=device)  # [B, K]: log-probabilities
    # The model runs only on the N unpruned hypotheses. A pruned one has a score of -inf and any row.
    rows = torch.arange(len(source_ids), device=device)[:, None]  # [B, K]: rows of `prefixes` and of the model's state
    prefixes = torch.full((len(source_ids), 1), BOS_ID, device=device)  # [N, length + 1]
    state = model.encode(source_ids)
    for length in range(best_ids.shape[1] + 1):
        logits, state = model.decode_step(prefixes[:, -1], state)
        log_probabilities = logits.float().log_softmax(-1)
        eos_scores = scores + log_probabilities[rows, EOS_ID]
        log_probabilities[:, : EOS_ID + 1] = -torch.inf
        scores, parents, tokens = _select_top_candidates(scores, rows, log_probabilities, decoding.beam)
        min_scores = scores[:, 0] - (decoding.beam_threshold or torch.inf)

        is_done = max_lengths[active] <= length
        if length:
            # A finished hypothesis occupies no beam slot, but counts only if its score would have ranked in the beam.
            eos_scores, eos_parents = eos_scores.max(1)
            is_finished = is_done | (eos_scores >= scores[:, -1])
            eos_scores = eos_scores / decoding.compute_length_penalty(length + 1)
            is_improved = is_finished & (eos_scores > best_scores[active])
            best_scores[active[is_improved]] = eos_scores[is_improved]
            best_ids[active[is_improved], :length] = prefixes[rows.gather(1, eos_parents[:, None])[is_improved, 0], 1:]
            lookahead_lengths = max_lengths[active].clamp(max=length + _LOOKAHEAD_LENGTH)
            scores_to_beat = best_scores[active] * decoding.compute_length_penalty(lookahead_lengths + 1)
            is_done |= is_finished if decoding.beam == 1 else scores[:, 0] <= scores_to_beat
            if decoding.beam_threshold:
                min_scores = min_scores.maximum(scores_to_beat)

        remaining = None
        if is_done.any():
            remaining = (~is_done).nonzero()[:, 0]
            if not len(remaining):
                break
            active, scores, min_scores, parents, tokens = (
                tensor[remaining] for tensor in (active, scores, min_scores, parents, tokens)
            )
        is_live = scores >= min_scores[:, None]
        scores = scores.masked_fill(~is_live, -torch.inf)
        rows = is_live.flatten().cumsum(0).view_as(is_live) - 1
        slots = is_live.flatten().nonzero()[:, 0]
        parents = parents.flatten()[slots]
        prefixes = torch.cat([prefixes[parents], tokens.flatten()[slots, None]], 1)
        if decoding.beam > 1 or remaining is not None:
            state = state.reorder(parents, remaining)
        if len(slots) < is_live.numel():
            state = replace(state, beam_slots=slots, beam_size=is_live.shape[1])

    output_ids = [[token for token in row if token != PAD_ID] for row in best_ids.tolist()]
    return [
        Hypothesis(ids, score, len(ids) == max_length)
        for ids, score, max_length in zip(output_ids, best_scores.tolist(), max_lengths.tolist(), strict=True)
    ]


def _select_top_candidates(
    scores: Tensor, rows: Tensor, log_probabilities: Tensor, beam_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scores, parent rows and tokens of the top continuations, [B, K], best first.

    `scores` and `rows` are [B, parents], and `log_probabilities` is [N, V]. The selection has two stages, because
    `amax` costs a tenth of `topk`, and the top K tokens lie in the K blocks with the highest maxima.
    """
    block_size = LOGIT_BLOCK_SIZE
    blocks = log_probabilities.unflatten(1, (-1, block_size))
    blocks_per_parent = blocks.shape[1]
    block_scores = (blocks.amax(2)[rows] + scores[..., None]).flatten(1)
    top_blocks = block_scores.topk(min(beam_size, block_scores.shape[1]), sorted=False).indices
    parents, block_indexes = top_blocks // blocks_per_parent, top_blocks % blocks_per_parent
    parent_rows = rows.gather(1, parents)
    candidates = blocks[parent_rows, block_indexes] + scores.gather(1, parents)[..., None]
    scores, top_candidates = candidates.flatten(1).topk(min(beam_size, top_blocks.shape[1] * block_size))
    tokens = block_indexes.gather(1, top_candidates // block_size) * block_size + top_candidates % block_size
    # A beam wider than the vocabulary includes hypotheses with a score of -inf, which still need a valid token id.
    return (
        scores,
        parent_rows.gather(1, top_candidates // block_size),
        tokens.masked_fill_(scores == -torch.inf, PAD_ID),
    )
