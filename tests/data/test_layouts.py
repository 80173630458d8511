import numpy as np
import pytest
from PIL import Image

from mlkd import DehazeError
from mlkd.data.images import read_depth, read_rgb
from mlkd.data.layouts import check_sizes, find_samples, read_pair, unpaired_clear
from mlkd.data.overlap import shared_scenes
from mlkd.data.scenes import generated_scene

LAYOUTS = {
    "OTS": {"haze/part1/0001_0.8_0.2.jpg": "clear/0001.jpg", "haze/part2/0010_1_0.04.jpg": "clear/0010.jpg"},
    "ITS": {
        "hazy/1_1_0.90179.png": "clear/1.png",
        "hazy/1_10_0.98.png": "clear/1.png",
        "hazy/11_1_0.7.png": "clear/11.png",
    },
    "SOTS-Outdoor": {"hazy/0001_0.8_0.2.jpg": "gt/0001.png"},
    "SOTS-Indoor": {"hazy/1400_1.png": "gt/1400.png", "hazy/1400_10.png": "gt/1400.png"},
    "RESIDE-6K": {"hazy/0001_0.8_0.2.jpg": "GT/0001_0.8_0.2.jpg", "hazy/0001_0.9_0.2.jpg": "GT/0001_0.9_0.2.jpg"},
    "O-HAZE": {"hazy/01_outdoor_hazy.JPG": "GT/01_outdoor_GT.jpg", "hazy/02_outdoor_hazy.jpg": "GT/02_outdoor_GT.JPG"},
    "I-HAZE": {"hazy/01_indoor_hazy.jpg": "GT/01_indoor_GT.jpg"},
    "NH-HAZE": {"01_hazy.png": "01_GT.png", "02_hazy.png": "02_GT.png"},
    "same names": {"Hazy/IMG_1 [霧].png": "Clear/IMG_1 [霧].png", "Hazy/IMG_1_2.png": "Clear/IMG_1_2.png"},
}


def touch(folder, *names, size=(8, 6)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(folder / name, "PNG")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_pairs_rightly(tmp_path, layout):
    pairs = LAYOUTS[layout]
    touch(tmp_path, *pairs, *pairs.values(), ".thumbnails/x.png", *(["trans/1_1.png"] if layout == "ITS" else []))
    (tmp_path / "Thumbs.db").touch()
    samples = find_samples(tmp_path)
    assert {sample.hazy: sample.clear for sample in samples} == {tmp_path / h: tmp_path / c for h, c in pairs.items()}
    assert not unpaired_clear(tmp_path, samples)


def test_clear_photos_alone_and_with_some_depth(tmp_path):
    touch(tmp_path, "heap/a.jpg", "heap/trip/b.png", "set/clear/a.jpg", "set/clear/b.jpg", "set/depth/b.png")
    assert [(s.clear.name, s.hazy) for s in find_samples(tmp_path / "heap")] == [("a.jpg", None), ("b.png", None)]
    assert [sample.depth for sample in find_samples(tmp_path / "set")] == [None, tmp_path / "set/depth/b.png"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["hazy/1_1.png", "hazy/2_1.png", "clear/1.png"], "2_1.png: no clear photo"),
        (["hazy/1_1.png", "clear/1.png", "clear/1.jpg"], "same name"),
        (["train/hazy/1.png", "train/GT/1.png", "test/hazy/1.png", "test/GT/1.png"], "name one of .*test, .*train"),
        (["clear/1.png", "depth/2.png"], "2.png: no clear photo"),
        ([], "holds no images"),
    ],
)
def test_faults_are_named(tmp_path, names, cause):
    touch(tmp_path, *names)
    with pytest.raises(DehazeError, match=cause):
        find_samples(tmp_path)


def test_a_spare_clear_photo_is_named(tmp_path):
    touch(tmp_path, "hazy/1_1.png", "clear/1.png", "clear/2.png")
    assert unpaired_clear(tmp_path, find_samples(tmp_path)) == [tmp_path / "clear/2.png"]


def test_mismatched_and_unreadable_files_are_named(tmp_path):
    touch(tmp_path, "hazy/1.png", "hazy/2.png", "clear/2.png")
    touch(tmp_path, "clear/1.png", size=(16, 12))
    (tmp_path / "hazy/2.png").write_text("not found")
    with pytest.raises(DehazeError, match=r"1.png is 8×6 but .* is 16×12; .*2.png: cannot be read"):
        check_sizes(find_samples(tmp_path))


def test_sots_indoor_is_cropped_and_never_resized(tmp_path):
    touch(tmp_path, "hazy/1400_1.png", "gt/1400.png", size=(620, 460))
    clear = generated_scene(480, 640)
    Image.fromarray(clear).save(tmp_path / "gt/1400.png")
    (sample,) = find_samples(tmp_path)
    check_sizes([sample])
    assert np.array_equal(read_pair(sample)[1], clear[10:-10, 10:-10])


def test_16_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.array([[0, 0x4000, 0x8000]], np.uint16)).save(tmp_path / "grey.png")
    assert np.asarray(read_rgb(tmp_path / "grey.png"))[0, :, 0].tolist() == [0, 0x40, 0x80]
    assert np.asarray(read_depth(tmp_path / "grey.png")).tolist() == [[0, 0.5, 1]]


def test_a_shared_scene_is_found_under_another_name_size_and_format(tmp_path):
    training, test = [tmp_path / f"{seed}.jpg" for seed in range(6)], [tmp_path / "x.png", tmp_path / "0.png"]
    for seed, path in enumerate(training):
        Image.fromarray(generated_scene(120, 160, seed)).save(path, quality=60)
    for seed, path in zip((4, 99), test, strict=True):
        Image.fromarray(generated_scene(120, 160, seed)).resize((100, 75)).save(path)
    assert shared_scenes(training, test) == {training[4]: test[0]}
