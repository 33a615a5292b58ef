import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from mnemogym.agents.winn.backbone import load
from mnemogym.agents.winn.distill import colour_histograms
from mnemogym.agents.winn.network import _stage
from mnemogym.envs.stimuli import scenes


@pytest.fixture
def teacher(folder):
    """Random weights under ResNet-18's names, with fewer channels."""
    torch.manual_seed(0)
    blocks = [f"layer{stage}.{block}" for stage in (1, 2) for block in (0, 1)]
    pairs = [(f"{block}.conv{i}", f"{block}.bn{i}") for block in blocks for i in (1, 2)]
    pairs += [("conv1", "bn1"), ("layer2.0.downsample.0", "layer2.0.downsample.1")]
    weights = {}
    for conv, norm in pairs:
        weights[f"{conv}.weight"] = torch.randn(4, 3 if conv == "conv1" else 4, 3, 3) / 5
        weights |= {f"{norm}.{k}": v for k, v in torch.nn.BatchNorm2d(4).state_dict().items()}
    save_file(weights, folder / "teacher.safetensors")
    return "teacher.safetensors"


def decoded(backbone, factor):
    """Return the accuracy of a ridge classifier on the last map, for scenes it has not seen."""
    rows = np.random.default_rng(0).integers(scenes.SCENES, size=600)
    images = torch.tensor(np.stack([scenes.draw(row) for row in rows])).permute(0, 3, 1, 2)
    x = torch.nn.Sequential(*map(_stage, load(backbone)))(images / 127.5 - 1).detach().flatten(1)
    kernel, levels = (x @ x[:400].T).numpy(), scenes.levels(rows)[:, factor]
    weights = np.linalg.solve(kernel[:400] + np.eye(400), np.eye(10)[levels[:400]])
    return ((kernel[400:] @ weights).argmax(axis=1) == levels[400:]).mean()


@pytest.mark.parametrize("name", ["scenes", "generic"])
def test_the_shipped_backbones_keep_object_hue_and_shape(name):
    assert sum(layer.weight.size + layer.bias.size for layer in load(name)) == 61_808
    assert min(decoded(name, 2), decoded(name, 4)) > 0.85


def test_a_red_cell_fills_the_red_bin():
    red = torch.tensor([1.0, -1, -1])[None, :, None, None].expand(1, 3, 8, 8)
    # By hand: a channel's nearest bin has 1 / (1 + exp(-(2/3)^2 / 0.18) + ...) = 0.9219.
    assert colour_histograms(red)[0, 3 * 16, 0, 0] == pytest.approx(0.9219**3, abs=1e-3)


@pytest.mark.parametrize("images", ["scenes", "generic"])
def test_the_command_writes_the_same_usable_backbone_each_time(cli, folder, teacher, images):
    words = ("distill", "--images", images, "--teacher", teacher, "--count", 16, "--steps", 20)
    assert [cli(*words, "--out", name)[0] for name in ("a", "b")] == [0, 0]
    assert (folder / "a").read_bytes() == (folder / "b").read_bytes()
    assert decoded("a", 0) > 0.8
    status, output = cli(*words, "--out", "a")
    assert (status, "a exists" in output) == (2, True)


def test_a_wrong_teacher_is_refused(cli):
    save_file({"weight": torch.zeros(1)}, "other")
    for file, message in (("other", "is not ResNet-18"), ("absent", "Cannot read")):
        status, output = cli("distill", "--teacher", file, "--out", "a")
        assert (status, message in output) == (2, True)
