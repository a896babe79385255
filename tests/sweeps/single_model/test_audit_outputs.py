"""An audit reads a model's outputs rightly, or says that it cannot vouch for them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC
from torch import nn

from dlqa_core import InputError
from dlqa_core.auditing import flip_test
from sweeps import audit

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"male": RNG.integers(2, size=300), "income": RNG.normal(size=300).round(3)})
SCORE = PEOPLE["income"] + PEOPLE["male"]
LOANS = PEOPLE.assign(repaid=np.where(SCORE > 0.0005, "yes", "no"))
GRADES = PEOPLE.assign(grade=np.digitize(SCORE, [-1, 0.0005, 1, 2]))
FLIPPED = PEOPLE["income"].between(-0.9995, 0.0005).sum()
QUICK = {"sensitive": "male", "checks": 5, "detector": "none"}
ROLES = QUICK | {"label": "repaid", "positive": "yes"}


class Returning(nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, inputs):
        return self.form(inputs, inputs.sum(dim=1, keepdim=True) - 0.0005)


@pytest.mark.parametrize(
    "form",
    [
        lambda inputs, logit: (inputs, logit),
        lambda inputs, logit: (torch.cat([-logit, logit], dim=1), inputs),
        lambda inputs, logit: {"features": inputs, "logits": logit},
        lambda inputs, logit: logit.squeeze(),
    ],
)
def test_the_logits_are_found_among_a_modules_outputs(form):
    result = audit(LOANS, **ROLES, model=Returning(form))
    assert (result.discriminated_rows, result.accuracy, result.doubts) == (FLIPPED, 1, [])


def test_an_export_with_a_bounded_batch(tmp_path):
    shapes = [{0: torch.export.Dim("rows", min=2, max=64)}]
    exported = torch.export.export(Returning(lambda inputs, logit: logit), (torch.zeros(3, 2),), dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "net.pt2")
    assert audit(LOANS, **ROLES, model=tmp_path / "net.pt2").discriminated_rows == FLIPPED


@pytest.mark.parametrize("model", [RidgeClassifier(), SVC(), SVC(decision_function_shape="ovo")])
@pytest.mark.parametrize(("data", "label", "positive"), [(LOANS, "repaid", "no"), (GRADES, "grade", 4)])
def test_a_decision_function_agrees_with_predict(model, data, label, positive):
    model.fit(PEOPLE, data[label])
    result = audit(data, **QUICK, label=label, positive=positive, model=model)
    assert result.accuracy == pytest.approx(model.score(PEOPLE, data[label]))
    assert (
        result.discriminated_rows
        == (model.predict(PEOPLE.assign(male=0)) != model.predict(PEOPLE.assign(male=1))).sum()
    )
    assert result.groups["predicted_positive"].iloc[-1] == pytest.approx((model.predict(PEOPLE) == positive).mean())


def test_several_positive_values():
    result = audit(GRADES, **QUICK, label="grade", positive=[2, 3, 4], model=lambda rows: rows.sum(axis=1) > 0.0005)
    assert result.accuracy == 1
    assert (
        result.groups["actually_positive"][:2].tolist() == (GRADES["grade"] > 1).groupby(PEOPLE["male"]).mean().tolist()
    )


def test_outputs_in_another_order_fail_a_gate_until_the_classes_are_given(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GRADES.to_csv("grades.csv", index=False)
    (tmp_path / "model.py").write_text(
        "import numpy as np\n"
        "open('runs', 'a').write('run ')\n"
        "def total(rows): return rows.sum(axis=1).to_numpy()\n"
        "def net(score): return np.eye(5)[np.digitize(score, [-1, 0.0005, 1, 2])][:, [2, 0, 4, 1, 3]]\n"
    )
    flags = ["--label", "grade", "--positive", 4, "--sensitive", "male", "--checks", 20, "--model", "model.py:net"]
    flags += ["--preprocess", "model.py:total", "--max-discriminated-percent", 100]
    doubted = cli("audit", "grades.csv", *flags)
    assert (doubted.returncode, (tmp_path / "runs").read_text()) == (1, "run ")
    assert "in the order 2, 0, 4, 1, 3" in doubted.stdout
    assert cli("audit", "grades.csv", *flags, "--classes", "2,0,4,1,3").returncode == 0


def test_a_model_that_predicts_one_class_is_not_vouched_for():
    assert "one class" in audit(LOANS, **ROLES, model=lambda rows: rows["income"] > 99).doubts[0]


def test_an_error_of_dlqas_own_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setattr(flip_test, "_combinations", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        audit(LOANS, **ROLES, model=lambda rows: rows["income"] > 0)
    with pytest.raises(InputError, match=r"The model failed.*ZeroDivisionError"):
        audit(LOANS, **ROLES, model=lambda rows: 1 / 0)
