"""Train one weight file, and replace the shipped one only if the new one is better."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer

from training.initialization import create_network, inherit
from training.loop import train, validate
from training.pruning import density_of
from training.recipes import RECIPES
from upsight_common.files import replacing
from upsight_sink.sr.neural.network.torch_network import TorchNetwork
from upsight_sink.sr.neural.network.weights import WEIGHTS


def _read(path: Path) -> TorchNetwork:
    return TorchNetwork.from_arrays(np.load(path))


def main(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(RECIPES)}.")],
    data: Annotated[Path, typer.Option(help="The folder of training images.")],
    steps: Annotated[int | None, typer.Option(min=1, help="Instead of the recipe's.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Crops per step; 8 suits a CPU.")] = None,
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
    changes = {"steps": steps, "batch": batch, "rate": rate}
    recipe = replace(RECIPES[name], **{field: value for field, value in changes.items() if value})
    shipped = WEIGHTS / f"{name}.npz"
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    network = create_network(recipe)
    if start:
        inherit(network, _read(WEIGHTS / f"{start}.npz"))
    checkpoints.mkdir(parents=True, exist_ok=True)
    run = f"{name}-{recipe.steps}x{recipe.batch}-{recipe.rate}-{seed}{f'-from-{start}' if start else ''}"
    train(network, recipe, recipe.examples(data, False), checkpoints / f"{run}.pt", seed)

    rivals = [_read(shipped)] if shipped.exists() else []
    loss, *old_losses = validate([network, *rivals], recipe, recipe.examples(data, True))
    print(f"held-out loss {loss:.4f}", *(f"against {old:.4f}" for old in old_losses))
    # One that is denser than the recipe allows may well be better, but is too slow.
    if rivals and old_losses[0] <= loss and density_of(rivals[0]) <= recipe.density:
        print(f"kept {shipped.name}")
        return
    with replacing(shipped) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **network.to_arrays())
    print(f"wrote {shipped.name}")


if __name__ == "__main__":
    typer.run(main)
