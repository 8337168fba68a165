"""Write docs/cli-reference.md and docs/python-reference.md from the help texts, signatures and docstrings.

Usage: python scripts/generate_reference.py, or make reference
"""

import ast
import inspect
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from typer.main import get_command

import corpuskit
from corpuskit.cli import app
from corpuskit.cli.help import list_parameter_sections

ROOT = Path(__file__).parents[1]
_NOTICE = "<!-- Generated from the source by `make reference`. Do not edit. -->"
_SECTION_HEADINGS = {"Args:": "Parameter", "Attributes:": "Attribute", "Raises:": "Raises"}
_SECTION_ENTRY = re.compile(r"^    (\S[^:\n]*): (.*(?:\n     .*)*)", re.MULTILINE)
_CODE_SPAN_OR_MARKUP = re.compile(r"(`[^`]*`)|([<*])")

type Definition = ast.FunctionDef | ast.ClassDef | ast.Assign | ast.TypeAlias


def render_pages() -> dict[Path, str]:
    blocks_by_name = {"cli-reference.md": render_cli_blocks(), "python-reference.md": render_python_blocks()}
    return {
        ROOT / "docs" / name: _format_code_blocks("\n\n".join(blocks) + "\n") for name, blocks in blocks_by_name.items()
    }


def render_cli_blocks() -> Iterator[str]:
    group: Any = get_command(app)
    yield from ("# Command reference", _NOTICE)
    yield from _render_help(group.help)
    summaries = ((f"[{name}](#{name})", command.help.partition("\n\n")[0]) for name, command in group.commands.items())
    yield _render_table("Command", summaries)
    yield "`corpuskit --version` prints the version, and `corpuskit COMMAND --help` prints a section of this page."
    for name, command in group.commands.items():
        usage = " ".join(["corpuskit", name, *command.collect_usage_pieces(typer.Context(command))])
        yield from (f"## {name}", f"```\n{usage}\n```")
        yield from _render_help(command.help)
        for title, rows in list_parameter_sections(command.params).items():
            yield _render_table(title, ((f"`{signature}`", description) for signature, description in rows))


def render_python_blocks() -> Iterator[str]:
    yield from ("# Python reference", _NOTICE)
    yield "Import these names from `corpuskit`. A code block also shows the helper types that its annotations name."
    package = ast.parse(Path(corpuskit.__file__).read_bytes())
    modules = {
        alias.name: node.module for node in package.body if isinstance(node, ast.ImportFrom) for alias in node.names
    }
    names = sorted(corpuskit.__all__, key=lambda name: (name[0].isupper(), name))
    yield ", ".join(f"[{name}](#{name.lower()})" for name in names)
    rendered_names = set(names)
    for name in names:
        source = (ROOT / f"{str(modules[name]).replace('.', '/')}.py").read_text(encoding="utf-8")
        definitions = _index_definitions(source)
        definition = definitions[name]
        stubs = [
            "\n".join(_extract_stub(node, source.splitlines()))
            for node in _list_with_helper_types(definition, definitions, rendered_names)
        ]
        yield from (f"## {name}", "```python\n" + "\n\n".join(stubs) + "\n```")
        if isinstance(definition, ast.FunctionDef | ast.ClassDef):
            yield from _render_docstring(ast.get_docstring(definition) or "")


def _format_code_blocks(page: str) -> str:
    """Format the Python blocks of the Markdown text `page`, which `make lint` checks."""
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "page.md"]
    return subprocess.run(command, input=page, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT, check=True).stdout


def _render_help(text: str) -> Iterator[str]:
    for paragraph in inspect.cleandoc(text).replace("\b\n", "").split("\n\n"):
        if paragraph.startswith("Example:"):
            yield f"```sh\n{paragraph.removeprefix('Example:').strip()}\n```"
        else:
            yield _escape_markdown(paragraph)


def _render_docstring(docstring: str) -> Iterator[str]:
    """Convert Google-style sections to tables, and doctests to code blocks."""
    for paragraph in filter(None, docstring.split("\n\n")):
        first_line = paragraph.partition("\n")[0]
        if first_line in _SECTION_HEADINGS:
            entries = _SECTION_ENTRY.findall(paragraph)
            yield _render_table(_SECTION_HEADINGS[first_line], ((f"`{name}`", text) for name, text in entries))
        elif paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        else:
            yield _escape_markdown(re.sub(r"\n +", " ", paragraph))


def _render_table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    cells = ([_escape_markdown(" ".join(cell.split())).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join([f"| {heading} | Description |", "|---|---|", *(f"| {' | '.join(row)} |" for row in cells)])


def _escape_markdown(text: str) -> str:
    return _CODE_SPAN_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", text)


def _index_definitions(source: str) -> dict[str, Definition]:
    """Return the top-level functions, classes and type aliases of a module, by name."""
    definitions: dict[str, Definition] = {}
    for node in ast.parse(source).body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.TypeAlias(name=ast.Name(id=name)):
                definitions[name] = node
            case ast.Assign(targets=[ast.Name(id=name)]):
                definitions[name] = node
    return definitions


def _list_with_helper_types(
    definition: Definition, definitions: dict[str, Definition], rendered_names: set[str]
) -> Iterator[Definition]:
    """Yield `definition`, and the types in `definitions` that it refers to and that are not in `rendered_names`."""
    yield definition
    if isinstance(definition, ast.ClassDef):
        annotations = [node.annotation for node in definition.body if isinstance(node, ast.AnnAssign)]
    elif isinstance(definition, ast.FunctionDef):
        annotations = [argument.annotation for argument in ast.walk(definition.args) if isinstance(argument, ast.arg)]
    else:
        annotations = []
    for node in (node for annotation in filter(None, annotations) for node in ast.walk(annotation)):
        if isinstance(node, ast.Name) and node.id in definitions.keys() - rendered_names:
            rendered_names.add(node.id)
            yield from _list_with_helper_types(definitions[node.id], definitions, rendered_names)


def _extract_stub(node: ast.stmt, lines: list[str]) -> Iterator[str]:
    """Yield the source lines of `node` with their comments, but without function bodies and private members."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield from lines[node.lineno - 1 : node.end_lineno]
        return
    header = "\n".join(lines[node.lineno - 1 : node.body[0].lineno - 1])
    header = re.sub(r"(?:\n\s*(?:[#@].*)?)+\Z", "", header)  # the comments or decorators of the first statement
    if isinstance(node, ast.FunctionDef):
        if any(ast.unparse(decorator).endswith("property") for decorator in node.decorator_list):
            yield " " * node.col_offset + "@property"
        summary = (ast.get_docstring(node) or "").partition("\n")[0] if node.col_offset else ""
        yield f'{header}\n{" " * (node.col_offset + 4)}"""{summary}"""' if summary else f"{header} ..."
        return
    members = [member for member in node.body if _is_public_member(member)]
    yield header if members else f"{header} ..."
    for member in members:
        yield from _extract_stub(member, lines)


def _is_public_member(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return name == "__init__" or not name.startswith("_")
    return False


def main() -> None:
    for path, text in render_pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
