"""Text subtitle tracks inside Matroska and MP4 files, demultiplexed with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

lazy import av

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.extras import require_extra
from corpuskit.subtitles.formats.base import DEFAULT_DURATION_MS
from corpuskit.text.language_codes import find_language_code

VIDEO_SUFFIXES = (".mkv", ".mks", ".webm", ".mp4", ".m4v", ".mov")
MAX_TRACK_BYTES = 128 << 20  # of all text tracks of one video

_MATROSKA_SIGNATURE = b"\x1aE\xdf\xa3"
_SUBSTATION_CODECS = frozenset({"ass", "ssa"})
_TEXT_CODECS = _SUBSTATION_CODECS | {"subrip", "srt", "text", "webvtt", "mov_text"}
_EVENTS_HEADER = b"\n[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"


class VideoTrack(NamedTuple):
    stream_index: int
    language: str | None
    suffix: str  # of the format that `extract_track` returns
    is_forced: bool


def list_tracks(path: Path) -> list[VideoTrack]:
    """Return the text tracks of the video at `path`, from its header. Raise InvalidFileError if it has none."""
    with _open_video(path) as container:
        tracks = [
            VideoTrack(
                stream.index,
                find_language_code(stream.metadata.get("language", "")),
                ".ass" if stream.codec_context.name in _SUBSTATION_CODECS else ".srt",
                bool(stream.disposition & av.stream.Disposition.forced),
            )
            for stream in _list_text_streams(container)
        ]
        if tracks:
            return tracks
        if container.streams.subtitles:
            raise InvalidFileError("the video's subtitle tracks are images: convert them to SRT with OCR", "not_text")
        raise InvalidFileError("the video has no subtitle track", "not_text")


def extract_track(path: Path, content_hash: str, stream_index: int) -> bytes:
    """Return a track as an SRT or ASS file. `content_hash` identifies the version of the video at `path`."""
    if content := _extract_all_tracks(path, content_hash).get(stream_index):
        return content
    raise InvalidFileError("the subtitle track is empty", "empty")


@contextmanager
def _open_video(path: Path) -> Iterator[Any]:
    try:
        require_extra("video", "av")
    except CorpuskitError as error:
        raise InvalidFileError(f"cannot look for subtitle tracks: {error}", "missing_extra") from None
    try:
        with path.open("rb") as stream:
            # FFmpeg would also detect playlists, and open the files and URLs in them.
            demuxer = "matroska" if stream.read(len(_MATROSKA_SIGNATURE)) == _MATROSKA_SIGNATURE else "mp4"
            stream.seek(0)
            with av.open(stream, "r", format=demuxer) as container:
                yield container
    except (av.FFmpegError, OSError) as error:
        raise InvalidFileError(f"not readable as Matroska or MP4: {error.strerror}", "not_text") from error


def _list_text_streams(container: Any) -> list[Any]:
    streams = container.streams.subtitles
    return [stream for stream in streams if stream.codec_context and stream.codec_context.name in _TEXT_CODECS]


@lru_cache(maxsize=1)
def _extract_all_tracks(path: Path, _stamp: str) -> dict[int, bytes]:
    """Demultiplexing reads the whole video, so one pass serves all its tracks."""
    with _open_video(path) as container:
        streams = _list_text_streams(container)
        records: dict[int, list[bytes]] = {stream.index: [] for stream in streams}
        for stream in container.streams:
            if stream.index not in records:
                stream.discard = av.stream.Discard.all
        byte_count = 0
        for packet in container.demux(streams):
            if packet.size and packet.pts is not None:
                records[packet.stream.index].append(record := _format_packet(packet))
                if (byte_count := byte_count + len(record)) > MAX_TRACK_BYTES:
                    raise InvalidFileError(f"the subtitle tracks exceed {MAX_TRACK_BYTES >> 20} MB", "too_large")
        return {stream.index: _format_header(stream) + b"".join(records[stream.index]) for stream in streams}


def _format_header(stream: Any) -> bytes:
    if stream.codec_context.name not in _SUBSTATION_CODECS:
        return b""
    return (stream.codec_context.extradata or b"").rstrip(b"\0") + _EVENTS_HEADER


def _format_packet(packet: Any) -> bytes:
    """Return `packet` as an ASS event or an SRT cue. The text is not decoded."""
    start_ms = max(round(packet.pts * packet.time_base * 1000), 0)
    end_ms = start_ms + (round((packet.duration or 0) * packet.time_base * 1000) or DEFAULT_DURATION_MS)
    start, end = _format_timestamp(start_ms), _format_timestamp(end_ms)
    codec, payload = packet.stream.codec_context.name, bytes(packet)
    if codec in _SUBSTATION_CODECS:  # the fields are ReadOrder, Layer, Style and so on, without times
        layer, _, fields = payload.partition(b",")[2].partition(b",")
        return b"Dialogue: %b,%b,%b,%b\n" % (layer, start, end, fields.replace(b"\n", b"\\N"))
    if codec == "mov_text":  # a 16-bit length, the text, and style boxes
        payload = payload[2 : 2 + int.from_bytes(payload[:2])]
    return b"1\n%b --> %b\n%b\n\n" % (start, end, payload.strip()) if payload.strip() else b""


def _format_timestamp(time_ms: int) -> bytes:
    return b"%02d:%02d:%02d.%03d" % (time_ms // 3_600_000, time_ms // 60_000 % 60, time_ms // 1000 % 60, time_ms % 1000)
