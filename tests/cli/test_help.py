"""Help, version and log output of the command line."""

import logging
import re
from importlib.metadata import version
from typing import Literal

import pytest
import typer
from typer.main import get_command
from typer.testing import CliRunner

from corpuskit.cli import app
from corpuskit.cli.help import HelpCommand
from corpuskit.cli.terminal import print_log_messages

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_has_an_example_and_no_python_types(command, name):
    text = command(*name.split(), "-h").stdout
    assert "Example:" in text
    assert not re.search(r"<(bool|str|int|float|path|list)|default: \(", text)
    assert "{" not in text.partition("\n")[0]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_every_option(command, name):
    words = re.findall(r"[\w-]+", command(name, "--help").stdout)
    flags = {flag for option in COMMANDS[name].params if not option.hidden for flag in option.opts if flag[0] == "-"}
    assert flags <= set(words)


def test_help_shows_metavars_and_defaults(command):
    text = " ".join(command("clean", "--help").stdout.split())
    for expected in ("[OPTIONS] INPUT...", "-o, --output PATH", "--lexicon PATH", "--test N", "[default: 0]"):
        assert expected in text


def test_metavars_are_inferred_from_annotations():
    def run_example(kind: Literal["a", "b"] = "a", ratio: float = 0.5, labels: list[str] | None = None):
        pass

    example = typer.Typer(rich_markup_mode=None)
    example.command(cls=HelpCommand)(run_example)
    text = " ".join(CliRunner().invoke(example, ["--help"]).stdout.split())
    assert "--kind a|b [default: a] --ratio X [default: 0.5] --labels NAME" in text


def test_version_is_printed(command):
    assert command("--version").stdout == f"corpuskit {version('corpuskit-mt')}\n"


@pytest.mark.parametrize("package", ["corpuskit", "spiders", "nmt_baselines"])
def test_log_messages_are_printed_once_and_loggers_are_restored(capsys, package):
    logger = logging.getLogger(package)
    initial_state = logger.level, logger.propagate, list(logger.handlers)
    with print_log_messages():
        logger.getChild("module").info("read %s", "a\x1b.srt")
        logger.debug("not printed")
    assert capsys.readouterr().err == "read a?.srt\n"
    assert (logger.level, logger.propagate, logger.handlers) == initial_state
