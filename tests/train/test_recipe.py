from dataclasses import replace
from pathlib import Path

import pytest

from mlkd import DehazeError
from mlkd.train.recipe import Loss, Optimizer, Recipe, Stage
from mlkd.train.recipe_files import bundled_recipes, load_recipe, parse_setting, with_budget
from mlkd.train.schema import build

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.mark.parametrize("size", "ts")
@pytest.mark.parametrize(("data", "epochs"), [("its", 300), ("ots", 30)])
def test_the_papers_recipes_follow_section_4_1(data, epochs, size):
    recipe = load_recipe(RECIPES / "paper" / f"{data}-{size}.toml")
    assert recipe.stage == (Stage(epochs=epochs, crop=256, batch=16, rate=(2e-4, 0), warm_up=0, frozen_norm=0),)
    assert (recipe.optimizer, recipe.loss) == (Optimizer("adamw", (0.9, 0.999), clip=None), Loss(1, 0, 0, 0, 0, 0, 0))
    assert (recipe.model.network, recipe.model.working_size) == (f"mlkd-{size}", None)


def test_without_a_recipe_the_papers_for_ots_applies():
    default, paper = load_recipe(None), load_recipe(Path("paper/ots-t"))
    assert (default.stage, default.optimizer, default.loss) == (paper.stage, paper.optimizer, paper.loss)


def test_an_unknown_name_lists_the_bundled_recipes():
    with pytest.raises(DehazeError, match=r"neither a file nor a bundled recipe: finetune; try .*fine-tune"):
        load_recipe(Path("finetune"))


def test_a_budget_is_shared_among_the_stages_as_before():
    recipe = load_recipe(Path("outdoor"))
    assert [stage.steps for stage in with_budget(recipe, steps=100).stage] == [25, 20, 24, 20, 11]
    assert [stage.crop for stage in with_budget(recipe, steps=2).stage] == [32, 80]
    assert sum(stage.minutes for stage in with_budget(recipe, minutes=3).stage) == pytest.approx(3)


@pytest.mark.parametrize("name", bundled_recipes())
def test_the_recipe_on_a_card_rebuilds_the_recipe(name):
    recipe = load_recipe(Path(name))
    start = recipe.model.start_from and Path(recipe.model.start_from).name  # a card holds no paths
    public = replace(recipe, data=replace(recipe.data, folders=()), model=replace(recipe.model, start_from=start))
    assert build(Recipe, recipe.to_table()) == public


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("stage.rat=1", "unknown key stage.rat; try rate"),
        ("colour=1", "unknown key colour"),
        ("weather.fog.densty=[0,1]", "unknown key weather.fog.densty"),
        ("stage.batch=1.5", "stage.batch must be int"),
        ("stage.batch=true", "stage.batch must be int"),
        ("stage.batch=0", "at least 1"),
        ("stage.crop=0", "from 8 to"),
        ("stage.aspects=[]", "must not be empty"),
        ("stage.weather=['sleet']", "names sleet"),
        ("stage=[]", "needs stages"),
        ("stage=[{steps=1},{epochs=1}]", "same unit"),
        ("data.early=[{until=0.5},{until=0.4}]", "until must rise"),
        ("weather.fog.share=-1", "weather.fog.share must be at least 0"),
        ("weather.fog.sky_share=0", "a share above 0"),
        ("weather.fog.contrast=[0,1]", "contrast must be from 0.01 to 10, not 0"),
        ("weather.fog.density=[0,nan]", "density must be from 0"),
        ("camera.jpeg_quality=[50,101]", "from 1 to 100"),
        ("data.inputs=somewhere", "go together"),
        ("optimizer.betas=[0.9]", "a list of 2"),
        ("optimizer.name=sgd", "one of adamw, muon"),
        ("stage={steps=1,epochs=1}", "exactly one"),
    ],
)
def test_a_fault_names_the_file_and_the_key(recipe_file, setting, cause):
    with pytest.raises(DehazeError, match=f"tiny.toml: .*{cause}"):
        load_recipe(recipe_file, [parse_setting(setting)])


def test_a_recipe_saved_by_notepad_is_the_same(recipe_file):
    plain = load_recipe(recipe_file)
    recipe_file.write_text(recipe_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(recipe_file) == plain


@pytest.mark.parametrize(
    ("text", "cause"),
    [("extends = 'a.toml'", "extends itself"), ("format_version = 99", "newer mlkd"), ("[data", "line 1|end of")],
)
def test_a_broken_file_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(DehazeError, match=cause):
        load_recipe(tmp_path / "a.toml")
