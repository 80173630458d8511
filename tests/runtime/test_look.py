"""The settings and figures that concern how a result looks: strength, relight, the haze figure and panoramas."""

import numpy as np
import pytest
import torch

import mlkd
from mlkd import DehazeError, Dehazer
from mlkd.core.pixels import upright
from mlkd.data.scenes import generated_scene, veiled
from mlkd.nn.storage import load_network
from mlkd.runtime.field import Field
from mlkd.runtime.strength import at_strength
from mlkd.runtime.view import View

CLEAR = generated_scene(160, 256)
HAZY = veiled(CLEAR, 1.0)
STRENGTHS = (1, 1.01, 1.5, 2, 4)


@pytest.fixture(scope="module")
def relighting(relighting_model):
    return Dehazer(relighting_model, precision="fp32")


def at_each_strength(image, gain, offset):
    field = Field(np.full((80, 128, 1), gain, np.float32), np.full((80, 128, 3), offset, np.float32))
    view = View(image / np.float32(255))
    return [at_strength(field, view, strength).apply(image).astype(float) for strength in STRENGTHS]


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1.5, -0.45), (1.5, -0.15)], ids=["blind", "darker", "brighter"])
def test_a_strength_above_one_always_goes_further(gain, offset):
    results = at_each_strength(HAZY, gain, offset)
    changes = [np.abs(result - HAZY).mean() for result in results]
    assert np.abs(results[1] - results[0]).mean() < 2
    assert (np.diff(changes[1:]) > 1).all()
    assert (np.diff([result.std() for result in results[1:]]) > 0.5).all()


def test_it_neither_crushes_shadows_nor_deepens_a_cast():
    # The correction leaves deep shadows and a blue cast; scaling it by 2 would turn most of the picture black.
    results = at_each_strength(HAZY, 2, np.array([-0.8, -0.78, -0.68]))
    casts = [(result[:, :, 2] - result[:, :, 0]).mean() for result in results]
    assert max(casts) <= casts[0] + 0.5
    black = [(result.max(2) == 0).mean() for result in results]
    assert max(black) <= black[0] + 0.01


def test_relight_blends_the_networks_two_fields_and_measure_gives_its_veil(relighting):
    view = torch.from_numpy(relighting.view(HAZY).rgb).permute(2, 0, 1)[None] * 2 - 1
    maps = load_network(relighting.path, relighting.card).field(view)[0].detach().numpy()
    for relight in (0, 0.3, 1):
        field = relighting.adjusted(relight=relight).estimate(HAZY)
        np.testing.assert_allclose(field.gain[:, :, 0], 1 + (1 - relight) * maps[0] + relight * maps[4], atol=1e-4)
    np.testing.assert_allclose(field.veil, maps[8], atol=1e-4)
    assert relighting.adjusted(strength=0).measure(HAZY) == pytest.approx(maps[8].mean().clip(0, 1), abs=1e-4)
    assert relighting.relight == 1


def test_a_model_with_one_field_ignores_relight_and_cannot_measure(random_model):
    dehazer = Dehazer(random_model(32)[1])
    assert np.array_equal(dehazer.adjusted(relight=0)(HAZY), dehazer(HAZY))
    with pytest.raises(DehazeError, match="does not measure haze"):
        dehazer.measure(HAZY)


def test_dehaze_takes_the_settings():
    assert np.array_equal(mlkd.dehaze(HAZY, strength=0.7, relight=0), Dehazer(strength=0.7, relight=0)(HAZY))


def test_a_panorama_looks_as_its_parts_would():
    whole = mlkd.dehaze(np.hstack([HAZY, HAZY[:, ::-1]] * 3))
    part = mlkd.dehaze(HAZY).astype(int)
    assert np.abs(whole[:, 512:768] - part).mean() < np.abs(part - HAZY).mean() / 4


@pytest.mark.parametrize("strength", [1, 2])
def test_a_picture_that_wraps_has_no_seam(relighting, strength):
    dehazer, scene = relighting.adjusted(strength=strength), np.roll(np.hstack([HAZY, HAZY[:, ::-1]]), 100, 1)
    scene[:, -1] = scene[:, 0]
    moved = scene.copy()
    moved[60:90, 1:40] //= 2

    def seam(result):
        return np.abs(result[:, 0].astype(int) - result[:, -1]).max()

    assert seam(dehazer(scene)) > 4
    assert max(map(seam, [dehazer(scene, wraps=True), *dehazer.stream([scene, moved, scene], wraps=True)])) <= 1
    turned = upright(scene, 8)
    assert seam(upright(dehazer.estimate(turned, orientation=6, wraps=True).apply(turned), 6)) <= 1
