"""Train one weight file, and replace the shipped one only if the new one is better."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer

from training.loop import create_network, inherit, train, validate
from training.recipes import RECIPES
from upsight_common.files import replacing
from upsight_sink.sr.neural.network import WEIGHTS
from upsight_sink.sr.neural.torch_network import TorchNetwork


def _read(path: Path) -> TorchNetwork:
    return TorchNetwork.from_arrays(np.load(path))


def main(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(RECIPES)}.")],
    data: Annotated[Path, typer.Option(help="The folder of training pictures.")],
    steps: Annotated[int | None, typer.Option(help="Instead of the recipe's.")] = None,
    rate: Annotated[float | None, typer.Option(help="The learning rate, instead of the recipe's.")] = None,
    start: Annotated[
        str | None, typer.Option(help="Begin from these shipped weights, not from scratch.")
    ] = None,
    seed: int = 0,
    checkpoints: Path = Path("checkpoints"),
) -> None:
    """Train one weight file. Run the same command again to resume it."""
    if not {name, start or name} <= RECIPES.keys():
        raise typer.BadParameter(f"choose one of {', '.join(RECIPES)}")
    recipe = replace(RECIPES[name], steps=steps or RECIPES[name].steps, rate=rate or RECIPES[name].rate)
    shipped = WEIGHTS / f"{name}.npz"
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    network = create_network(recipe)
    if start:
        inherit(network, _read(WEIGHTS / f"{start}.npz"))
    checkpoints.mkdir(parents=True, exist_ok=True)
    checkpoint = (
        checkpoints / f"{name}-{recipe.steps}-{recipe.rate}-{seed}{f'-from-{start}' if start else ''}.pt"
    )
    train(network, recipe, recipe.examples(data, False), checkpoint, seed)

    held_out = recipe.examples(data, True)
    loss = validate(network, recipe, held_out)
    print(f"held-out loss {loss:.4f}")
    if shipped.exists() and (old_loss := validate(_read(shipped), recipe, held_out)) <= loss:
        print(f"kept {shipped.name}, whose loss is {old_loss:.4f}")
        return
    with replacing(shipped) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **network.to_arrays())
    print(f"wrote {shipped.name}")


if __name__ == "__main__":
    typer.run(main)
