from dataclasses import replace

import pytest
import torch
from support.toy_corpus import MODEL_CONFIGS
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from nmt_baselines import loss
from nmt_baselines.batches import Batch
from nmt_baselines.config import DecodingConfig
from nmt_baselines.models.layers import Lstm, apply_dropout, apply_feed_forward
from nmt_baselines.presets import PRESETS
from nmt_baselines.search import run_beam_search
from nmt_baselines.vocabulary import BOS_ID, EOS_ID, PAD_ID

VOCABULARY_SIZE, TARGET_VOCABULARY_SIZE = 14, 11


@pytest.fixture(params=MODEL_CONFIGS)
def model(request):
    """Random weights, large enough for the output to depend on every input, in fp64 to avoid ties."""
    torch.manual_seed(0)
    model = MODEL_CONFIGS[request.param].build_model(VOCABULARY_SIZE, TARGET_VOCABULARY_SIZE).double().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    return model


def generate_sentences(*lengths, vocabulary_size=VOCABULARY_SIZE):
    return [
        torch.cat([torch.randint(EOS_ID + 1, vocabulary_size, (length,)), torch.tensor([EOS_ID])]) for length in lengths
    ]


def pad_sentences(rows):
    return pad_sequence(rows, batch_first=True, padding_value=PAD_ID)


def shift_right(target):
    return functional.pad(target, (1, 0), value=BOS_ID)[:, :-1]


def compute_logits(model, source, decoder_input_ids):
    return functional.linear(model.decode(decoder_input_ids, model.encode(source))[0], *model.get_output_layer())


def test_stepwise_decoding_equals_full_decoding(model):
    source, decoder_input_ids = (
        pad_sentences(generate_sentences(5, 1, 8)),
        shift_right(pad_sentences(generate_sentences(6, 6, 6, vocabulary_size=TARGET_VOCABULARY_SIZE))),
    )
    state, steps = model.encode(source), []
    for tokens in decoder_input_ids.T:
        step_logits, state = model.decode_step(tokens, state)
        steps.append(step_logits[:, :TARGET_VOCABULARY_SIZE])
    torch.testing.assert_close(torch.stack(steps, 1), compute_logits(model, source, decoder_input_ids))


def test_output_is_invariant_to_padding_and_batch_order(model):
    sources, targets = (
        generate_sentences(7, 1, 4, 2),
        generate_sentences(2, 6, 4, 1, vocabulary_size=TARGET_VOCABULARY_SIZE),
    )
    decoding = DecodingConfig(3, "f2", 1.0, beam_threshold=1.0)
    unbatched_logits = [
        compute_logits(model, source[None], shift_right(target[None]))[0]
        for source, target in zip(sources, targets, strict=True)
    ]
    unbatched_ids = [run_beam_search(model, source[None], decoding)[0].ids for source in sources]
    assert not torch.allclose(unbatched_logits[0][0], unbatched_logits[1][0])
    for order in ([0, 1, 2, 3], [3, 1, 0, 2]):
        source = functional.pad(pad_sentences([sources[row] for row in order]), (0, 3), value=PAD_ID)
        batched_logits = compute_logits(model, source, shift_right(pad_sentences([targets[row] for row in order])))
        for batch_index, row in enumerate(order):
            torch.testing.assert_close(batched_logits[batch_index, : len(targets[row])], unbatched_logits[row])
        assert [hypothesis.ids for hypothesis in run_beam_search(model, source, decoding)] == [
            unbatched_ids[row] for row in order
        ]


def test_beam_size_one_equals_greedy_decoding(model):
    sources = generate_sentences(3, 1, 2, 4)
    for source, hypothesis in zip(
        sources, run_beam_search(model, pad_sentences(sources), DecodingConfig(1, "f2", 2.0)), strict=True
    ):
        greedy = [BOS_ID]
        while len(greedy) <= 2 * (len(source) - 1) + 10:
            first_allowed = EOS_ID if len(greedy) > 1 else EOS_ID + 1
            token = first_allowed + int(
                compute_logits(model, source[None], torch.tensor([greedy]))[0, -1, first_allowed:].argmax()
            )
            if token == EOS_ID:
                break
            greedy.append(token)
        assert hypothesis.ids == greedy[1:]


@pytest.mark.parametrize(("penalty", "beam_threshold"), [("f1", 0), ("f2", 0.7)])
def test_hypothesis_score_is_the_penalized_log_probability(model, penalty, beam_threshold):
    sources = generate_sentences(3, 5, 1)
    for source, hypothesis in zip(
        sources,
        run_beam_search(model, pad_sentences(sources), DecodingConfig(4, penalty, 0.7, beam_threshold)),
        strict=True,
    ):
        target = torch.tensor([[*hypothesis.ids, EOS_ID]])
        total = (
            compute_logits(model, source[None], shift_right(target)).log_softmax(-1).gather(2, target[..., None]).sum()
        )
        length = len(hypothesis.ids)
        divisor = ((5 + length + 1) / 6 if penalty == "f1" else 1 + length) ** 0.7
        assert hypothesis.score == pytest.approx(total.item() / divisor, rel=1e-4)


def test_the_chunked_loss_has_the_gradient_of_smoothed_cross_entropy(model, monkeypatch):
    monkeypatch.setitem(loss._CHUNK_TOKENS, "cpu", 5)
    source, target = (
        pad_sentences(generate_sentences(4, 2, 3)),
        pad_sentences(generate_sentences(1, 5, 3, vocabulary_size=TARGET_VOCABULARY_SIZE)),
    )
    logits = compute_logits(model, source, shift_right(target)).transpose(1, 2)
    smoothed = functional.cross_entropy(logits, target, ignore_index=PAD_ID, reduction="sum", label_smoothing=0.1)
    chunked = loss.ModelWithLoss(model, 0.1)(Batch(source, shift_right(target), target))
    torch.testing.assert_close(chunked, functional.cross_entropy(logits, target, ignore_index=PAD_ID, reduction="sum"))
    parameters = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(chunked / 3, parameters), torch.autograd.grad(smoothed / 3, parameters)
    )


def test_consistency_loss_has_the_gradient_of_the_symmetric_kl_divergence(model, monkeypatch):
    monkeypatch.setitem(loss._CHUNK_TOKENS, "cpu", 4)
    source, target = (
        pad_sentences(generate_sentences(4, 2, 3)),
        pad_sentences(generate_sentences(1, 5, 3, vocabulary_size=TARGET_VOCABULARY_SIZE)),
    )
    model.train()
    torch.manual_seed(1)
    logits = compute_logits(model, source.repeat(2, 1), shift_right(target).repeat(2, 1))
    first, second = (half[target != PAD_ID] for half in logits.log_softmax(-1).chunk(2))
    divergence = ((first.exp() - second.exp()) * (first - second)).sum() / 2
    assert divergence > 0
    smoothed = functional.cross_entropy(
        logits.transpose(1, 2), target.repeat(2, 1), ignore_index=PAD_ID, reduction="sum", label_smoothing=0.1
    )
    torch.manual_seed(1)
    chunked = loss.ModelWithLoss(model, 0.1, consistency=1.5)(Batch(source, shift_right(target), target))
    parameters = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(chunked, parameters), torch.autograd.grad(smoothed / 2 + 1.5 * divergence, parameters)
    )


def test_lstm_on_padded_input_equals_pytorch_on_packed_input():
    torch.manual_seed(0)
    lstm, reference_lstm = Lstm(6, 5), torch.nn.LSTM(6, 5, batch_first=True, bidirectional=True)
    reference_lstm.load_state_dict(
        {f"{name}_l0{end}": value for name, value in lstm.state_dict().items() for end in ("", "_reverse")}
    )
    source, inputs, hidden, cell = (
        pad_sentences(generate_sentences(4, 1, 2)),
        torch.randn(3, 5, 6),
        *torch.randn(2, 2, 3, 5),
    )
    outputs, finals = reference_lstm(
        pack_padded_sequence(inputs, [5, 2, 3], True, enforce_sorted=False), (hidden, cell)
    )
    for direction, expected in enumerate(pad_packed_sequence(outputs, batch_first=True)[0].chunk(2, -1)):
        actual_outputs, *final = lstm.encode_sequence(
            inputs, source, hidden[direction], cell[direction], reverse=bool(direction)
        )
        torch.testing.assert_close(
            [actual_outputs[source != PAD_ID], *final],
            [expected[source != PAD_ID], *(state[direction] for state in finals)],
        )


def test_dropout_zeroes_the_expected_fraction_and_preserves_the_mean():
    torch.manual_seed(0)
    dropped = apply_dropout(torch.ones(301, 333), 0.3, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("preset", "overrides", "vocabulary_size", "parameters"),
    [
        ("RNN_paper", {}, 20_000, 94_478_337),
        ("B_base", {}, 20_000, 19_344_448),
        ("B1", {}, 20_000, 75_722_560),
        ("B2", {}, 20_000, 168_569_920),
        ("B3", {}, 20_000, 230_103_616),
        ("C_base", {}, 20_000, 8_801_280),
        ("C1", {}, 20_000, 54_343_680),
        ("C2", {}, 20_000, 255_528_960),
        ("Combined", {}, 20_000, 255_528_960),
        ("Mini-Former", {}, 20_000, 9_477_152),
        # The settings that reproduce the paper's counts: 197M; 10M, 62M, 144M and 199M.
        ("C2", {"encoder_layers": 6, "decoder_layers": 6}, 20_000, 196_767_744),
        ("B_base", {}, 8000, 10_104_448),
        ("B1", {}, 8000, 61_874_560),
        ("B2", {}, 8000, 143_969_920),
        ("B3", {"output_width": 512}, 8000, 199_334_528),
    ],
)
def test_parameter_counts(preset, overrides, vocabulary_size, parameters):
    with torch.device("meta"):
        assert (
            replace(PRESETS[preset].model_config, **overrides)
            .build_model(vocabulary_size, vocabulary_size)
            .count_parameters()
            == parameters
        )


def test_in_place_feed_forward_dropout_has_the_reference_gradient():
    expand, contract, hidden = torch.nn.Linear(6, 40), torch.nn.Linear(40, 6), torch.randn(3, 5, 6, requires_grad=True)
    inputs = [hidden, *expand.parameters(), *contract.parameters()]
    torch.manual_seed(1)
    expected = contract(apply_dropout(expand(hidden).relu(), 0.3, training=True))
    torch.manual_seed(1)
    actual = apply_feed_forward(hidden, expand, contract, 0.3)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), inputs) for output in (actual, expected)))
