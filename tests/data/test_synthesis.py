import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from mlkd.data import jpeg
from mlkd.data.camera import Camera
from mlkd.data.depth import Depth
from mlkd.data.distractions import Distractions
from mlkd.data.haze import Haze
from mlkd.data.relight import Relight
from mlkd.data.scenes import generated_scene
from mlkd.data.synthesis import Synthesis, synthesise
from mlkd.data.weather import Weather

CLEAR = torch.from_numpy(np.stack([generated_scene(32, 48, seed) for seed in range(8)])).permute(0, 3, 1, 2) / 255
FAR = Depth(torch.ones(8, 1, 32, 48), torch.zeros(8, 1, 32, 48))
FOG = Weather(density=(1, 1), airlight=(0.9, 0.9))
WILD = Weather(
    density=(0, 9),
    tint=0.5,
    blue=(-1, 1),
    patchiness=(0, 1),
    glow=0.9,
    linear_share=0.5,
    exposure=(0, 1.5),
    contrast=(0.5, 2),
    lamp_share=0.5,
    sunset_share=0.5,
)
EVERYTHING = Synthesis(
    (WILD, FOG),
    Haze(6, 3, taper=True, purify=1),
    Camera(1, 0.5, 0.5, 0.5, 0.2, 0.5, 0.02, 0.01, 0.5, keep_grain=True),
    Distractions(0.5, 0.5, 0.1),
    Relight(),
)


def pictures(lesson):
    return torch.stack([lesson.hazy, *lesson.targets])


@given(st.integers(0, 2**32 - 1))
def test_any_lesson_is_seeded_and_in_range(seed):
    lesson = pictures(synthesise(CLEAR, None, EVERYTHING, seed))
    assert 0 <= lesson.min() <= lesson.max() <= 1
    assert torch.equal(lesson, pictures(synthesise(CLEAR, None, EVERYTHING, seed)))
    assert not torch.equal(lesson, pictures(synthesise(CLEAR, None, EVERYTHING, seed + 1)))


def test_nothing_is_read_back_from_the_device():
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            assert operation.overloadpacket.__name__ not in ("_local_scalar_dense", "nonzero")
            return operation(*arguments, **(options or {}))

    class Sealed(torch.Tensor):
        tolist = numpy = cpu = None

    with Watch():
        assert synthesise(CLEAR.as_subclass(Sealed), None, EVERYTHING, 0).twins == 4


@pytest.mark.parametrize("keep_grain", [False, True])
def test_a_clear_photo_is_its_own_target_twice_however_dim_or_tinted(keep_grain):
    dusk = Weather(density=(0, 0), exposure=(0.3, 1), sunset_share=0.5)
    camera = Camera(automatic_share=1, cast=0.2, vignette=0.5, noise=0.01, jpeg_share=1, keep_grain=keep_grain)
    lesson = synthesise(CLEAR, None, Synthesis((dusk,), camera=camera, relight=Relight(deepening=1)), 0)
    assert lesson.veil.max() == 0
    for target in lesson.targets:
        torch.testing.assert_close(target, lesson.hazy, atol=1e-4, rtol=0)


def test_a_camera_that_meters_fog_darkens_the_first_target_and_not_the_second():
    lesson = synthesise(CLEAR, FAR, Synthesis((FOG,), camera=Camera(automatic_share=1), relight=Relight()), 0)
    as_shot, relit = (target.mean() for target in lesson.targets)
    assert as_shot < 0.7 * CLEAR.mean()
    assert relit == pytest.approx(Relight().brightness, abs=0.06)


def test_relighting_takes_most_of_a_cast_away():
    grey = CLEAR.mean(1, keepdim=True).expand_as(CLEAR)
    lesson = synthesise(grey, FAR, Synthesis((FOG,), camera=Camera(automatic_share=1, cast=0.2), relight=Relight()), 0)
    as_shot, relit = ((target.std(1).mean() / target.mean()) for target in lesson.targets)
    assert 0 < relit < as_shot / 2


def test_dim_fog_is_brightened_only_as_far_as_allowed():
    dim = Weather(density=(1, 1), airlight=(0.9, 0.9), exposure=(0.45, 0.45))
    free, held = (synthesise(CLEAR, FAR, Synthesis((dim,), relight=Relight(max_brightening=m)), 0) for m in (100, 1.1))
    assert held.targets[1].mean().item() == pytest.approx(1.1 * held.hazy.mean().item(), abs=0.02)
    assert free.targets[1].mean() > 1.25 * free.hazy.mean()


def test_deepening_takes_a_pale_photos_darkest_tones_down():
    pale = 0.1 + 0.9 * CLEAR
    plain, deep = (synthesise(pale, FAR, Synthesis((FOG,), relight=Relight(deepening=d)), 0) for d in (0, 1))
    assert deep.targets[1].quantile(0.02) < plain.targets[1].quantile(0.02) - 0.05
    assert torch.equal(deep.targets[0], plain.targets[0])


def test_a_coloured_scene_keeps_its_colour_under_grey_haze():
    grey = CLEAR.mean(1, keepdim=True).expand_as(CLEAR)
    lesson = synthesise(grey, FAR, Synthesis((FOG,), camera=Camera(coloured_share=1)), 0)
    assert lesson.targets[0].std(1).mean() > 2 * lesson.hazy.std(1).mean() > 0.01


def test_fog_at_night_is_not_brightened():
    night = Weather(density=(1, 1), exposure=(0.2, 0.2))
    lesson = synthesise(CLEAR, FAR, Synthesis((night,), relight=Relight()), 0)
    assert lesson.targets[1].mean() <= lesson.hazy.mean() + 0.005


@given(st.integers(0, 2**32 - 1))
def test_a_twin_differs_only_by_its_distraction_which_no_haze_covers(seed):
    lesson = synthesise(CLEAR, FAR, Synthesis((FOG,), distractions=Distractions(twin_share=1)), seed)
    (target,), covered = lesson.targets, lesson.covered[8:]
    assert 0 < covered.mean() < 0.5
    for batch in (lesson.hazy, target):
        assert ((batch[8:] - batch[:8].flip(3)) * (covered == 0)).abs().max() == 0
    assert ((lesson.hazy - target)[8:] * (covered == 1)).abs().max() < 1 / 255


def test_a_twin_under_air_of_another_colour_has_the_same_target():
    lesson = synthesise(CLEAR, FAR, Synthesis((FOG,), distractions=Distractions(twin_share=1, twin_tint=0.1)), 0)
    hazy, target = (
        ((batch[8:] - batch[:8].flip(3)) * (lesson.covered[8:] == 0)).abs() for batch in (lesson.hazy, *lesson.targets)
    )
    assert target.max() == 0
    assert hazy.mean() > 0.01


def test_mottle_changes_colour_and_not_brightness():
    plain, mottled = (synthesise(CLEAR, FAR, Synthesis((FOG,), camera=Camera(mottle=m)), 0) for m in (0, 0.02))
    change = (mottled.hazy - plain.hazy) * 255
    assert change.mean(1).abs().max() < 1 < change.abs().mean()


@pytest.mark.parametrize("quality", [40, 75, 95])
def test_jpeg_on_the_device_is_close_to_a_real_one(quality):
    photo, buffer = generated_scene(44, 60), io.BytesIO()
    Image.fromarray(photo).save(buffer, "JPEG", quality=quality)
    levels, real = (
        torch.tensor(np.array(image)).permute(2, 0, 1)[None].float() for image in (photo, Image.open(buffer))
    )
    ours = jpeg.compressed(levels, torch.full((1, 1, 1, 1), float(quality)))
    assert (ours - real).abs().mean() < (levels - real).abs().mean() / 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_lesson_is_made_on_the_gpu_without_waiting_for_it():
    clear = CLEAR.cuda()
    synthesise(clear, None, EVERYTHING, 0)  # copies the constants
    torch.cuda.set_sync_debug_mode("error")
    try:
        lesson = synthesise(clear, None, EVERYTHING, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert lesson.hazy.is_cuda
    assert lesson.hazy.isfinite().all()
