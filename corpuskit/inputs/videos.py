"""The subtitle tracks of a video, as input files that are named like the members of an archive."""

from collections import Counter
from dataclasses import replace

import xxhash

from corpuskit.errors import InvalidFileError
from corpuskit.inputs.files import InputFile, convert_read_errors
from corpuskit.subtitles.video import list_tracks

_HASHED_BYTES = 1 << 20
_TYPICAL_TRACK_BYTES = 100_000  # the size is unknown before extraction, and only balances the tasks


def list_track_files(video: InputFile) -> list[InputFile]:
    """Return a file such as `Film.mkv/Film.en.srt` for each text track. Raise InvalidFileError if there is none."""
    if video.member or video.compression:
        raise InvalidFileError("a video inside an archive: extract it to read its subtitle tracks", "not_text")
    tracks = list_tracks(video.path)
    # Hashing whole videos on every run would take minutes.
    with convert_read_errors():
        version = f"{video.size}:{video.path.stat().st_mtime_ns}"
    content_hash = f"{version}:{xxhash.xxh3_128_hexdigest(video.read_head(_HASHED_BYTES))}"
    stem = video.name.rpartition(".")[0]
    name_counts: Counter[str] = Counter()
    files = []
    for track in tracks:
        name = ".".join(filter(None, [stem, "forced" if track.is_forced else None, track.language])) + track.suffix
        name_counts[name] += 1
        # The number of a repeated name is a directory, because in the file name it would be part of the title.
        directory = f"{video.document}/{name_counts[name]}" if name_counts[name] > 1 else video.document
        files.append(
            replace(
                video,
                document=f"{directory}/{name}",
                size=_TYPICAL_TRACK_BYTES,
                content_hash=content_hash,
                language=track.language,
                stream_index=track.stream_index,
            )
        )
    return files
