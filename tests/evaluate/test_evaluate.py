import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import mlkd
from mlkd.data.scenes import generated_scene, veiled
from mlkd.evaluate.dark_channel import dark_channel_prior
from mlkd.metrics import psnr


def test_json_has_the_default_models_mean_score(pair_folder, mlkd_cli):
    record = json.loads(mlkd_cli("eval", pair_folder, "--json")[1])
    pairs = [
        [np.asarray(Image.open(pair_folder / name)) for name in (f"clear/{n}.png", f"hazy/{n}_1.png")] for n in range(6)
    ]
    assert record["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(c, mlkd.dehaze(h)) for c, h in pairs]))
    assert record["count"] == 6
    assert 0.5 < record["ssim"] < 1
    assert set(record["protocols"]) == {"psnr", "ssim", "ssim_reduced"}


def test_several_methods_share_one_table_csv_and_page(pair_folder, tmp_path, mlkd_cli):
    data, results = tmp_path / "data", tmp_path / "other tool"
    shutil.copytree(pair_folder, data)
    (data / "clear/5.png").rename(data / "clear/=<b>&.png")
    (data / "hazy/5_1.png").rename(data / "hazy/=<b>&_1.png")
    results.mkdir()
    for clear in (data / "clear").iterdir():
        Image.open(clear).save(results / f"{clear.stem}_1-dehazed.bmp")
    methods = ["-m", "general", "--baseline", "input", "--baseline", "dcp", "--results", results]
    _, table, _ = mlkd_cli("eval", data, *methods, "--csv", tmp_path / "s.csv", "--html", tmp_path / "s.html")

    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:6]]
    assert [row[0] for row in rows] == ["general", "input", "dcp", str(results)]
    assert rows[3][1:4] == ["50.00", "1.0000", "1.0000"]
    images = [row["image"] for row in csv.DictReader((tmp_path / "s.csv").read_text().splitlines())]
    assert len(images) == 24
    assert "'=<b>&_1.png" in images
    page = (tmp_path / "s.html").read_text()
    assert "=&lt;b&gt;&amp;_1.png" in page
    assert "<b>" not in page
    assert page.count('src="data:image') == page.count("src=") == 6 * 6


def test_missing_and_misshapen_results_are_named(pair_folder, tmp_path, mlkd_cli):
    shutil.copytree(pair_folder / "hazy", tmp_path / "results")
    Image.new("RGB", (9, 9)).save(tmp_path / "results/3_1.png")
    status, _, message = mlkd_cli("eval", pair_folder, "--results", tmp_path / "results")
    assert (status, "3_1.png is uint8 (9, 9, 3)" in message) == (1, True)
    (tmp_path / "results/3_1.png").unlink()
    assert "has no results for 3_1" in mlkd_cli("eval", pair_folder, "--results", tmp_path / "results")[2]


def test_the_dark_channel_prior_clears_a_scene_that_obeys_it():
    clear = generated_scene(160, 200)
    clear[::5, ::5] = 0
    clear[:20] = 230
    hazy = veiled(clear, 0.8)
    assert psnr(dark_channel_prior(hazy)[60:], clear[60:]) > psnr(hazy[60:], clear[60:]) + 6
    assert dark_channel_prior(np.zeros((1, 1, 3), np.uint8)).tolist() == [[[0, 0, 0]]]
