"""Converts a trained Transformer for eole, CTranslate2 and Joey NMT, so that all four decode the same weights."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import torch
from peers import BEAM_SIZE, DecodingResult, Eole, Peer
from safetensors.torch import save_file
from torch import Tensor

from nmt_baselines.translator import Translator
from nmt_baselines.vocabulary import PAD_ID, SPECIAL_TOKENS, UNK_ID

Weights = dict[str, Tensor]
Decoder = Callable[[], DecodingResult]

# Maps each module of a layer to the peer's modules. A fused projection is split among several.
EOLE_LAYER_NAMES = {
    "self_norm": ["input_layernorm"],
    "self_input": ["self_attn.linear_query", "self_attn.linear_keys", "self_attn.linear_values"],
    "self_output": ["self_attn.final_linear"],
    "source_norm": ["precontext_layernorm"],
    "source_query": ["context_attn.linear_query"],
    "source_projection": ["context_attn.linear_keys", "context_attn.linear_values"],
    "source_output": ["context_attn.final_linear"],
    "feed_norm": ["post_attention_layernorm"],
    "expand": ["mlp.gate_up_proj"],
    "contract": ["mlp.down_proj"],
}
CTRANSLATE2_SCRIPT = f"""
import sys, ctranslate2
translator = ctranslate2.Translator("converted", compute_type=sys.argv[1], intra_threads={torch.get_num_threads()})
results = translator.translate_batch(
    [line.split() for line in sys.stdin], beam_size={BEAM_SIZE}, max_batch_size=2000, batch_type="tokens"
)
for result in results:
    print(*result.hypotheses[0])
"""


def build_peer_decoders(
    translator: Translator, lines: Sequence[Sequence[str]], eole: Path, joey: Path | None, work_directory: Path
) -> dict[str, Decoder]:
    """Return a decoder of the subword `lines` for each peer. `eole` and `joey` are virtual environments."""
    vocabulary = translator.vocabulary
    sources = [[index if index != UNK_ID else "<unk>" for index in vocabulary.encode_subwords(line)] for line in lines]
    eole_peer = Eole(eole, work_directory / "eole", vocabulary)
    eole_peer.write_token_file("test", ([*source, "</s>"] for source in sources))
    _write_eole_model(translator, eole_peer.work_directory / "model")
    eole_peer.run_program(
        "python", "-m", "ctranslate2.converters.eole_ct2", "--model_path=model", "--output_dir=converted"
    )
    decoders: dict[str, Decoder] = {
        "eole": eole_peer.translate_test_set,
        "CTranslate2, fp32": partial(eole_peer.run_decoder, "python", "-c", CTRANSLATE2_SCRIPT, "float32"),
        "CTranslate2, int8": partial(eole_peer.run_decoder, "python", "-c", CTRANSLATE2_SCRIPT, "int8"),
    }
    if joey:
        joey_peer = Peer(joey, work_directory / "joey", vocabulary)
        joey_peer.write_token_file("test", sources)
        settings = _write_joey_model(translator, joey_peer)
        decoders["Joey NMT"] = partial(joey_peer.run_decoder, "python", "-m", "joeynmt", "translate", settings)
    return decoders


def _write_eole_model(translator: Translator, directory: Path) -> None:
    config = translator.config.model_config
    names = ("src_emb.embeddings", "tgt_emb.embeddings", "generator")
    weights = _convert_weights(
        translator, names, "transformer_layers", {"encoder": EOLE_LAYER_NAMES, "decoder": EOLE_LAYER_NAMES}
    )
    model = {
        "architecture": "transformer", "hidden_size": config.width, "heads": config.heads, "add_ffnbias": True,
        "transformer_ff": config.feed_forward, "generator_bias": False,
        "encoder": {"layers": config.encoder_layers}, "decoder": {"layers": config.decoder_layers},
        "embeddings": {"word_vec_size": config.width, "position_encoding_type": "SinusoidalInterleaved"},
    }  # fmt: skip
    specials = {"unk_token": "<unk>", "pad_token": "<blank>", "bos_token": "<s>", "eos_token": "</s>"}
    symbols = _list_symbols(translator, specials.values())
    vocabulary = {"src": symbols, "tgt": symbols[: translator.vocabulary.target_size], "specials": specials}
    directory.mkdir()
    save_file(weights, directory / "model.00.safetensors")
    (directory / "config.json").write_text(json.dumps({"model": model, "training": {}, "data": {}, "src_vocab": ""}))
    (directory / "vocab.json").write_text(json.dumps(vocabulary | {"decoder_start_token": "<s>"}))


def _write_joey_model(translator: Translator, joey: Peer) -> str:
    """Write the checkpoint and the vocabularies, and return the name of the settings file."""
    config = translator.config.model_config
    names = ("src_embed.lut", "trg_embed.lut", "decoder.output_layer")
    layers = {
        "encoder": _map_joey_layer("layer_norm", "src_src_att"),
        "decoder": _map_joey_layer("x_layer_norm", "trg_trg_att"),
    }
    weights = _convert_weights(translator, names, "layers", layers)
    weights |= {name.removesuffix("weight") + "bias": torch.zeros(config.width) for name in weights if "_att." in name}
    angles = torch.arange(5000)[:, None] * 10000 ** (torch.arange(0, config.width, 2) / -config.width)
    weights["encoder.pe.pe"] = weights["decoder.pe.pe"] = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[None]
    torch.save({"model_state": weights}, joey.work_directory / "best.ckpt")
    symbols = [[symbol] for symbol in _list_symbols(translator, ("<unk>", "<pad>", "<s>", "</s>"))]
    joey.write_token_file("src_vocab.txt", symbols)
    joey.write_token_file("trg_vocab.txt", symbols[: translator.vocabulary.target_size])
    side = {
        "type": "transformer", "num_heads": config.heads, "hidden_size": config.width, "ff_size": config.feed_forward,
        "layer_norm": "pre", "embeddings": {"embedding_dim": config.width, "scale": True},
    }  # fmt: skip
    return joey.write_settings(
        {
            "name": "same", "joeynmt_version": "2.3.0", "model_dir": ".", "use_cuda": False,
            "training": {"batch_size": 32},
            "data": {"test": "test", "src": {"lang": "en", "level": "word"}, "trg": {"lang": "vi", "level": "word"}},
            "testing": {"beam_size": BEAM_SIZE, "beam_alpha": 1.0, "batch_size": 32, "max_output_length": 100},
            "model": {
                "encoder": side | {"num_layers": config.encoder_layers},
                "decoder": side | {"num_layers": config.decoder_layers},
            },
        }
    )  # fmt: skip


def _map_joey_layer(norm: str, attention: str) -> dict[str, list[str]]:
    return {
        "self_norm": [norm],
        "self_input": [f"{attention}.{part}_layer" for part in "qkv"],
        "self_output": [f"{attention}.output_layer"],
        "source_norm": ["dec_layer_norm"],
        "source_query": ["src_trg_att.q_layer"],
        "source_projection": ["src_trg_att.k_layer", "src_trg_att.v_layer"],
        "source_output": ["src_trg_att.output_layer"],
        "feed_norm": ["feed_forward.layer_norm"],
        "expand": ["feed_forward.pwff_layer.0"],
        "contract": ["feed_forward.pwff_layer.3"],
    }


def _convert_weights(
    translator: Translator, embedding_names: Sequence[str], stack: str, layers: dict[str, dict[str, list[str]]]
) -> Weights:
    """Rename the weights for a peer. `embedding_names` are its source and target embeddings and its output layer.

    The peers have no `position_scale`. Dividing every other input of the residual stream by it is equivalent, since
    the stream is read only through layer normalization.
    """
    weights, scale = translator.model.state_dict(), translator.config.model_config.position_scale
    embedding = weights.pop("embedding.weight").clone()
    embedding[[PAD_ID, UNK_ID]] = embedding[[UNK_ID, PAD_ID]]  # the peers' order
    target_embedding = embedding[: translator.vocabulary.target_size]
    converted_weights = {
        f"{name}.weight": table
        for name, table in zip(
            embedding_names, (embedding / scale, target_embedding / scale, target_embedding), strict=True
        )
    }
    for name, value in weights.items():
        match name.split("."):
            case [norm, parameter_name]:
                converted_weights[f"{norm.removesuffix('_norm')}.layer_norm.{parameter_name}"] = value
                continue
            case [_, index, parameter_name]:
                side, module = "decoder", "source_projection"
            case [side, index, module, parameter_name] if module in ("self_output", "source_output", "contract"):
                value = value / scale
            case [side, index, module, parameter_name]:
                pass
        peer_modules = layers[side][module]
        for part, chunk in zip(peer_modules, value.chunk(len(peer_modules)), strict=True):
            converted_weights[f"{side}.{stack}.{index}.{part}.{parameter_name}"] = chunk.clone()
    return converted_weights


def _list_symbols(translator: Translator, specials: Iterable[str]) -> list[str]:
    return [*specials, *map(str, range(len(SPECIAL_TOKENS), len(translator.vocabulary)))]
