"""The network that a run starts from, and the card that it will get."""

from dataclasses import replace
from pathlib import Path

import torch

from mlkd.core.architecture import paper_architecture
from mlkd.core.card import ModelCard
from mlkd.nn.network import MLKDNet
from mlkd.nn.storage import load_network
from mlkd.train.corpus import Corpus
from mlkd.train.recipe import Model, Recipe
from mlkd.weights import WEIGHTS_FILE, locate, read_card


def _untrained(model: Model, seed: int) -> MLKDNet:
    torch.manual_seed(seed)
    switches = ("heads", "expand", "shuffle", "pool", "guided", "relights", "measures")
    return MLKDNet(replace(paper_architecture(model.network), **{name: getattr(model, name) for name in switches}))


def _described(corpus: Corpus) -> str:
    kind = "pairs" if corpus.training[0].hazy else "clear photos with synthetic haze"
    return f"{len(corpus.training):,} {kind}, of the user's choice."


def starting_point(recipe: Recipe, corpus: Corpus, folder: Path) -> tuple[MLKDNet, ModelCard]:
    sources, terms = recipe.data.description or _described(corpus), recipe.data.terms
    if (folder / WEIGHTS_FILE).exists():  # the model that a resumed run was tuned from may have changed since
        card = read_card(folder / WEIGHTS_FILE)
        network = load_network(folder / WEIGHTS_FILE, card)
        working_size, sources, terms = card.working_size, card.data, card.terms
    elif recipe.model.start_from:
        path = locate(recipe.model.start_from)
        base = read_card(path)
        network, working_size = load_network(path, base), base.working_size
        if (sources, terms) != (base.data, base.terms) or not recipe.data.description:
            sources = f"{sources} Fine-tuned from {base.name}, whose data was: {base.data}"
            terms = f"{terms} For {base.name}: {base.terms}".strip()
    else:
        network, working_size = _untrained(recipe.model, recipe.seed), recipe.model.working_size
    return network, ModelCard(
        name=recipe.name,
        architecture=network.architecture,
        working_size=working_size,
        description=recipe.description,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        data=sources,
        terms=terms,
        recipe=recipe.to_table(),
    )
