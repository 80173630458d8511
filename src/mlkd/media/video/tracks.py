"""Carrying a source's other tracks, chapters and tags over to the output."""

import io
import re
from collections.abc import Callable

import av
from av.container import OutputContainer
from av.stream import Stream

from mlkd.core.errors import DehazeError
from mlkd.media.video.opening import KEEP_TAG_BYTES
from mlkd.media.video.reader import Reader, is_cover, track_of

# These describe the old encoding, not the content.
STALE_TAGS = re.compile(r"encoder|alpha_mode|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?", re.IGNORECASE)
MP4_BRAND_TAGS = ("major_brand", "minor_version", "compatible_brands")
ROOMY = {"matroska": ".mkv", "mp4": ".mp4", "mov": ".mov"}
# The transport stream muxer accepts any codec, and writes those it does not know as data that nothing plays.
TRANSPORT_CODECS = {
    *("aac", "aac_latm", "ac3", "eac3", "dts", "mp2", "mp3", "opus", "truehd", "s302m"),
    *("dvb_subtitle", "dvb_teletext", "klv", "timed_id3", "h264", "hevc", "mpeg2video"),
}


def lasting_tags(metadata: dict[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in metadata.items()
        if not STALE_TAGS.fullmatch(key) and key.lower() not in MP4_BRAND_TAGS
    }


def strip_tags(output: OutputContainer) -> None:
    output.metadata.clear()
    for stream in output.streams:
        for key in stream.metadata.keys() - {
            "language",
            "filename",
            "mimetype",
        }:  # subtitles and their fonts need these
            del stream.metadata[key]


def describe_like(stream: Stream, template: Stream) -> None:
    stream.metadata.update(lasting_tags(template.metadata))
    stream.disposition = template.disposition


def add_copy(output: OutputContainer, template: Stream) -> Stream:
    stream = output.add_stream_from_template(template, opaque=True)
    describe_like(stream, template)
    return stream


def _holds(muxer: str, template: Stream) -> bool:
    if template.type == "data" and not template.name:
        return False
    if "mpegts" in muxer:
        return track_of(template)[1] in TRANSPORT_CODECS
    # Only writing a header tells for sure. RTSP has no header, but RTP's muxer knows what it carries.
    try:
        with av.open(io.BytesIO(), "w", "rtp" if muxer == "rtsp" else muxer, **KEEP_TAG_BYTES) as trial:
            if template.type == "attachment" or is_cover(template):
                trial.add_stream("mjpeg", pix_fmt="yuvj420p")  # neither can stand alone
            add_copy(trial, template)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def tracks_to_copy(reader: Reader, muxer: str, strict: bool, strip: bool, notify: Callable[[str], None]) -> set[int]:
    """Return the indices of the tracks that the muxer holds.

    If `strict`, refuse to lose sound or subtitles. If `strip`, leave out data tracks, which often log positions.
    """
    copied = set()
    for stream in reader.container.streams:
        codec = track_of(stream)[1]
        is_chapter_list = codec == "bin_data" and reader.container.chapters()
        is_timecode = stream.type == "data" and "timecode" in stream.metadata  # rebuilt from the video's tag
        if stream.index == reader.video.index or is_chapter_list or is_timecode:
            continue
        if strip and (stream.type == "data" or is_cover(stream)):
            continue
        track = f"{stream.type} track {stream.index} ({codec})"
        if _holds(muxer, stream):
            copied.add(stream.index)
            if stream.type == "video" and not is_cover(stream):
                notify(f"{track} is copied with its haze; only track {reader.video.index} is dehazed")
        elif strict and stream.type in ("audio", "subtitle") and stream.codec_context:
            advice = next((f"; write {suffix} instead" for m, suffix in ROOMY.items() if _holds(m, stream)), "")
            raise DehazeError(f"{muxer} cannot hold the source's {track}{advice}")
        else:
            notify(f"{track} is left out, since it cannot be copied to {muxer}")
    return copied
