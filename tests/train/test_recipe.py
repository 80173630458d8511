from dataclasses import replace
from pathlib import Path

import pytest

from mlkd import DehazeError
from mlkd.train.recipe import Budget, Loss, Optimizer, Recipe, load_recipe, parse_setting
from mlkd.train.schema import build

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.mark.parametrize("size", "ts")
@pytest.mark.parametrize(("data", "epochs"), [("its", 300), ("ots", 30)])
def test_the_papers_recipes_follow_section_4_1(data, epochs, size):
    for recipe in (load_recipe(RECIPES / "paper" / f"{data}-{size}.toml"), load_recipe(None)):
        assert recipe.optimizer == Optimizer("adamw", 2e-4, (0.9, 0.999), warm_up=0, clip=None, frozen_norm=0)
        assert (recipe.data.batch, recipe.data.crop, recipe.loss) == (16, 256, Loss(1, 0, 0, 0))
    recipe = load_recipe(RECIPES / "paper" / f"{data}-{size}.toml")
    assert (recipe.model.network, recipe.model.working_size) == (f"mlkd-{size}", None)
    assert recipe.budget == Budget(epochs=epochs)


@pytest.mark.parametrize("path", sorted(RECIPES.rglob("*.toml")), ids=lambda path: path.stem)
def test_the_recipe_on_a_card_rebuilds_the_recipe(path):
    recipe = load_recipe(path)
    assert build(Recipe, recipe.to_table()) == replace(recipe, data=replace(recipe.data, folders=()))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("optimizer.learning_rat=1", "unknown key optimizer.learning_rat; try learning_rate"),
        ("colour=1", "unknown key colour"),
        ("haze.weather=[{densty=[0,1]}]", "unknown key haze.weather.densty"),
        ("data.batch=1.5", "data.batch must be int"),
        ("data.batch=true", "data.batch must be int"),
        ("data.batch=0", "at least 1"),
        ("data.early=[{until=0.5,crop=0}]", "at least 8"),
        ("data.early=[{until=0.5},{until=0.4}]", "until must rise"),
        ("data.early=[{crop=8}]", "data.early.until is missing"),
        ("haze.weather=[{share=2},{share=-1}]", "none below"),
        ("haze.weather=[{sky_share=0}]", "needs a share above 0"),
        ("haze.weather=[{contrast=[0,1]}]", "contrast must be above 0"),
        ("optimizer.restart=1", "from 0 to below 1"),
        ("optimizer.betas=[0.9]", "a list of 2"),
        ("optimizer.name=sgd", "one of adamw, muon"),
        ("budget={steps=1,epochs=1}", "exactly one"),
        ("format_version=2", "newer mlkd"),
    ],
)
def test_a_fault_names_the_file_and_the_key(recipe_file, setting, cause):
    with pytest.raises(DehazeError, match=f"tiny.toml: .*{cause}"):
        load_recipe(recipe_file, [parse_setting(setting)])


def test_a_recipe_saved_by_notepad_is_the_same(recipe_file):
    plain = load_recipe(recipe_file)
    recipe_file.write_text(recipe_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(recipe_file) == plain


@pytest.mark.parametrize(("text", "cause"), [("extends = 'a.toml'", "extends itself"), ("[data", "line 1|end of")])
def test_a_broken_file_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(DehazeError, match=cause):
        load_recipe(tmp_path / "a.toml")
