"""`mlkd run`"""

from pathlib import Path
from typing import Annotated

import typer

from mlkd.cli import options, photo_run, video_options
from mlkd.cli.messages import INTERRUPTED
from mlkd.core.errors import DehazeError
from mlkd.jobs.settings import PhotoSettings
from mlkd.media.video.addresses import Address, is_video
from mlkd.media.video.settings import VideoSettings

VIDEO_DEFAULTS = VideoSettings()
PHOTO_ONLY = ("quality", "compare", "haze_map", "html")


def _run_all(inputs: list[str], output: str | None, settings: PhotoSettings, video_settings: VideoSettings) -> int:
    addresses = [Address.parse(name) for name in inputs]
    videos = [address for address in addresses if is_video(address)]
    photos = [Path(address.location) for address in addresses if address not in videos]
    if not videos:
        if output is not None and (target := Address.parse(output)).kind != "file":
            raise DehazeError(f"{target}: photos are written only to files")
        return photo_run.run_photos(photos, output, settings)
    if not photos and (unused := next((name for name in PHOTO_ONLY if getattr(settings, name)), None)):
        hint = "; a video's is set with --crf" * (unused == "quality")
        raise DehazeError(f"--{unused.replace('_', '-')} is for photos{hint}")
    from mlkd.cli.video_run import run_videos
    from mlkd.jobs.video.plan import plan_videos

    pairs = plan_videos(videos, output, alone=len(inputs) == 1)
    status = photo_run.run_photos(photos, output and f"{output}/", settings) if photos else 0
    return status if status == INTERRUPTED else max(status, run_videos(pairs, settings, video_settings))


def run(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Photos, folders or videos; or one stream URL, camera:N, or - for a pipe."
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            help="A file or a folder; for video also a URL, or - for raw frames. [default: NAME-dehazed]",
        ),
    ] = None,
    model: options.Model = "general",
    strength: Annotated[
        float, typer.Option("--strength", "-s", help="0 changes nothing, 1 is what the model learnt, 4 is the most.")
    ] = 1.0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs; never an input.")] = False,
    quality: photo_run.Quality = None,
    strip_metadata: photo_run.StripMetadata = False,
    compare: photo_run.Compare = False,
    haze_map: photo_run.HazeMap = False,
    html: photo_run.Html = None,
    workers: photo_run.Workers = None,
    codec: video_options.Codec = None,
    crf: video_options.Crf = None,
    preset: video_options.Preset = None,
    size: video_options.Size = None,
    rate: video_options.Rate = None,
    pixel_format: video_options.PixelFormat = VIDEO_DEFAULTS.pixel_format,
    timeout: video_options.Timeout = VIDEO_DEFAULTS.timeout_s,
    reconnect: video_options.Reconnect = VIDEO_DEFAULTS.reconnect_s,
    drop: video_options.Drop = None,
    input_options: video_options.InputOptions = None,
) -> None:
    """Remove the haze from photos, videos and live streams."""
    settings = PhotoSettings(
        model=model,
        device=device,
        precision=precision,
        strength=strength,
        overwrite=overwrite,
        quality=quality,
        strip_metadata=strip_metadata,
        compare=compare,
        haze_map=haze_map,
        html=html,
        workers=workers,
    )
    video_settings = VideoSettings(
        codec=codec,
        crf=crf,
        preset=preset,
        strip_metadata=strip_metadata,
        size=video_options.parse_size(size),
        frame_rate=video_options.parse_rate(rate),
        pixel_format=pixel_format,
        timeout_s=timeout,
        reconnect_s=reconnect,
        drop=drop,
        input_options=video_options.parse_input_options(input_options),
    )
    raise typer.Exit(_run_all(inputs, output, settings, video_settings))
