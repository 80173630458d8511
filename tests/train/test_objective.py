import pytest
import torch

from mlkd.data.synthesis import Lesson
from mlkd.nn import Architecture, build_network
from mlkd.train.objective import Objective
from mlkd.train.optimizers import Muon
from mlkd.train.recipe import Loss

GREY = torch.full((2, 3, 16, 16), 0.5)


def network_giving(*field):
    shape = Architecture((0, 0, 0, 0, 0), (4, 4, 4, 4, 4), pool=4, guided=True, relights=True, measures=True)
    network = build_network(shape)
    network.head.bias.data = torch.tensor(field, dtype=torch.float32)
    return network


def loss(network, lesson, **weights):
    return Objective(network, Loss(**weights), mixed_precision=False)(lesson).item()


def test_each_field_has_its_own_target_and_the_last_channel_is_the_veil():
    network = network_giving(0, 0.2, 0.2, 0.2, 0, -0.4, -0.4, -0.4, 0.3)
    lesson = Lesson(GREY, (GREY - 0.1, GREY + 0.2), torch.full((2, 1, 8, 8), 0.3))
    assert loss(network, lesson, veil=1) == pytest.approx(0, abs=1e-6)
    assert loss(network, lesson._replace(targets=lesson.targets[::-1])) == pytest.approx(0.6)
    assert loss(network, lesson._replace(veil=lesson.veil * 2), veil=1) == pytest.approx(0.6)


def test_a_cast_costs_and_a_change_of_brightness_does_not():
    lesson = Lesson(GREY, (GREY,))
    darker, greener = (network_giving(*[0, *offsets] * 2, 0) for offsets in ((0.1, 0.1, 0.1), (0.1, -0.2, 0.1)))
    assert loss(darker, lesson, cast=1) == pytest.approx(loss(darker, lesson))
    assert loss(greener, lesson, cast=1) == pytest.approx(2 * loss(greener, lesson))


def test_a_black_bar_may_be_driven_below_black_and_not_above():
    bars = Lesson(GREY * 0, (GREY * 0,), covered=torch.ones(2, 1, 16, 16))
    assert loss(network_giving(*[0, 0.2, 0.2, 0.2] * 2, 0), bars) == 0
    assert loss(network_giving(*[0, -0.2, -0.2, -0.2] * 2, 0), bars) > 0


def test_twins_are_compared_outside_the_distraction():
    covered = torch.zeros(2, 1, 16, 16)
    covered[1, :, :, :8] = 1
    network = network_giving(*[0] * 9)
    for columns, differs in ((slice(0, 8), False), (slice(8, 16), True)):
        hazy = GREY.clone()
        hazy[1, :, :, columns] = 0.7
        lesson = Lesson(hazy, (GREY,), covered=covered, twins=1)
        assert (loss(network, lesson, twins=1) > loss(network, lesson)) == differs


def test_the_rim_is_what_twins_differ_by_right_beside_the_distraction():
    grey, covered = torch.full((2, 3, 64, 64), 0.5), torch.zeros(2, 1, 64, 64)
    covered[1, :, :, :8] = 1
    network = network_giving(*[0] * 9)
    for columns, counts in ((slice(0, 8), False), (slice(8, 12), True), (slice(40, 64), False)):
        hazy = grey.clone()
        hazy[1, :, :, columns] = 0.7
        lesson = Lesson(hazy, (grey,), covered=covered, twins=1)
        assert (loss(network, lesson, rim=1) > loss(network, lesson)) == counts


def test_a_field_that_lifts_black_on_a_distraction_costs_though_the_mean_is_right():
    lesson, flattening = (
        Lesson(GREY, (GREY,), covered=torch.ones(2, 1, 16, 16)),
        network_giving(*[-0.2, 0, 0, 0] * 2, 0),
    )
    assert loss(flattening, lesson) == 0
    assert loss(flattening, lesson, black=1) == pytest.approx(0.2)
    assert loss(flattening, lesson._replace(covered=lesson.covered * 0), black=1) == 0
    assert loss(network_giving(*[0.2, 0, 0, 0] * 2, 0), lesson, black=1) == 0


def test_muon_updates_filters_of_one_shape_together_as_it_would_alone():
    torch.manual_seed(0)
    gradients = [torch.randn(shape) * scale for shape in ((4, 6, 1, 1), (9, 2, 2, 2)) for scale in (1, 100)]

    def stepped(chosen):
        weights = [torch.zeros_like(gradient) for gradient in chosen]
        for weight, gradient in zip(weights, chosen, strict=True):
            weight.grad = gradient
        optimizer = Muon(weights, weight_decay=0)
        optimizer.param_groups[0]["lr"] = 1
        optimizer.step()
        return weights

    for together, gradient in zip(stepped(gradients), gradients, strict=True):
        torch.testing.assert_close(together, stepped([gradient])[0], atol=1e-4, rtol=0)
        strengths = torch.linalg.svdvals(together.flatten(1))
        assert strengths.max() < 2 * strengths.min()
