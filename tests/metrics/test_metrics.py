import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from mlkd.data.scenes import generated_scene, veiled
from mlkd.metrics import CEILING_DB, psnr, reduced_ssim, ssim


def reference_ssim(a, b):
    return structural_similarity(
        a, b, channel_axis=2, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )


@given(st.integers(11, 90), st.integers(11, 90), st.floats(0.2, 3))
def test_both_agree_with_scikit_image(height, width, density):
    clear = generated_scene(height, width)
    hazy = veiled(clear, density)
    assert psnr(hazy, clear) == pytest.approx(peak_signal_noise_ratio(clear, hazy))
    assert ssim(hazy, clear) == pytest.approx(reference_ssim(hazy, clear))


def test_the_reduced_protocol_pools_as_pytorch_does():
    clear = generated_scene(413, 551)
    noisy = (clear + np.random.default_rng(0).normal(0, 12, clear.shape)).clip(0, 255).astype(np.uint8)
    pooled = [
        torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(image).permute(2, 0, 1).double(), (206, 275))
        for image in (noisy, clear)
    ]
    assert reduced_ssim(noisy, clear) == pytest.approx(reference_ssim(*(x.permute(1, 2, 0).numpy() for x in pooled)))
    assert reduced_ssim(noisy, clear) > ssim(noisy, clear) + 0.03


def test_an_exact_match_is_finite_even_at_one_pixel():
    pixel = np.full((1, 1, 3), 9, np.uint8)
    assert (psnr(pixel, pixel), ssim(pixel, pixel)) == (CEILING_DB, pytest.approx(1))
