"""Whatever else is in the frame, the default model gives the scene the same result."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import mlkd
from mlkd.data.scenes import veiled

WIDTH, HEIGHT = 600, 400
SCENE = np.s_[110:260, 150:450]  # which no distraction below comes near


@pytest.fixture(params=["coffee", "astronaut"])
def hazy(request):
    return veiled(np.asarray(Image.fromarray(getattr(data, request.param)()).resize((WIDTH, HEIGHT))), 1.3, 0.75)


def difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def clock(draw):
    draw.rectangle((340, 10, 590, 40), "black")
    draw.text((346, 12), "CAM 2  06:41:09", "white", font_size=22)


DRAWINGS = {
    "clock": clock,
    "logo": lambda draw: draw.regular_polygon((60, 55, 40), 5, fill=(220, 20, 30)),
    "round mask": lambda draw: draw.ellipse((-190, -230, 790, 630), outline="black", width=200),
    "stitched corners": lambda draw: [
        draw.polygon(corner, "black") for corner in ([(0, 0), (260, 0), (0, 130)], [(600, 400), (330, 400), (600, 250)])
    ],
    "wiper": lambda draw: draw.line((120, 400, 20, 60), (12, 12, 14), 18),
    "dashboard": lambda draw: draw.ellipse((-200, 330, 800, 560), (28, 26, 24)),
    "near object": lambda draw: draw.rectangle((490, 180, 570, 400), (15, 18, 15)),
}


def drawn_on(photo, name):
    picture = Image.fromarray(photo)
    DRAWINGS[name](ImageDraw.Draw(picture))
    return np.asarray(picture)


def known_fault(reason):
    return pytest.mark.xfail(strict=True, reason=f"known fault: {reason}")


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_thing_in_front_of_the_haze_changes_little(hazy, name):
    plain, result = mlkd.dehaze(hazy), mlkd.dehaze(drawn_on(hazy, name))
    assert difference(result[SCENE], plain[SCENE]) < 5 < 15 < difference(plain[SCENE], hazy[SCENE])


@pytest.mark.parametrize(
    "name", ["round mask", "stitched corners", pytest.param("clock", marks=known_fault("a thin black box is lifted"))]
)
def test_a_black_mask_stays_black(hazy, name):
    picture = drawn_on(hazy, name)
    assert mlkd.dehaze(picture)[picture.max(2) == 0].mean() <= 2


@pytest.mark.parametrize("value", [0, 255])
@pytest.mark.parametrize("widths", [(0, 8), (50, 0), (30, 30)])
def test_bars_and_borders_change_nothing_and_stay(hazy, widths, value):
    rows, columns = widths
    result = mlkd.dehaze(np.pad(hazy, ((rows, rows), (columns, columns), (0, 0)), constant_values=value))
    assert difference(result[rows : rows + HEIGHT, columns : columns + WIDTH], mlkd.dehaze(hazy)) < 1
    assert (result[0, 0] == value).all()


def test_a_dark_block_crossing_a_still_scene_does_not_pump_it(hazy):
    frames = [hazy.copy() for _ in range(16)]
    for number, frame in enumerate(frames[3:13]):
        frame[250:, number * 55 : number * 55 + 90] = 10
    assert np.ptp([result[:100].mean() for result in mlkd.Dehazer().stream(frames)]) < 3


@pytest.mark.parametrize("axis", [0, 1])
def test_a_panorama_looks_as_its_parts(hazy, axis):
    parts = np.split(mlkd.dehaze(np.concatenate([hazy, np.flip(hazy, axis)] * 3, axis)), 6, axis)
    plain = mlkd.dehaze(hazy)
    assert difference(parts[2], plain) < difference(plain, hazy) / 4


def test_saving_as_an_ordinary_jpeg_first_changes_little(hazy):
    buffer = io.BytesIO()
    Image.fromarray(hazy).save(buffer, "JPEG", quality=85)
    assert abs(mlkd.dehaze(np.asarray(Image.open(buffer))).mean() - mlkd.dehaze(hazy).mean()) < 2


def test_a_near_object_gets_no_halo():
    clear = np.asarray(Image.fromarray(data.coffee()).resize((WIDTH, HEIGHT)))
    fog = (clear * 0.35 + 200 * 0.65).round().astype(np.uint8)
    picture = fog.copy()
    picture[150:, 277:331] = (35, 30, 28)
    change = mlkd.dehaze(picture).astype(float) - mlkd.dehaze(fog)
    beside = np.concatenate([change[170:, 262:272], change[170:, 336:346]])
    assert abs(beside.mean() - change[170:, :200].mean()) < 6
