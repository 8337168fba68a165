"""Markdown: CommonMark with tables, and without the directives of static site generators."""

import re

lazy from markdown_it import MarkdownIt

from corpuskit.documents.formats.base import DocumentFormat
from corpuskit.documents.formats.html import extract_paragraph_lines
from corpuskit.documents.formats.plain_text import decode_lines
from corpuskit.documents.unwrapping import join_lines
from corpuskit.file_format import FileFormat, detect_no_signature

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+) *\n(?=[\w\"-]+ *[:=]|#).*?\n(?:\1|\.\.\.) *(?:\n|\Z)", re.DOTALL)
_DIRECTIVE = re.compile(
    r"^(?::::.*|import .{1,200} from ['\"].*)$"  # containers, and MDX imports
    r"|\{%[^{}\n]*+\}|\{\{[<%][^{}\n]*+\}\}"  # Liquid tags and Hugo shortcodes
    r"|\{ ?[#:][^{}\n]*+\}$"  # attributes of a heading
    r"|\[\^[^\[\]\s]++\](?:: )?"  # footnote labels
    r"|(?<=> )\[![A-Z]++\]|(?<=[-*] )\[[ xX]\] ",  # GitHub's alerts and task lists
    re.MULTILINE,
)


def read_markdown(data: bytes) -> list[str]:
    # CommonMark replaces NUL with U+FFFD, and does not accept a no-break space after a heading or list marker.
    text = "\n".join(decode_lines(data)).replace("\0", "").replace("\xa0", " ")
    text = _DIRECTIVE.sub("", _FRONT_MATTER.sub("", text))
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    # URLs are not rendered: each use of a reference would repeat its URL, so the markup could be quadratic in size.
    parser.add_render_rule("link_open", lambda *_: '<a href="">')
    parser.add_render_rule("image", lambda *_: "<img>")
    return join_lines(extract_paragraph_lines(parser.render(text)))


MARKDOWN: DocumentFormat = FileFormat("Markdown", (".md", ".markdown", ".mdx"), detect_no_signature, read_markdown)
