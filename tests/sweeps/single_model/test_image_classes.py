"""The one-model commands match class folders with a model's outputs."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from dlqa_core import InputError
from sweeps import audit_images

PATTERNS = np.random.default_rng(1).choice([30, 220], (1000, 8, 8)).astype(np.uint8)


def matcher(count):
    """Return a module whose output k is the likeness to pattern k."""
    layer = nn.Linear(64, count)
    layer.weight.data = torch.tensor(PATTERNS[:count]).flatten(1) / 255 - 0.5
    layer.bias.data = -0.5 * layer.weight.data.sum(dim=1)
    return nn.Sequential(nn.Flatten(), layer)


def folders(root, outputs, each=2):
    """Write a folder for each name, with the pattern of its output, or empty if that is None."""
    for name, output in outputs.items():
        (root / name).mkdir(parents=True)
        for number in range(0 if output is None else each):
            Image.fromarray(PATTERNS[output]).save(root / name / f"{number}.png")
    return root


def audited(root, model, **options):
    return audit_images(root, model=model, **{"epsilon": 0, "detector": "none"} | options)


NUMBERS = [str(number) for number in range(12)]


@pytest.mark.parametrize(
    ("outputs", "count", "said"),
    [
        ({name: int(name) for name in NUMBERS}, 12, "taken in numeric order"),
        ({name: at for at, name in enumerate(sorted(NUMBERS))}, 12, "taken in torchvision's order"),
        ({f"type{at + 1}": at for at in range(12)}, 12, "taken in numeric order"),
        ({str(at + 1): at for at in range(12)}, 12, "taken in numeric order"),
        ({"207": 207, "281": 281}, 1000, "2 of the model's 1,000"),
        ({"7": 7}, 10, "1 of the model's 10"),
        ({"a": 0, "b": None, "c": 2}, 3, "empty: b"),
        ({"a": 0, "b": None, "c": 1}, 2, "empty: b"),
        ({name: None if name == "3" else int(name) for name in NUMBERS}, 12, "taken in numeric order"),
    ],
)
def test_folders_find_their_outputs(tmp_path, outputs, count, said):
    found = audited(folders(tmp_path, outputs), matcher(count), epsilon=0.6, attacks="fgsm")
    assert (found.accuracy, found.doubts) == (1, [])
    assert said in " ".join(found.notes)
    failures = found.failures
    assert len(failures["labels"])
    assert failures["class_names"][failures["labels"]].tolist() == [each.split("/")[0] for each in failures["sources"]]
    assert np.array_equal(matcher(count)(torch.tensor(failures["images"])).argmax(dim=1), failures["predictions"])


def test_named_folders_of_a_larger_model_are_doubted_until_the_classes_are_named(tmp_path):
    root, names = folders(tmp_path, {"cat": 5, "dog": 2}), ["a", "b", "Dog", "c", "d", "cat"]
    guessed, told = audited(root, matcher(6)), audited(root, matcher(6), classes=names)
    assert (guessed.accuracy, "cat is 5, dog is 2" in guessed.doubts[0]) == (1, True)
    assert (told.accuracy, told.doubts) == (1, [])
    for classes, message in ((names[:5], "must name as many"), (list("abcdef"), "does not name 'cat'")):
        with pytest.raises(InputError, match=message):
            audited(root, matcher(6), classes=classes)
    with pytest.raises(InputError, match="has 3 classes, but the images have 2"):
        audited(root, lambda images: 0 * images.flatten(1)[:, :3] + torch.tensor([1, 2, 5]))


@pytest.mark.parametrize("form", ["logits", "one logit", "classes"])
def test_an_order_that_the_labels_refute_is_doubted_and_classes_mends_it(tmp_path, form):
    root, net = folders(tmp_path, {"cat": 1, "dog": 0}, each=5), matcher(2)
    model = {"logits": net, "one logit": lambda x: net(x).diff().squeeze(), "classes": lambda x: net(x).argmax(dim=1)}
    assert "order dog, cat" in audited(root, model[form]).doubts[0]
    found = audited(root, model[form], classes=["dog", "cat"])
    assert (found.accuracy, found.doubts) == (1, [])


class WithFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = matcher(3)

    def forward(self, images):
        return images.flatten(1).relu(), self.net(images).softmax(dim=1)


@pytest.mark.parametrize("names", ["abc", "012"])
def test_an_export_with_a_bounded_batch_and_features_first(tmp_path, names):
    root = folders(tmp_path / "images", dict(zip(names, range(3), strict=True)), each=3)
    batch = torch.export.Dim("batch", max=7)
    program = torch.export.export(WithFeatures(), (torch.zeros(4, 1, 8, 8),), dynamic_shapes=[{0: batch}])
    torch.export.save(program, tmp_path / "net.pt2")
    found, plain = (audited(root, each, epsilon=0.3) for each in (tmp_path / "net.pt2", matcher(3)))
    assert (found.accuracy, found.robust_accuracy, found.doubts) == (1, plain.robust_accuracy, [])
    assert "output 2 was read" in " ".join(found.notes)


def test_prioritise_and_enhance_take_the_same_order(cli, tmp_path):
    root = folders(tmp_path / "images", {name: None if name == "5" else int(name) for name in NUMBERS}, each=4)
    torch.export.save(
        torch.export.export(matcher(12), (torch.zeros(4, 1, 8, 8),), dynamic_shapes=[{0: torch.export.Dim("batch")}]),
        tmp_path / "net.pt2",
    )
    options = ["--model", tmp_path / "net.pt2", "--out", tmp_path / "out"]
    new = folders(tmp_path / "new", {name: int(name) for name in NUMBERS}, each=1)
    assert cli("prioritise", root, new, *options).returncode == 0
    order = pd.read_csv(tmp_path / "out" / "order.csv")
    assert order["file"].tolist() == [f"{each}/0.png" for each in order["prediction"]]
    result = cli("enhance", root, *options, "--epsilon", 0.01)
    assert (result.returncode, "taken in numeric order" in result.stdout) == (0, True), result.stdout + result.stderr
