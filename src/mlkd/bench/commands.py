"""Benchmarks of the command, start-up included: one photo, a folder, a video."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyvips
from PIL import Image

from mlkd.bench.setup import Setup, hazy_frame
from mlkd.bench.timing import Job, Result, side_by_side
from mlkd.core.cores import CORES
from mlkd.core.errors import DehazeError, needs_extra
from mlkd.jobs.photo.api import dehaze_files

PHOTO_SIZES = ((1733, 1155), (8000, 6000))
FOLDERS = ((12, (6000, 4000)), (60, (6000, 4000)), (1000, (640, 427)), (200, (640, 427)))
VIDEO_FRAMES, VIDEO_SIZE = 150, (1920, 1080)
HDR_FRAMES, HLG_TAGS = 30, (9, 18, 9)  # BT.2020's primaries, HLG, and BT.2020's matrix
JPEG_QUALITY = 92


def time_command(
    suite: str, name: str, arguments: Sequence[object], limit: dict[str, Job], setup: Setup, items: int = 1
) -> Result:
    report = setup.folder / "peak"

    def launch(*module: object) -> None:
        shutil.rmtree(setup.folder / "out", ignore_errors=True)
        command = [sys.executable, "-m", *map(str, (*module, *arguments))]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            raise DehazeError(f"the {suite} benchmark failed: {finished.stderr.strip()}")

    launch("mlkd.bench.memory", report)
    ours, floor = side_by_side({name: lambda: launch("mlkd"), **limit}, setup.seconds)
    return Result(suite, ours, items, float(report.read_text() or 0) or None, limit=floor)


def run_arguments(source: Path, output: str, setup: Setup) -> list[object]:
    return ["run", source, "-o", setup.folder / "out" / output, "--model", setup.model, "--device", setup.device]


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    folder.mkdir()
    paths = [folder / f"{number}.jpg" for number in range(count)]
    Image.fromarray(hazy_frame(*size)).save(paths[0], quality=JPEG_QUALITY)
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
    return paths


def recoding(paths: Sequence[Path]) -> dict[str, Job]:
    def recode(path: Path) -> None:
        image = pyvips.Image.jpegload_buffer(path.read_bytes(), access="sequential")
        image.jpegsave_buffer(Q=JPEG_QUALITY, subsample_mode="on")
        image.invalidate()

    def recode_all() -> None:
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(recode, paths))

    return {"decoding and encoding": recode_all}


def command(setup: Setup) -> Iterator[Result]:
    bare: dict[str, Job] = {"starting Python": lambda: subprocess.run([sys.executable, "-c", ""], check=True)}
    yield time_command("command", "mlkd --help", ["--help"], bare, setup)
    for width, height in (setup.size(*size) for size in PHOTO_SIZES):
        paths = write_photos(setup.folder / f"photo-{width}", 1, (width, height))
        yield time_command(
            "command", f"one JPEG, {width}×{height}", run_arguments(paths[0], "a.jpg", setup), recoding(paths), setup
        )


def folder(setup: Setup) -> Iterator[Result]:
    for count, size in FOLDERS:
        width, height = setup.size(*size)
        paths = write_photos(setup.folder / f"folder-{count}", max(2, count // setup.shrink), (width, height))
        name = f"{len(paths)} JPEGs, {width}×{height}"
        yield time_command(
            "folder", name, run_arguments(paths[0].parent, "", setup), recoding(paths), setup, len(paths)
        )
    # The last of those folders again, from Python and so without the start-up.
    output = setup.folder / "out"

    def from_python() -> None:
        shutil.rmtree(output, ignore_errors=True)
        dehaze_files(paths[0].parent, output, model=setup.model, device=setup.device)

    ours, floor = side_by_side({f"dehaze_files on {name}": from_python, **recoding(paths)}, setup.seconds)
    yield Result("folder", ours, len(paths), limit=floor)


def _time_video(setup: Setup, frames: int, *, hdr: bool) -> Result:
    with needs_extra("video", "the video benchmark"):
        import av

        from mlkd.media.video.encoders import ENCODERS
    (width, height), count = setup.size(*VIDEO_SIZE), max(2, frames // setup.shrink)
    clip, encoder = setup.folder / "clip.mp4", ENCODERS["h264"]

    def encode(pictures: Iterator[av.VideoFrame], target: Path) -> None:
        with av.open(target, "w") as container:
            stream = container.add_stream(encoder.name, 30, dict(encoder.options))
            assert isinstance(stream, av.VideoStream)
            context = stream.codec_context
            context.width, context.height, context.thread_type = width, height, "AUTO"
            if hdr:
                context.pix_fmt = "yuv420p10le"
                context.color_primaries, context.color_trc, context.colorspace = HLG_TAGS
            for frame in pictures:
                frame.pict_type = av.video.frame.PictureType.NONE
                container.mux(stream.encode(frame))
            container.mux(stream.encode())

    def recode() -> None:
        with av.open(clip) as source:
            source.streams.video[0].codec_context.thread_type = "AUTO"
            encode(source.decode(video=0), setup.folder / "recoded.mp4")

    panorama = hazy_frame(width + 2 * count, height)
    pan = (np.ascontiguousarray(panorama[:, 2 * number : 2 * number + width]) for number in range(count))
    encode((av.VideoFrame.from_ndarray(pixels) for pixels in pan), clip)
    name = f"{count} frames of {'10-bit HLG ' * hdr}H.264, {width}×{height}"
    return time_command("video", name, run_arguments(clip, "clip.mp4", setup), {"re-encoding": recode}, setup, count)


def video(setup: Setup) -> Iterator[Result]:
    yield _time_video(setup, VIDEO_FRAMES, hdr=False)
    yield _time_video(setup, HDR_FRAMES, hdr=True)
