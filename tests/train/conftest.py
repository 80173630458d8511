import pytest

RECIPE = """
[data]
folders = ['{data}']
crop = 16
batch = 2
validation = 0.2
[budget]
steps = 12
[optimizer]
learning_rate = 2e-3
"""


@pytest.fixture
def recipe_file(tmp_path, pair_folder):
    path = tmp_path / "tiny.toml"
    path.write_text(RECIPE.format(data=pair_folder))
    return path
