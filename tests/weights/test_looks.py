"""What the bundled models must and must not do to a picture, on scenes made here and on photos they never saw."""

import numpy as np
import pytest
from skimage import data

import mlkd
from mlkd.data.scenes import generated_scene, veiled
from mlkd.metrics import psnr

HORIZON = 150


def as_shot(hazy):
    """Dehaze at the camera's exposure, which is that of a truth."""
    return mlkd.dehaze(hazy, relight=0)


def foggy_landscape(airlight, seed):
    """Ground that fades towards the horizon, under a sky of pure fog."""
    distance = 40 / np.maximum(np.arange(360, dtype=np.float32) - HORIZON, 1e-3)
    transmission = np.exp(-distance)[:, None, None]
    ground = generated_scene(360, 540, seed) * airlight
    return (ground * transmission + 255 * airlight * (1 - transmission)).round().astype(np.uint8)


@pytest.mark.parametrize("photo", ["astronaut", "chelsea", "coffee"])
def test_haze_is_removed(photo):
    clear = getattr(data, photo)()
    hazy = veiled(clear, 1.0)
    assert psnr(as_shot(hazy), clear) > psnr(hazy, clear) + 6


@pytest.mark.parametrize("photo", ["astronaut", "coffee", "hubble_deep_field"])
def test_a_clear_photo_and_a_night_sky_stay_as_they_are(photo):
    clear = getattr(data, photo)()
    assert psnr(mlkd.dehaze(clear), clear) > 30


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("airlight", [0.65, 0.9])
def test_a_fog_sky_stays_light(airlight, seed):
    assert mlkd.dehaze(foggy_landscape(airlight, seed))[: HORIZON - 30].mean() > 0.9 * 255 * airlight


@pytest.mark.parametrize(("airlight", "seed"), [(0.65, 0), (0.65, 1), (0.9, 0), (0.9, 1)])
def test_the_distance_clears(airlight, seed):
    hazy, distance = foggy_landscape(airlight, seed), slice(HORIZON + 25, HORIZON + 70)
    result = mlkd.dehaze(hazy)
    assert result[distance].std(1).mean() > 1.3 * hazy[distance].std(1).mean()


OVERDONE = pytest.mark.xfail(strict=True, reason="known fault: some clear foregrounds are taken for slightly hazy")


@pytest.mark.parametrize("scene", [0, 1, "chelsea", "coffee", "astronaut", pytest.param("rocket", marks=OVERDONE)])
def test_haze_behind_a_clear_foreground_is_removed(scene):
    clear = getattr(data, scene)() if isinstance(scene, str) else generated_scene(360, 540, scene)
    transmission = np.exp(-np.linspace(3, -1.5, len(clear)).clip(0, 0.9))[:, None, None]
    hazy = (clear * transmission + 215 * (1 - transmission)).round().astype(np.uint8)
    before, after = (np.abs(image.astype(float) - clear) for image in (hazy, as_shot(hazy)))
    quarter = len(clear) // 4
    assert after[: 2 * quarter].mean() < 2 / 3 * before[: 2 * quarter].mean()
    assert after[-quarter:].mean() < 8


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("airlight", [0.65, 0.9])
def test_a_fog_sky_stays_smooth_and_grey(airlight, seed):
    sky = mlkd.dehaze(foggy_landscape(airlight, seed))[: HORIZON - 30].astype(float)
    assert np.abs(np.diff(sky[::5, ::5], 2, axis=0)).mean() < 1  # no stripes or blotches
    assert np.abs(np.diff(sky[::5, ::5], 2, axis=1)).mean() < 1
    assert np.ptp(sky.mean((0, 1))) < 6


@pytest.mark.parametrize("airlight", [0.45, 0.65])
def test_headlights_do_not_turn_fog_into_night(airlight):
    hazy = foggy_landscape(airlight, 0).astype(float)
    rows, columns = np.mgrid[:360, :540]
    for column in (240, 300):
        glow = 1 / (1 + ((rows - 190) ** 2 + (columns - column) ** 2) / 12**2)
        hazy += glow[:, :, None] * (np.array([255, 220, 150]) - hazy)
    hazy = hazy.round().astype(np.uint8)
    assert mlkd.dehaze(hazy)[: HORIZON - 30].mean() > 0.85 * hazy[: HORIZON - 30].mean()


VIOLET, CYAN = (0.7, 0.74, 0.9), (0.7, 0.83, 0.9)
GREEN_IS_LEFT = pytest.mark.xfail(strict=True, reason="known fault: blue haze can leave a green cast")


@pytest.mark.parametrize(
    ("photo", "airlight"),
    [
        pytest.param("coffee", VIOLET, marks=GREEN_IS_LEFT),
        ("astronaut", VIOLET),
        pytest.param("coffee", CYAN, marks=GREEN_IS_LEFT),
        pytest.param("astronaut", CYAN, marks=GREEN_IS_LEFT),
    ],
)
def test_blue_haze_leaves_no_green_or_purple_cast(photo, airlight):
    clear = getattr(data, photo)()
    red, green, blue = as_shot(veiled(clear, 1.0, np.array(airlight))).mean((0, 1)) - clear.mean((0, 1))
    assert abs(green - (red + blue) / 2) < 5


@pytest.mark.parametrize("level", [0, 255])
def test_black_and_white_frames_stay_so(level):
    assert np.abs(mlkd.dehaze(np.full((90, 160, 3), level, np.uint8)).astype(int) - level).mean() < 8


@pytest.mark.parametrize("photo", ["astronaut", "coffee", "rocket"])
def test_outdoor_removes_mild_grey_haze(photo):
    clear = getattr(data, photo)()
    hazy = veiled(clear, 0.5)
    assert psnr(mlkd.Dehazer("outdoor")(hazy), clear) > psnr(hazy, clear) + 8


@pytest.mark.parametrize("relight", [0, 1])
@pytest.mark.parametrize("light", [(0.4, 0.4, 0.4), (1, 0.6, 0.3)], ids=["dim", "sunset"])
@pytest.mark.parametrize("photo", ["astronaut", "coffee"])
def test_a_dim_or_warm_photo_without_haze_stays_as_it_is(photo, light, relight):
    clear = (getattr(data, photo)() * light).astype(np.uint8)
    assert np.abs(mlkd.dehaze(clear, relight=relight).astype(int) - clear).mean() < 2.5


@pytest.mark.parametrize("photo", ["astronaut", "coffee"])
def test_fog_that_the_camera_metered_ends_bright_unless_its_exposure_is_kept(photo):
    hazy = (veiled(getattr(data, photo)(), 1.5) * 0.6).astype(np.uint8)
    assert as_shot(hazy).mean() < 0.85 * hazy.mean() < mlkd.dehaze(hazy).mean()


def test_the_haze_figure_rises_with_the_haze():
    figures = [mlkd.Dehazer().measure(veiled(data.coffee(), density)) for density in (0, 0.5, 1.2, 3)]
    assert figures == sorted(figures)
    assert figures[0] < 0.1 < 0.6 < figures[-1]
