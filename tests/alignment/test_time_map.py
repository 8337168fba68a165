"""The time map's Viterbi kernel, against enumeration of all state sequences."""

from itertools import pairwise, product

import numpy as np
import pytest

from corpuskit.alignment.time_map import DRIFT_COST, JUMP_COST, NULL_STATE_COST, decode_offset_states


@pytest.mark.parametrize("seed", range(25))
def test_viterbi_finds_the_state_sequence_with_the_maximum_score(seed):
    rng = np.random.default_rng(seed)
    offsets_ms = np.sort(rng.uniform(-2000, 2000, rng.integers(1, 4)))
    null_state = len(offsets_ms)
    emissions = rng.normal(0, 9, (rng.integers(1, 6), null_state + 1))
    initial_scores = rng.normal(-5, 5, null_state + 1)

    def get_transition_cost(previous, state):
        if previous == state:
            return 0
        if state == null_state:
            return NULL_STATE_COST
        is_drift = previous != null_state and abs(offsets_ms[state] - offsets_ms[previous]) < 1000
        return DRIFT_COST if is_drift else JUMP_COST

    def score_path(path):
        """`path` starts with an initial state that emits nothing."""
        transition_cost = sum(get_transition_cost(*transition) for transition in pairwise(path))
        return initial_scores[path[0]] - transition_cost + emissions[range(len(emissions)), path[1:]].sum()

    best_path = max(product(range(null_state + 1), repeat=len(emissions) + 1), key=score_path)
    states, score = decode_offset_states(emissions, offsets_ms, initial_scores)
    assert states.tolist() == list(best_path[1:])
    assert score == pytest.approx(score_path(best_path))
