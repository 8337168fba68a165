"""Time `corpuskit clean` on the same text in each input format, against Moses files and against SRT.

Usage: python benchmarks/formats.py DATA WORK [--pairs 1000000] [--films 100] [--only FORMAT...]
"""

import bz2
import gzip
import json
import lzma
import shutil
import zipfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import inputs
import polars as pl
import timing
import xlsxwriter
from inputs import SIDES, Cue, format_timestamp
from timing import format_pair_counts, print_measurement

from corpuskit.corpus.chat import DEFAULT_PROMPT

Writer = Callable[[Path, Path], None]  # (directory of Moses files, output directory)

TALK_LINES = 120
LOCALIZATION_FORMATS, MAX_LOCALIZATION_PAIRS = ("po", "xliff"), 300_000  # such a file can have 128 MB
FRAME_RATE = 23.976


def read_moses(moses: Path) -> pl.DataFrame:
    return pl.DataFrame({side: (moses / f"text.{side}").read_text(encoding="utf-8").split("\n")[:-1] for side in SIDES})


def write_compressed(suffix: str, opener: Callable[..., Any], moses: Path, directory: Path) -> None:
    for path in moses.iterdir():
        with path.open("rb") as plain, opener(directory / f"{path.name}.{suffix}", "wb") as compressed:
            shutil.copyfileobj(plain, compressed)


def write_zip(plain: Path, directory: Path) -> None:
    with zipfile.ZipFile(directory / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(plain.iterdir()):
            archive.write(path, path.name)


def write_tokenized(moses: Path, directory: Path) -> None:
    spaced = pl.all().str.replace_all(r"""([,.?!;:]+)( |$)""", " $1$2").str.replace_all(r'["()]', " $0 ")
    escaped = spaced.str.replace_many({"&": "&amp;", "'": " &apos;", '"': "&quot;"}).str.replace_all(" +", " ")
    for lines in read_moses(moses).select(escaped.str.strip_chars()):
        (directory / f"text.{lines.name}").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_wit3(moses: Path, directory: Path) -> None:
    for lines in read_moses(moses):
        with (directory / f"train.tags.en-vi.{lines.name}").open("w", encoding="utf-8") as file:
            for talk, start in enumerate(range(0, len(lines), TALK_LINES), 1):
                file.write(f"<url>https://example.org/talks/{talk}</url>\n<talkid>{talk}</talkid>\n")
                file.writelines(f"{line}\n" for line in lines.slice(start, TALK_LINES))


def write_tmx(moses: Path, directory: Path) -> None:
    with (directory / "text.tmx").open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><header srclang="en"/><body>\n')
        for pair in read_moses(moses).iter_rows(named=True):
            sides = (f'<tuv xml:lang="{side}"><seg>{escape_xml(text)}</seg></tuv>' for side, text in pair.items())
            file.write(f"<tu>{''.join(sides)}</tu>\n")
        file.write("</body></tmx>\n")


def write_po(moses: Path, directory: Path) -> None:
    with (directory / "text.po").open("w", encoding="utf-8") as file:
        file.write('msgid ""\nmsgstr "Language: vi\\n"\n\n')
        for pair in read_moses(moses).iter_rows():
            source, target = (json.dumps(text, ensure_ascii=False) for text in pair)
            file.write(f"msgid {source}\nmsgstr {target}\n\n")


def write_xliff(moses: Path, directory: Path) -> None:
    with (directory / "text.xlf").open("w", encoding="utf-8") as file:
        file.write('<xliff version="1.2"><file source-language="en" target-language="vi"><body>\n')
        for number, pair in enumerate(read_moses(moses).iter_rows()):
            source, target = map(escape_xml, pair)
            file.write(f'<trans-unit id="{number}"><source>{source}</source><target>{target}</target></trans-unit>\n')
        file.write("</body></file></xliff>\n")


def write_chat(moses: Path, directory: Path) -> None:
    with (directory / "text.jsonl").open("w", encoding="utf-8") as file:
        for source, target in read_moses(moses).iter_rows():
            request = DEFAULT_PROMPT.format(source_language="English", target_language="Vietnamese", text=source)
            messages = [{"role": "user", "content": request}, {"role": "assistant", "content": target}]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False) + "\n")


def write_xlsx(moses: Path, directory: Path) -> None:
    with xlsxwriter.Workbook(directory / "text.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row, pair in enumerate([SIDES, *read_moses(moses).iter_rows()]):
            for column, text in enumerate(pair):
                sheet.write_string(row, column, text)


TEXT_FORMATS: dict[str, Writer] = {
    "gz": partial(write_compressed, "gz", partial(gzip.open, compresslevel=6)),
    "bz2": partial(write_compressed, "bz2", bz2.open),
    "xz": partial(write_compressed, "xz", partial(lzma.open, preset=1)),
    "zip": write_zip,
    "tokenized": write_tokenized,
    "wit3": write_wit3,
    "tsv": lambda moses, directory: read_moses(moses).write_csv(
        directory / "text.tsv", separator="\t", quote_style="never"
    ),
    "csv": lambda moses, directory: read_moses(moses).write_csv(directory / "text.csv"),
    "jsonl": lambda moses, directory: (
        read_moses(moses).select(translation=pl.struct(SIDES)).write_ndjson(directory / "t.jsonl")
    ),
    "parquet": lambda moses, directory: read_moses(moses).write_parquet(directory / "text.parquet"),
    "tmx": write_tmx,
    "json": lambda moses, directory: read_moses(moses).write_json(directory / "text.json"),
    "chat": write_chat,
    "xlsx": write_xlsx,
    "po": write_po,
    "xliff": write_xliff,
}


def escape_xml(text: str) -> str:
    """Escape `text`, and remove the control characters that XML 1.0 forbids."""
    return "<br/>".join(escape("".join(filter(str.isprintable, row))) for row in text.split("\n"))


def format_vtt(cues: list[Cue], side: str) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{format_timestamp(start)} --> {format_timestamp(end)}\n{escape(text)}\n\n" for start, end, text in cues
    )


def format_sbv(cues: list[Cue], side: str) -> str:
    return "".join(
        f"{format_timestamp(start)[1:]},{format_timestamp(end)[1:]}\n{text}\n\n" for start, end, text in cues
    )


def format_ass(cues: list[Cue], side: str) -> str:
    events = (
        f"Dialogue: 0,{format_timestamp(start)[1:-1]},{format_timestamp(end)[1:-1]},Default,,0,0,0,,"
        + text.replace("\n", r"\N")
        + "\n"
        for start, end, text in cues
    )
    return (
        "[Script Info]\nScriptType: v4.00+\n\n"
        "[V4+ Styles]\nFormat: Name, Fontname, Fontsize\nStyle: Default,Arial,20\n\n"
        "[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n" + "".join(events)
    )


def format_ttml(cues: list[Cue], side: str) -> str:
    body = "".join(
        f'<p begin="{format_timestamp(start)}" end="{format_timestamp(end)}">{escape_xml(text)}</p>\n'
        for start, end, text in cues
    )
    return f'<tt xmlns="http://www.w3.org/ns/ttml" xml:lang="{side}"><body><div>\n{body}</div></body></tt>\n'


def format_sami(cues: list[Cue], side: str) -> str:
    body = "".join(
        f"<SYNC Start={time * 1000:.0f}><P Class={side.upper()}CC>{content}\n"
        for start, end, text in cues
        for time, content in ((start, escape_xml(text)), (end, "&nbsp;"))
    )
    return f"<SAMI><BODY>\n{body}</BODY></SAMI>\n"


def format_microdvd(cues: list[Cue], side: str) -> str:
    return "".join(
        f"{{{start * FRAME_RATE:.0f}}}{{{end * FRAME_RATE:.0f}}}" + text.replace("\n", "|") + "\n"
        for start, end, text in cues
    )


# (suffix, serializer, encoding)
SUBTITLE_FORMATS: dict[str, tuple[str, Callable[[list[Cue], str], str], str]] = {
    "utf-16": ("srt", lambda cues, side: inputs.format_srt(cues).replace("\n", "\r\n"), "utf-16"),
    "vtt": ("vtt", format_vtt, "utf-8"),
    "sbv": ("sbv", format_sbv, "utf-8"),
    "ass": ("ass", format_ass, "utf-8"),
    "ttml": ("ttml", format_ttml, "utf-8"),
    "sami": ("smi", format_sami, "utf-8"),
    "microdvd": ("sub", format_microdvd, "utf-8"),
}


def write_subtitles(data: Path, count: int, name: str, directory: Path) -> None:
    suffix, render, encoding = SUBTITLE_FORMATS[name]
    for number, tracks in enumerate(inputs.generate_film_tracks(data, [inputs.LINES_PER_FILM] * count)):
        for side, cues in zip(SIDES, tracks, strict=True):
            (directory / f"film{number:04}.{side}.{suffix}").write_bytes(render(cues, side).encode(encoding))


def compare_formats(base_name: str, base: Path, writers: dict[str, Callable[[Path], None]], options: Namespace) -> None:
    names = [name for name in writers if name in options.only]
    if not names:
        return
    corpus = options.work / "output" / "formats"
    baseline = timing.measure_clean([base], corpus, options.rounds)
    print_measurement(base_name, baseline, format_pair_counts(corpus))
    for name in names:
        measurement = timing.measure_clean(
            [inputs.build_once(base.with_name(f"{base.name}-{name}"), writers[name])], corpus, options.rounds
        )
        print_measurement(
            name, measurement, timing.format_time_ratio(measurement, baseline, base_name), format_pair_counts(corpus)
        )


def main() -> None:
    names = [*TEXT_FORMATS, *SUBTITLE_FORMATS, "zipped-srt"]
    parser = timing.make_parser(__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000, metavar="N")
    parser.add_argument("--films", type=int, default=100, metavar="N")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = timing.parse_options(parser)
    data, work = options.data, options.work
    timing.warm_up(options)

    moses, srt = inputs.build_bitext(data, work, options.pairs), inputs.build_films(data, work, options.films)
    excluded = LOCALIZATION_FORMATS if options.pairs > MAX_LOCALIZATION_PAIRS else ()
    writers = {name: partial(write, moses) for name, write in TEXT_FORMATS.items() if name not in excluded}
    compare_formats("Moses", moses, writers, options)
    writers = {name: partial(write_subtitles, data, options.films, name) for name in SUBTITLE_FORMATS}
    compare_formats("SRT", srt, {**writers, "zipped-srt": partial(write_zip, srt)}, options)


if __name__ == "__main__":
    main()
