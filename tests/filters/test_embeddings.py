"""`--embeddings` and `--semantic`: checking the meaning of inputs that are too small for a lexicon."""

import hashlib
import re
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.builders import EXAMPLES_DIRECTORY, CorpusOutput, write_moses
from support.grammar import generate_sentence_pairs
from support.loopback import LoopbackServer, Response
from support.tiny_embeddings import train_tiny_embeddings, write_tiny_embeddings
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from corpuskit.language.embeddings import DEFAULT_STATIC_MODEL, MAX_EMBEDDED_TOKENS, resolve_model

PAIRS = generate_sentence_pairs(80, "semantic")
GOOD = PAIRS[:60]
SORTED_DONORS = sorted(PAIRS[60:], key=lambda pair: len(pair[0]))
MISALIGNED = [(first[0], second[1]) for first, second in zip(SORTED_DONORS[::2], SORTED_DONORS[1::2], strict=True)]


def assert_meaning_was_checked(corpus):
    assert len(set(corpus.pairs) & set(MISALIGNED)) <= 1
    assert len(set(GOOD) - set(corpus.pairs)) <= 3
    assert "not checked" not in corpus.notes


@pytest.fixture(scope="module")
def static_model(tmp_path_factory):
    return write_tiny_embeddings(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory, static_model):
    """A one-layer BERT whose layer passes the tiny table through, so that it has token vectors."""
    library = pytest.importorskip("sentence_transformers")
    import torch
    from tokenizers.processors import TemplateProcessing
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    tokenizer, table = train_tiny_embeddings()
    tokenizer.post_processor = TemplateProcessing(single="[UNK] $A [UNK]", special_tokens=[("[UNK]", 0)])
    sizes = {"hidden_size": table.shape[1], "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = BertModel(BertConfig(vocab_size=len(table), initializer_range=1e-6, layer_norm_eps=1e-3, **sizes))
    model.embeddings.word_embeddings.weight.data = torch.from_numpy(table)
    directory = tmp_path_factory.mktemp("encoder")
    model.save_pretrained(directory)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[UNK]").save_pretrained(directory)
    library.SentenceTransformer(str(directory), device="cpu").save(str(directory), create_model_card=False)
    return directory


@pytest.fixture
def small_input(tmp_path):
    return write_moses(tmp_path / "in", GOOD + MISALIGNED)


def test_static_embeddings_check_a_small_input(clean, small_input, static_model):
    corpus = clean(small_input, "--embeddings", static_model)
    assert_meaning_was_checked(corpus)
    assert corpus.stats["embeddings"] == {"model": "tiny", "encoder": None}
    assert corpus.stats["noise_estimates"][0]["noise_rate"] == pytest.approx(10 / 70, abs=0.07)


def test_the_default_model_is_downloaded_once_and_only_for_small_untimed_input(corpuskit, small_input, static_model):
    with LoopbackServer() as hub:
        for path in static_model.iterdir():
            content = path.read_bytes()
            headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": "a" * 40}
            for revision in ("main", "a" * 40):
                hub.pages[f"/{DEFAULT_STATIC_MODEL}/resolve/{revision}/{path.name}"] = Response(content, 200, headers)
        output, cache = small_input.with_name("corpus"), small_input.with_name("cache")
        environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(cache)}
        environment |= {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DISABLE_TELEMETRY": "1"}

        def run_clean(path, output):
            hub.log.clear()
            return corpuskit("clean", path, "--langs", "en-vi", "-o", output, env=environment).stderr

        run_clean(EXAMPLES_DIRECTORY, output.with_name("subtitles"))
        assert not hub.log
        assert f"downloading the embedding model {DEFAULT_STATIC_MODEL} once (" in run_clean(small_input, output)
        assert_meaning_was_checked(CorpusOutput(output))
        assert CorpusOutput(output).stats["embeddings"]["model"] == DEFAULT_STATIC_MODEL
        assert "downloading" not in run_clean(small_input, output)
        assert not hub.log


@pytest.mark.parametrize("options", [[], ["--embeddings", "none"]], ids=["offline", "turned off"])
def test_without_embeddings_a_note_says_that_meaning_was_not_checked(clean, small_input, options):
    corpus = clean(small_input, *options)
    assert corpus.pairs == GOOD + MISALIGNED
    assert "Meaning was not checked" in corpus.stderr
    assert ("cannot download" in corpus.stderr) == (not options)
    assert corpus.stats["embeddings"] == {"model": None, "encoder": None}


def test_embeddings_that_lack_the_language_drop_nothing(clean, tmp_path, static_model):
    unknown_language = [(english, re.sub(r"\b[^\WA-Z]\w*", r"z\g<0>", vietnamese)) for english, vietnamese in PAIRS]
    write_moses(tmp_path, unknown_language, langs=("en", "yo"))
    corpus = clean(tmp_path, "--embeddings", static_model, "--off", "wrong_language,partial", langs="en-yo")
    assert len(corpus.pairs) >= len(PAIRS) - 1


def test_the_real_default_model_checks_a_small_input(corpuskit, small_input, user_environment, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE"):
        monkeypatch.delenv(name)
    output = small_input.with_name("corpus")
    if (
        "cannot download"
        in corpuskit("clean", small_input, "--langs", "en-vi", "-o", output, env=user_environment).stderr
    ):
        pytest.skip("the Hub refused the model")
    assert_meaning_was_checked(CorpusOutput(output))


def test_an_encoder_checks_a_small_input(clean, small_input, encoder):
    corpus = clean(small_input, "--semantic", encoder)
    assert_meaning_was_checked(corpus)
    assert corpus.stats["embeddings"] == {"model": None, "encoder": encoder.name}


@pytest.mark.parametrize("option", ["--embeddings", "--semantic"])
def test_a_directory_without_a_model_is_an_error(clean, small_input, tmp_path, option):
    if option == "--semantic":
        pytest.importorskip("sentence_transformers")
    (tmp_path / "no model").mkdir()
    assert "no model" in clean(small_input, option, tmp_path / "no model", fails=True)


def test_a_named_model_that_cannot_be_downloaded_is_an_error(clean, small_input):
    assert "cannot download the embedding model user/model" in clean(
        small_input, "--embeddings", "user/model", fails=True
    )


def test_a_missing_extra_says_how_to_install_it(clean, small_input, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "pip install '.[semantic]'" in clean(small_input, "--semantic", tmp_path, fails=True)


@pytest.mark.parametrize("pre_tokenizer", [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(False)])
def test_a_sentence_vector_sums_the_tokens_of_the_whole_sentence(tmp_path, pre_tokenizer):
    sentences = [*(source for source, _ in PAIRS), "", " two  spaces ", "long " * 1000]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(sentences, trainers.BpeTrainer(show_progress=False))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = np.arange(tokenizer.get_vocab_size(), dtype=np.float32)[:, None]
    save_file({"embeddings": table}, tmp_path / "model.safetensors")
    embedded = resolve_model(str(tmp_path), is_static=True).embed_sentences(sentences)
    expected = [sum(tokenizer.encode(sentence).ids[:MAX_EMBEDDED_TOKENS]) for sentence in sentences]
    assert embedded.sentence_vectors[:, 0].tolist() == expected
