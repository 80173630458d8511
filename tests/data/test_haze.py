import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mlkd.data.batches import Batches
from mlkd.data.depth import invent_depth
from mlkd.data.draws import Draws
from mlkd.data.haze import Haze, Weather, add_haze
from mlkd.data.layouts import find_samples
from mlkd.data.scenes import generated_scene

CLEAR = torch.from_numpy(np.stack([generated_scene(32, 48, seed) for seed in range(4)])).permute(0, 3, 1, 2) / 255
WILD = Weather(
    density=(0, 9),
    tint=0.1,
    blue=(0, 0.3),
    patchiness=(0, 1),
    glow=0.2,
    linear_share=0.5,
    exposure=(0.4, 1.1),
    contrast=(0.5, 2),
)


def test_given_depth_follows_equation_1():
    depth = torch.rand(4, 1, 32, 48, generator=torch.Generator().manual_seed(0))
    hazy, target = add_haze(CLEAR, Haze((Weather(density=(1.5, 1.5), airlight=(0.8, 0.8)),)), 0, depth)
    transmission = torch.exp(-1.5 * depth)
    torch.testing.assert_close(hazy, CLEAR * transmission + 0.8 * (1 - transmission), atol=0.51 / 255, rtol=0)
    torch.testing.assert_close(target, CLEAR)


@given(st.integers(0, 2**32 - 1))
def test_any_weather_is_seeded_and_in_range(seed):
    haze = Haze((WILD,), 6, 3, taper=True, purify=1, regrade=1, soft_share=0.5, noise=0.02, jpeg_share=0.5)
    pair = torch.stack(add_haze(CLEAR, haze, seed))
    assert 0 <= pair.min() <= pair.max() <= 1
    assert torch.equal(pair, torch.stack(add_haze(CLEAR, haze, seed)))
    assert not torch.equal(pair, torch.stack(add_haze(CLEAR, haze, seed + 1)))


def test_a_share_of_photos_is_left_clear():
    haze = Haze((Weather(share=1, density=(0, 0)), Weather(share=3)), noise=0.01, jpeg_share=1)
    assert [torch.equal(*pair) for pair in zip(*add_haze(CLEAR, haze, 5), strict=True)].count(True) == 1


def test_late_weather_is_left_out_of_early_stages():
    haze = Haze((Weather(density=(0, 0)), Weather(late=True)))
    assert torch.equal(*add_haze(CLEAR, haze.without_late_weather(), 5))
    assert not torch.equal(*add_haze(CLEAR, haze, 5))


def test_photos_with_sky_have_their_own_shares():
    depth = torch.rand(4, 1, 32, 48, generator=torch.Generator().manual_seed(0))
    depth[::2, :, :8] = 2
    haze = Haze((Weather(share=0, sky_share=1, density=(0, 0)), Weather(share=1, sky_share=0)))
    left_clear = [torch.equal(*pair) for pair in zip(*add_haze(CLEAR, haze, 5, depth), strict=True)]
    assert left_clear == [True, False, True, False]


@pytest.mark.parametrize(("contrast", "deeper"), [(0.7, False), (1.5, True)])
def test_contrast_moves_the_shadows_of_scene_and_target_alike_and_never_dims_them(contrast, deeper):
    weather = Weather(density=(1, 1), airlight=(0.8, 0.8), contrast=(contrast, contrast))
    hazy, target = add_haze(CLEAR, Haze((weather,)), 0, torch.ones(4, 1, 32, 48))
    assert (target.quantile(0.1) < CLEAR.quantile(0.1)) == deeper
    assert target.mean() > 0.98 * CLEAR.mean()
    torch.testing.assert_close(hazy, 0.8 + (target - 0.8) / torch.e, atol=0.51 / 255, rtol=0)


def test_a_negative_nearest_leaves_that_much_of_the_foreground_clear():
    depth = torch.linspace(1, 0, 32).view(-1, 1).expand(4, 1, 32, 48)
    haze = Haze((Weather(density=(2, 2), nearest=(-0.5, -0.5), airlight=(1, 1)),), relative_depth=True)
    veil = (add_haze(CLEAR, haze, 0, depth)[0] - CLEAR).abs().mean((0, 1, 3))
    assert veil[17:].max() < 1 / 255 < 0.05 < veil[:13].min()


def test_haze_too_dense_to_undo_stays_in_the_target():
    haze = Haze((Weather(density=(30, 30), nearest=(1, 1), airlight=(0.9, 0.9)),), max_gain=6, max_sky_gain=3)
    assert (add_haze(CLEAR, haze, 0)[1] - 0.9).abs().max() < 0.01


def test_made_up_depth_puts_the_sky_farthest():
    photo = CLEAR * 0.5
    photo[:, :, :12] = torch.tensor([0.55, 0.7, 0.95]).view(3, 1, 1)
    depth, sky = invent_depth(photo, Draws.seeded(0, photo))
    assert sky[:, :, :10].min() > 0.9 > 0.1 > sky[:, :, 16:].max()
    assert depth[:, :, :10].min() > depth[:, :, 16:].max()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_haze_is_made_on_the_gpu():
    hazy, target = add_haze(CLEAR.cuda(), Haze(jpeg_share=0.5), 0)
    assert hazy.is_cuda
    assert hazy.mean() > target.mean()


def test_a_whole_scene_is_never_enlarged(tmp_path):
    Image.fromarray(np.tile(np.array([0, 255], np.uint8), (16, 12))).save(tmp_path / "stripes.png")
    batch = Batches(find_samples(tmp_path), size=8, crop=16, whole_scenes=True, seed=0)[0]
    assert batch.clear.unique().tolist() == [0, 255]


def test_crops_keep_their_scale_stay_paired_and_flip_only_sideways(tmp_path):
    rows, columns = np.mgrid[:40, :60].astype(np.uint8)
    for role, blue in (("hazy", 200), ("clear", 0)):
        (tmp_path / role).mkdir()
        Image.fromarray(np.dstack([rows, columns, np.full_like(rows, blue)])).save(tmp_path / role / "1.png")
    batch = Batches(find_samples(tmp_path), size=16, crop=8, whole_scenes=False, seed=0)[0]
    assert torch.equal(batch.hazy[:, :2], batch.clear[:, :2])
    assert batch.clear[:, 0].int().diff(dim=1).unique().tolist() == [1]
    assert batch.clear[:, 1].int().diff(dim=2).unique().tolist() == [-1, 1]
    hazy, clear = batch.pair(Haze(), torch.device("cpu"))
    assert (hazy[0, 2, 0, 0], clear.min()) == (pytest.approx(200 / 127.5 - 1), -1)


def test_a_depth_map_on_disk_reaches_the_batch(tmp_path):
    for name in ("clear/a.png", "clear/b.png", "depth/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (20, 16), 90).save(tmp_path / name)
    batch = Batches(find_samples(tmp_path), size=2, crop=8, whole_scenes=True, seed=0)[0]
    assert sorted(batch.depth.mean((1, 2, 3)).tolist()) == [-1, 1]
    assert batch.pair(Haze(), torch.device("cpu"))[0].isfinite().all()


def landscape():
    """A blue sky over ground that recedes upwards, and its depth map."""
    photo, depth = CLEAR.clone(), torch.linspace(1.5, 0, 32).clamp(max=1).view(1, 1, -1, 1).repeat(4, 1, 1, 48)
    photo[:, :, :8], depth[:, :, :8] = torch.tensor([0.6, 0.7, 0.9]).view(3, 1, 1), 2
    return photo, depth


def test_haze_can_take_the_skys_colour_and_leave_the_sky_alone():
    photo, depth = landscape()
    weather = Weather(density=(9, 9), nearest=(1, 1), sky_distance=(0, 0), airlight=(0.3, 0.3), sky_light=(1, 1))
    hazy, _ = add_haze(photo, Haze((weather,), relative_depth=True), 0, depth)
    torch.testing.assert_close(hazy[:, :, 12:], photo[:, :, :1].expand(-1, -1, 20, -1), atol=0.01, rtol=0)
    torch.testing.assert_close(hazy[:, :, :6], photo[:, :, :6], atol=0.01, rtol=0)


def test_perspective_clears_the_foreground():
    photo, depth = landscape()
    changes = []
    for perspective in (0, 3):
        weather = Weather(density=(2, 2), nearest=(0, 0), perspective=(perspective, perspective))
        changes.append((add_haze(photo, Haze((weather,), relative_depth=True), 0, depth)[0] - photo)[:, :, 20:].abs())
    assert changes[1].mean() < changes[0].mean() / 4


def test_a_clear_photos_own_distant_haze_leaves_its_target():
    photo, depth = landscape()
    photo[:, :, 8:18] = photo[:, :, 8:18] * 0.5 + 0.45
    haze = Haze((Weather(density=(0, 0), airlight=(0.9, 0.9)),), purify=1)
    given, target = add_haze(photo, haze, 0, depth)
    assert target[:, :, 8:12].std() > 1.15 * given[:, :, 8:12].std()
    for unchanged in (slice(0, 8), slice(28, 32)):
        torch.testing.assert_close(target[:, :, unchanged], given[:, :, unchanged], atol=0.004, rtol=0)


def test_a_tapered_target_amplifies_the_densest_haze_least():
    fog = (Weather(density=(4, 4), nearest=(1, 1), airlight=(0.9, 0.9)),)
    plain, tapered = (add_haze(CLEAR, Haze(fog, 8, 8, taper=taper), 0)[1].std() for taper in (False, True))
    assert tapered < plain / 2


def test_lamps_shine_in_both_pictures_and_night_gets_no_bright_haze():
    fog = Weather(density=(30, 30), nearest=(1, 1), airlight=(0.9, 0.9), lamp_share=1)
    hazy, target = add_haze(CLEAR * 0.02, Haze((fog,), 6, 3), 0)
    torch.testing.assert_close(hazy, target, atol=0.003, rtol=0)
    assert hazy.median() < 0.35 < 0.7 < hazy.max()
