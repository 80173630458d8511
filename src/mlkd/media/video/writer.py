"""Encoding frames to a file or a URL, beside the source's other tracks."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.video.frame import PictureType

from mlkd.core.errors import DehazeError
from mlkd.media.video.addresses import Address, muxer_for
from mlkd.media.video.colour import BT709, RGB, Coding, has_alpha, is_rgb
from mlkd.media.video.encoders import choose_encoder, choose_pixel_format, open_encoder
from mlkd.media.video.fitting import Fitter
from mlkd.media.video.opening import KEEP_TAG_BYTES, explained, file_url, network_options
from mlkd.media.video.orientation import Turn, display_matrix
from mlkd.media.video.reader import Piece, Reader, Track, track_of
from mlkd.media.video.settings import VideoSettings
from mlkd.media.video.timeline import FINE_TIME_BASE, seconds
from mlkd.media.video.tracks import add_copy, describe_like, lasting_tags, strip_tags, tracks_to_copy

MP4_FAMILY = ("mp4", "mov")
MATROSKA_FAMILY = ("matroska", "webm")
LIVE_KEY_FRAME_S = 2
SQUARE = Fraction(1)
REORDERING_FRAMES = 4  # how long before it is shown a frame may be decoded


def _muxer_options(muxer: str, target: Address, settings: VideoSettings, live: bool) -> dict[str, str]:
    options = {"flush_packets": "1", "max_interleave_delta": "500000"} if live else {}
    if target.kind == "url":
        options |= network_options(target, settings.timeout_s) | {"rtsp_transport": "tcp", "tcp_nodelay": "1"}
        if target.scheme == "udp":
            options["pkt_size"] = "1316"  # seven whole transport packets
    if muxer in MP4_FAMILY:
        # A recording is written in fragments, so that it survives a crash or a power cut.
        options["movflags"] = "+frag_keyframe+default_base_moof" if live else "+faststart"
        options["movie_timescale"] = "90000"  # edit lists are rounded to this
    elif muxer == "mpegts":
        options |= {"mpegts_copyts": "1"} | ({"omit_video_pes_length": "0"} if live else {})
    elif muxer in MATROSKA_FAMILY and not live:
        options["avoid_negative_ts"] = "disabled"  # or an audio encoder's lead-in would delay every track
    return options


class Writer:
    """Has written its header once it is made. `target` names it in errors, even if it writes to a `draft`."""

    def __init__(
        self,
        target: Address,
        reader: Reader,
        settings: VideoSettings,
        notify: Callable[[str], None],
        draft: Path | None = None,
    ) -> None:
        self._target, self._notify, self._muxer = target, notify, muxer_for(target)
        self._live = reader.live or target.kind == "url"
        self._time_base = FINE_TIME_BASE if reader.live else reader.video.time_base or FINE_TIME_BASE
        self._period = max(1, round(1 / (reader.frame_rate * self._time_base)))
        self._last_pts: int | None = None
        self._last_dts: dict[int, int] = {}
        self._durations: dict[int, int] = {}  # by timestamp, of the frames that the encoder holds
        self._copies: dict[Track, av.stream.Stream] = {}
        with explained(target, "cannot be written"):
            self._output = av.open(
                target.location if target.kind == "url" else file_url(draft or target.location),
                "w",
                self._muxer,
                container_options=_muxer_options(self._muxer, target, settings, self._live),
                **KEEP_TAG_BYTES,
            )
            try:
                self._add_tracks(reader, settings)
            except DehazeError as error:
                raise DehazeError(f"{target}: {error}") from None
            self._output.start_encoding()

    def write(self, piece: Piece) -> None:
        with explained(self._target, "cannot be written"):
            if isinstance(piece.content, av.VideoFrame):
                self._encode(self._timed(piece.content))
            elif piece.copied in self._copies:
                self._mux(piece.content, self._copies[piece.copied])

    def close(self) -> None:
        with explained(self._target, "cannot be written"):
            try:
                self._encode(None)
            finally:
                self._output.close()

    def _add_tracks(self, reader: Reader, settings: VideoSettings) -> None:
        copied = tracks_to_copy(reader, self._muxer, not self._live, settings.strip_metadata, self._notify)
        for stream in reader.container.streams:
            if stream.index == reader.video.index:
                self._add_video(reader, settings)
            elif stream.index in copied:
                self._copies[track_of(stream)] = add_copy(self._output, stream)
        self._output.metadata.update(lasting_tags(reader.container.metadata))
        self._output.set_chapters(reader.container.chapters())
        if settings.strip_metadata:
            strip_tags(self._output)
        if self._muxer in MP4_FAMILY and any(key.startswith("com.") for key in self._output.metadata):
            self._output.container_options["movflags"] += "+use_metadata_tags"  # where phones keep place and time

    def _add_video(self, reader: Reader, settings: VideoSettings) -> None:
        first, muxer = reader.first, self._muxer
        wanted = first.format
        if (self._live or reader.address.kind == "pipe") and wanted.components[0].bits <= 8 and not has_alpha(wanted):
            wanted = av.VideoFormat("yuv420p")  # a camera's 4:2:2 or a pipe's RGB, as every player takes it
        encoder = choose_encoder(settings.codec, track_of(reader.video)[1], wanted, muxer)
        aspect = reader.video.sample_aspect_ratio or SQUARE
        width, height = first.width, first.height
        if abs(aspect - 1) > 0.01 and muxer in MATROSKA_FAMILY and encoder.name not in ("libx264", "libx265"):
            # PyAV cannot set Matroska's display size, and only those two record the shape of a pixel themselves.
            width, height = 2 * round(width * max(aspect, SQUARE) / 2), 2 * round(height / min(aspect, SQUARE) / 2)
            aspect = SQUARE
            self._notify(f"is stretched to {width}×{height}, to keep its shape with square pixels")
        like = av.VideoFormat(choose_pixel_format(encoder, wanted, width, height), width, height)
        if has_alpha(wanted) and not has_alpha(like):
            self._notify(f"its transparency is left out, since {encoder.name} cannot hold it")
        try:
            video = self._output.add_stream(encoder.name, reader.frame_rate, time_base=self._time_base)
        except ValueError:
            raise DehazeError(f"{muxer} cannot hold video from {encoder.name}") from None
        assert isinstance(video, av.VideoStream)
        self._video = video
        describe_like(video, reader.video)
        turn = Turn.of(first)
        if muxer in (*MP4_FAMILY, *MATROSKA_FAMILY):
            video.set_display_matrix(display_matrix(first))
            turn = Turn()
        context = video.codec_context
        self._fit = Fitter(like, _tag_colours(context, first, like), turn)
        context.width, context.height, context.pix_fmt = self._fit.width, self._fit.height, like.name
        if reader.video.sample_aspect_ratio:
            context.sample_aspect_ratio = 1 / aspect if turn.swap else aspect
        if first.interlaced_frame and encoder.name in ("libx264", "prores_ks"):
            context.flags |= av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.interlaced_me
        if encoder.name == "libx265" and muxer in MP4_FAMILY:
            context.codec_tag = "hvc1"  # the only one that Apple's players accept
        if self._live:
            context.gop_size = max(1, min(120, round(LIVE_KEY_FRAME_S * reader.frame_rate)))
        elif muxer == "mpegts" and reader.start_s < REORDERING_FRAMES / reader.frame_rate:
            context.max_b_frames = 0  # they would be decoded before time zero, which this format cannot express
        open_encoder(context, encoder, settings, self._live)

    def _timed(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Return the frame as the encoder wants it, with a timestamp later than the last."""
        time_s = seconds(frame)
        duration = round(frame.duration * frame.time_base / self._time_base) if frame.time_base else 0
        if time_s is None:
            pts = 0 if self._last_pts is None else self._last_pts + self._period
        else:
            pts = round(time_s / self._time_base)
        self._last_pts = pts = pts if self._last_pts is None else max(pts, self._last_pts + 1)
        self._durations[pts] = duration or self._period
        frame = self._fit(frame)
        frame.pts, frame.time_base, frame.duration = pts, self._time_base, self._durations[pts]
        frame.pict_type = PictureType.NONE  # or the encoder would copy the source's choice of key frames
        return frame

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._durations.pop(packet.pts or 0, self._period)
            self._mux(packet, self._video)

    def _mux(self, packet: "av.Packet[Any]", stream: av.stream.Stream) -> None:
        packet.stream = stream
        if packet.dts is not None and stream.time_base:
            # Muxers stop at a timestamp that does not advance, and a damaged source has those.
            ratio = packet.time_base / stream.time_base
            dts, last = round(packet.dts * ratio), self._last_dts.get(stream.index)
            if last is not None and dts < (least := last + (self._muxer not in MATROSKA_FAMILY)):
                pts = least if packet.pts is None else max(least, round(packet.pts * ratio))
                packet.duration = round((packet.duration or 0) * ratio)
                packet.time_base, packet.pts, packet.dts, dts = stream.time_base, pts, least, least
            self._last_dts[stream.index] = dts
        elif packet.pts is None and stream.type != "video":
            return  # a fragment from a damaged stretch, with no place in time
        self._output.mux(packet)


def _tag_colours(context: av.VideoCodecContext, first: av.VideoFrame, like: av.VideoFormat) -> Coding:
    """Give the encoder the source's colour tags, and return the coding that its frames must have."""
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    if is_rgb(first.format) and not is_rgb(like):
        coding = Coding(BT709, full_range=like.name.startswith("yuvj"))
        context.colorspace, context.color_range = coding.matrix, coding.range_tag
        return coding
    coding = Coding.of(first)
    context.colorspace = RGB if is_rgb(like) else first.colorspace
    context.color_range = coding.range_tag if coding.full_range else first.color_range
    return coding
