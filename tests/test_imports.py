"""The order of the layers, and the libraries that the fast entry points must not load."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import corpuskit

ROOT = Path(__file__).parents[1]
PACKAGES = ("corpuskit", "nmt_baselines", "spiders")
# From low to high. "" is the modules at the root of corpuskit, and "__init__" is the public API.
LAYERS = (
    "", "text", "language", "subtitles", "documents", "corpus", "inputs", "alignment", "filters", "testsets",
    "pipeline", "review", "hub", "benchmark", "__init__", "cli",
)  # fmt: skip


def is_within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def list_imported_names(node, package):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = package[: len(package) - node.level + 1] if node.level else ()
        return [".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names]
    return []


def get_layer_index(module):
    """A package that is missing from LAYERS raises ValueError."""
    name = [*module.split("."), "__init__"][1]
    if (ROOT / "corpuskit" / name).is_dir():
        return LAYERS.index(name)
    is_root_module = name != "__init__" and (ROOT / "corpuskit" / f"{name}.py").exists()
    return LAYERS.index("" if is_root_module else "__init__")


@pytest.fixture(scope="module")
def all_imports():
    """Each (module, imported name) of the three packages, also inside functions."""
    found = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = list_imported_names(node, parts[:-1])
            found.update((".".join(parts), name) for name in names)
    return found


@pytest.fixture(scope="module")
def imports(all_imports):
    return {(module, name) for module, name in all_imports if is_within(name, *PACKAGES)}


def test_every_imported_library_is_installed_without_the_dev_extra(all_imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [requirements for name, requirements in project["optional-dependencies"].items() if name != "dev"]
    declared = {canonicalize_name(Requirement(line).name) for line in chain(project["dependencies"], *extras)}
    transitive = {"llvmlite", "transformers", "twisted", "w3lib"}  # of numba, sentence-transformers and Scrapy
    libraries = {name.partition(".")[0] for _, name in all_imports} - {*PACKAGES, *sys.stdlib_module_names}
    distributions = packages_distributions()
    assert not {canonicalize_name(distributions[name][0]) for name in libraries} - declared - transitive


def test_no_layer_imports_a_higher_one(imports):
    internal = [edge for edge in imports if all(is_within(name, "corpuskit") for name in edge)]
    assert internal
    assert not [(module, name) for module, name in internal if get_layer_index(name) > get_layer_index(module)]


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("spiders", ["corpuskit.cli", "corpuskit.__init__"]), ("nmt_baselines", ["corpuskit.benchmark"])],
)
def test_importers_of_the_other_packages(imports, package, allowed):
    importers = {module for module, name in imports if is_within(name, package) and not is_within(module, package)}
    assert importers
    assert not {module for module in importers if not is_within(module, *allowed)}


def test_spiders_use_only_the_low_layers_and_the_manifest(imports):
    used = {name for module, name in imports if is_within(module, "spiders") and is_within(name, "corpuskit")}
    too_high = {name for name in used if get_layer_index(name) > LAYERS.index("subtitles")}
    assert used
    assert not {name for name in too_high if not is_within(name, "corpuskit.inputs.manifest")}


def test_the_trainers_import_no_other_package(imports):
    assert {name.split(".")[0] for module, name in imports if is_within(module, "nmt_baselines")} == {"nmt_baselines"}


def test_every_public_name_resolves():
    assert all(getattr(corpuskit, name) is not None for name in corpuskit.__all__)


@pytest.mark.parametrize(
    ("statement", "forbidden"),
    [
        ("import corpuskit.cli", {"torch", "scrapy", "polars", "numba", "numpy", "datasets", "distributed"}),
        (
            "from corpuskit import clean",
            {"torch", "scrapy", "datasets", "distributed", "sentence_transformers", "huggingface_hub", "tokenizers"},
        ),
    ],
)
def test_heavy_libraries_load_only_when_used(statement, forbidden):
    program = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not forbidden.intersection(loaded)
