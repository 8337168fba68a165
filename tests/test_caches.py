"""Cached results must not outlive the code that produced them."""

import subprocess
import sys

import pytest

from corpuskit.source_hash import hash_package_source

KERNEL = """
import constants
from corpuskit.jit import jit_compile
from helper import OFFSET, double_value

@jit_compile()
def compute_value(value):
    return double_value(value) + OFFSET + constants.BIAS
"""
HELPER = """
from corpuskit.jit import jit_compile

OFFSET = {offset}

@jit_compile()
def double_value(value):
    return {factor} * value
"""


def test_kernel_cache_is_reused_until_an_imported_dependency_changes(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run_kernel(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        program = "from kernel import compute_value as f; print(f(1), len(f.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", program]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()

    assert run_kernel(helper=HELPER.format(offset=10, factor=2), constants="BIAS = 100") == ["112", "0"]
    assert run_kernel() == ["112", "1"]
    assert run_kernel(helper=HELPER.format(offset=10, factor=3)) == ["113", "0"]
    assert run_kernel(constants="BIAS = 200") == ["213", "0"]


@pytest.mark.parametrize(
    ("name", "changes_hash"),
    [("top.py", True), ("a/b/c/nested.py", True), ("a/weights.json", True), ("a/__pycache__/kernel.nbi", False)],
)
def test_source_hash_covers_every_depth(tmp_path, name, changes_hash):
    hashes = set()
    for content in ("old", "new"):
        path = tmp_path / content / name
        path.parent.mkdir(parents=True)
        path.write_text(content)
        hashes.add(hash_package_source(tmp_path / content))
    assert (len(hashes) == 2) == changes_hash
