"""The recipes, on a few made-up images."""

# ruff: noqa: E402

from copy import deepcopy
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra: make test EXTRAS=test,train")

from tests.sr.photographs import photograph
from training import dataset, loop, pooling
from training.distillation import answer_of
from training.footage import Footage
from training.initialization import create_network, inherit
from training.pruning import density_of
from training.recipes import RECIPES
from upsight_common.degradation import Degradation
from upsight_sink.sr.neural.degradation import estimator
from upsight_sink.sr.neural.network.torch_network import TorchNetwork
from upsight_sink.sr.neural.network.weights import WEIGHTS, conditioning_for
from upsight_sink.sr.noise import Noise


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, view = tmp_path_factory.mktemp("data"), cv2.resize(photograph(True), (420, 300))
    for index in range(3):
        files = {f"t91/{index}.png": view, f"bsd400/{index}.png": view[:180, :180, 1]}
        files[f"photos/{index}.png"] = view
        scene = {"view1": view, "view5": np.roll(view, -4, 1), "disp1": view[..., 0] * 0 + 12}
        files |= {
            f"stereo_third/{index}/{name}.png": plane
            for name, plane in (scene | {"disp5": scene["disp1"]}).items()
        }
        for name, image in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name), image)
    (folder / "clips").mkdir()
    with av.open(str(folder / "clips/pan.mp4"), "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "ultrafast"}, width=420, height=300)
        for step in range(110):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(view, step, 1), "bgr24")))
        file.mux(stream.encode())
    return folder


def shipped(name):
    return TorchNetwork.from_arrays(np.load(WEIGHTS / f"{name}.npz"))


TINY = replace(RECIPES["live-luma"], depth=2, steps=60, batch=2, reuse=1, shares={2: 0.7, 3: 0.3}, rate=0.02)


def trained(data, checkpoint, make, recipe=TINY):
    torch.manual_seed(0)
    network = create_network(TINY)
    untrained = deepcopy(network)
    with torch.compiler.set_stance("force_eager"):
        loop.train(network, recipe, make, checkpoint, seed=0)
    after, before = loop.validate([network, untrained], TINY, TINY.examples(data, True), 10)
    assert after < before
    return network.to_arrays()


def test_every_weight_file_has_a_recipe_and_all_are_small():
    assert {path.stem for path in WEIGHTS.iterdir()} == {*RECIPES, "optics-pooling"}
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 5e6


@pytest.mark.parametrize("name", RECIPES)
def test_the_kernels_run_what_pytorch_trained(name, data):
    scale = min(RECIPES[name].ends)
    example = RECIPES[name].examples(data, False)(np.random.default_rng(1), scale)
    features, conditioning = torch.tensor(example.features.copy()), torch.tensor(example.conditioning)
    with torch.no_grad():
        wanted = shipped(name)(features[None].float(), conditioning[None].float(), scale)[0].numpy()
    assert abs(answer_of(name, example, scale) - wanted).mean() < 0.02 * wanted.std() + 0.1
    assert density_of(shipped(name)) <= RECIPES[name].density


@pytest.mark.parametrize("name", ["live-video", "live-mixed"])
def test_a_teachers_answer_stands_in_for_the_truth(name, data):
    recipe, scores = RECIPES[name], []
    for teacher in recipe.teacher, None:
        make = replace(recipe, teacher=teacher).examples(data, False)
        scores += loop.validate([shipped(name)], recipe, make, 3)
    assert scores[0] == pytest.approx(scores[1], abs=0.5)


def test_exported_weights_are_a_copy_that_loads_back():
    network, conditioning = shipped("chroma"), torch.tensor([conditioning_for(Degradation(2, 1.0), Noise(3))])
    features, arrays = torch.randint(-50, 50, (1, 12, 8, 8)).float(), network.to_arrays()
    before = network(features, conditioning, 2)
    network.load_state_dict(create_network(RECIPES["chroma"]).state_dict())
    torch.testing.assert_close(TorchNetwork.from_arrays(arrays)(features, conditioning, 2), before)


def test_a_larger_network_can_begin_where_a_smaller_one_ended():
    parent, conditioning = shipped("chroma"), torch.tensor([conditioning_for(Degradation(2, 1.0), Noise(3))])
    network, features = TorchNetwork({2: (16, 11)}, 32, 9), torch.randint(-50, 50, (1, 16, 8, 8)).float()
    inherit(network, parent)
    wanted = parent(features[:, :12], conditioning, 2)
    torch.testing.assert_close(network(features, conditioning, 2)[:, :8], wanted, atol=0.05, rtol=0)


def test_training_learns_and_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "DEVICE", torch.device("cpu"))
    monkeypatch.setattr(loop, "_STEPS_PER_ROUND", 20)
    monkeypatch.setattr(loop, "_STEPS_PER_BASIS", 15)
    make = TINY.examples(data, False)

    def interrupted(rng, scale):
        if (tmp_path / "stopped.pt").exists():
            raise InterruptedError
        return make(rng, scale)

    monkeypatch.setattr(dataset, "usable_cores", lambda: 1)
    with pytest.raises(InterruptedError):
        trained(data, tmp_path / "stopped.pt", interrupted)
    resumed = trained(data, tmp_path / "stopped.pt", make)
    monkeypatch.setattr(dataset, "usable_cores", lambda: 3)
    np.testing.assert_equal(resumed, trained(data, tmp_path / "whole.pt", make))


def test_pruning_reaches_its_density_and_the_network_still_learns(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_STEPS_PER_BASIS", 5)
    recipe = replace(TINY, density=0.5)
    arrays = trained(data, tmp_path / "pruned.pt", recipe.examples(data, False), recipe)
    assert 0.45 < density_of(TorchNetwork.from_arrays(arrays)) <= 0.5


def test_the_estimator_runs_the_second_stage_that_was_fitted(data, monkeypatch):
    rng, footage = np.random.default_rng(0), Footage(data)
    examples = [pooling.example(rng, footage) for _ in range(6)]
    arrays = pooling.fit(examples, steps=40)
    monkeypatch.setattr(estimator, "read_weights", lambda name: arrays)
    truth = np.array([each.truth for each in examples])
    before = [each.evidence[: estimator.VALUES] for each in examples]
    after = [
        estimator.judge(each.evidence, estimator.edge_votes(each.edges), each.tiles) for each in examples
    ]
    assert abs(after - truth).mean() < 0.6 * abs(before - truth).mean()


def test_crops_keep_an_examples_planes_together():
    places = torch.arange(3 * 6 * 7).view(3, 1, 6, 7)
    whole = dataset.Batch(torch.arange(3)[:, None], places.repeat(1, 2, 1, 1), -places, places[:, :0])
    conditioning, features, target, details = whole.crops(500, 4)
    corners = features[:, :1, :1, :1]
    assert len(corners.unique()) == 3 * 3 * 4
    assert (features == corners + places[0, :, :4, :4]).all()
    assert (target == -features).all()
    assert (conditioning.flatten() == corners.flatten() // 42).all()
    assert details.shape == (500, 0, 4, 4)
