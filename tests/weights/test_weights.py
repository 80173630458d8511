import json
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

import mlkd
from mlkd import DehazeError, Dehazer
from mlkd.export.exporter import untrained_weights
from mlkd.graph.folding import read_graph
from mlkd.graph.stored import multiply_accumulates
from mlkd.nn.storage import load_network
from mlkd.train.migration import upgraded
from mlkd.train.recipe import Recipe
from mlkd.train.recipe_files import load_recipe
from mlkd.train.schema import build
from mlkd.weights import locate, read_metadata


@pytest.mark.parametrize("card", mlkd.list_models(), ids=lambda card: card.name)
def test_a_bundled_card_is_true(card, mlkd_cli):
    recipe, trained = load_recipe(Path(card.recipe["name"])), build(Recipe, upgraded(card.recipe))
    assert list(trained.weather.values()) == list(recipe.weather.values())  # format 1 had no names for them
    assert replace(trained, weather=recipe.weather).to_table() == recipe.to_table()
    assert card.steps == sum(stage.steps for stage in recipe.stage)
    assert card.parameters == sum(p.numel() for p in load_network(locate(card.name), card).parameters()) < 700_000
    assert card.terms in " ".join(mlkd_cli("models")[1].split())
    assert json.loads(mlkd_cli("models", card.name, "--json")[1])[0]["scores"] == card.scores


def test_norms_and_shuffles_are_folded_away():
    assert not {node.operator for node in read_graph(locate("general")).nodes} & {
        "BatchNormalization",
        "ChannelShuffle",
    }


@pytest.mark.parametrize(("name", "paper"), [("mlkd-t", 3.84e9), ("mlkd-s", 7.19e9)])
def test_multiply_accumulates_are_pytorchs_count_and_near_table_2(name, paper):
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with untrained_weights(name) as path, FlopCounterMode(display=False) as counter:
        mlkd.nn.build_network(name).to("meta")(torch.zeros(1, 3, 256, 256, device="meta"))
        assert 2 * multiply_accumulates(path, 256, 256) == counter.get_total_flops()
    assert 0.92 * paper < counter.get_total_flops() / 2 < paper


@pytest.mark.parametrize("suffix", [".safetensors", ".onnx", ".pth"])
@pytest.mark.parametrize("length", [0, 900_000])
def test_an_empty_or_cut_off_model_is_named(tmp_path, suffix, length):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(locate("general").read_bytes()[:length])
    with pytest.raises(DehazeError, match=f"model{suffix}: (cannot be read|not an ONNX file)"):
        Dehazer(path)


def test_foreign_newer_and_incomplete_files_are_named(tmp_path):
    tensors, metadata = load_file(locate("general")), read_metadata(locate("general"))
    newer = json.dumps({**json.loads(metadata["mlkd.card"]), "format_version": 99})
    for arrays, fields, cause in (
        (tensors, {}, "no valid mlkd model card"),
        (tensors, {**metadata, "mlkd.card": newer}, "needs a newer mlkd"),
        (
            {name: array for name, array in tensors.items() if name != "head.bias"},
            metadata,
            "lacks the tensor head.bias",
        ),
    ):
        save_file(arrays, tmp_path / "m.safetensors", fields)
        with pytest.raises(DehazeError, match=cause):
            Dehazer(tmp_path / "m.safetensors")
