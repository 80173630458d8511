from dataclasses import replace

import pytest
import torch

from mlkd import DehazeError
from mlkd.core.architecture import PAPER_ARCHITECTURES
from mlkd.nn import build_network
from mlkd.nn.blocks import SKFusion
from mlkd.nn.depthwise import DepthwiseConv


def count(architecture):
    return sum(parameter.numel() for parameter in build_network(architecture).parameters())


@pytest.mark.parametrize(("name", "paper"), [("mlkd-t", 364_000), ("mlkd-s", 676_000)])
def test_parameter_counts_are_the_papers(name, paper):
    assert count(name) == pytest.approx(paper, rel=0.02)


def test_split_h2_has_43_percent_fewer_parameters_than_expand_h4():
    expanded = replace(PAPER_ARCHITECTURES["mlkd-t"], heads=4, expand=True)
    assert 1 - count("mlkd-t") / count(expanded) == pytest.approx(0.43, abs=0.01)


@pytest.mark.parametrize("size", [(1, 1), (5, 18), (16, 16)])
def test_an_untrained_network_returns_its_input_at_any_size(size):
    image = torch.rand(2, 3, *size) * 2 - 1
    assert torch.equal(build_network("mlkd-t").eval()(image), image)


@pytest.mark.parametrize("change", [{"heads": 1}, {"heads": 4}, {"shuffle": False}])
def test_heads_and_shuffle_change_the_function_of_the_same_weights(random_model, change):
    network, _ = random_model()
    other = build_network(replace(network.architecture, **change)).eval()
    assert not other.load_state_dict(network.state_dict(), strict=False).missing_keys
    image = torch.rand(1, 3, 32, 32) * 2 - 1
    assert (network(image) - other(image)).abs().max() > 1e-3


def test_sk_fusion_is_a_softmax_over_its_branches():
    torch.manual_seed(0)
    fusion, decoded, encoded = SKFusion(16), torch.randn(2, 16, 4, 4) + 2, torch.randn(2, 16, 4, 4)
    skipped = fusion.skip(encoded)
    summary = fusion.squeeze(decoded + skipped)
    shares = torch.stack([fusion.decoded_logit(summary), fusion.skipped_logit(summary)]).softmax(0)
    torch.testing.assert_close(fusion(decoded, encoded), decoded + shares[0] * decoded + shares[1] * skipped)


@pytest.mark.parametrize(("kernel", "dilation"), [(5, 1), (7, 1), (7, 3)])
@pytest.mark.parametrize("shape", [(9, 14), (4, 6), (1, 1)])
def test_fast_depthwise_gradients_are_pytorchs(kernel, dilation, shape):
    torch.manual_seed(0)
    layer = DepthwiseConv(6, kernel, dilation)
    features = torch.randn(3, 6, *shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    upstream = torch.randn(3, 6, *shape)
    fast, plain = (
        (result, *torch.autograd.grad(result, (features, layer.weight, layer.bias), upstream))
        for result in (layer(features), torch.nn.Conv2d.forward(layer, features))
    )
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("kernel", "dilation"), [(5, 1), (7, 3)])
def test_depthwise_gradients_survive_mixed_precision(kernel, dilation):
    torch.manual_seed(0)
    layer = DepthwiseConv(6, kernel, dilation)
    features, upstream = torch.randn(2, 3, 6, 40, 52)
    sources = (features.requires_grad_(), layer.weight, layer.bias)
    exact = torch.autograd.grad(layer(features), sources, upstream)
    with torch.autocast("cpu", torch.bfloat16):
        result = layer(features.bfloat16())
    for rough, true in zip(torch.autograd.grad(result.float(), sources, upstream), exact, strict=True):
        assert (rough - true).norm() < 0.02 * true.norm()


def test_impossible_architectures_are_named():
    with pytest.raises(DehazeError, match="mlkd-t, mlkd-s"):
        build_network("mlkd-xl")
    with pytest.raises(DehazeError, match="5 heads"):
        replace(PAPER_ARCHITECTURES["mlkd-t"], heads=5)
