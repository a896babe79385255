import pandas as pd
import pytest

from dlqa_core import InputError
from sweeps.planning.plan import plan_study
from sweeps.studyfile.bundled import bundled_studies
from sweeps.studyfile.portable import portable_text
from sweeps.studyfile.reading import read_study, resolved_content
from sweeps.studyfile.source import Source
from tests.helpers import loans

MINIMAL = "datasets: [arrests]\nexperiments: [fairness]\n"

EVERYTHING = """
name: everything
seed: 3
runs: 4
unit: run
datasets:
  - arrests
  - {name: arrests, sensitive: [sex], max_rows: 2000, alias: arrests-sex}
  - {name: loans, path: loans.csv, label: repaid, positive: yes, sensitive: [{name: income, cuts: [50]}], drop: [job]}
models:
  - name: mlp
    hyperparameters:
      units: [16, 32, 64]
      layers: {min: 2, max: 4}
      learning_rate: {min: 1e-4, max: 1e-2}
      epochs: 10
  - {name: mlp, hidden: [64, 32, 16, 8, 4], alias: "1e3"}
tuning: {trials: 30}
contexts:
  baseline: {settings: 2}
  observed:
  hyperparameters: {settings: [{learning_rate: 1e-3}, {epochs: 3}]}
  selection_bias: {settings: 2}
  as_in_paper: {name: selection_bias, within: positives, settings: 2}
  label_bias: {settings: 2, replicas: 3, range: [0.25, 0.75]}
experiments:
  - kind: fairness
    generators: [aequitas, {name: eidig, refresh: null}]
    metrics: [nc, {name: dsa, buckets: 500}]
    budget: {checks: 1000}
    sweep: {proposals: [1, 4]}
  - {kind: fairness, budget: {seeds: 10, local_steps: 5}, datasets: [loans], models: [mlp]}
"""


@pytest.fixture
def plan(tmp_path):
    loans().to_csv(tmp_path / "loans.csv", index=False)

    def of(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return plan_study(str(tmp_path / "s.yaml"))

    return of


def identities(plan):
    return [([model.id for model in grid.models], [each.id for each in grid.procedures]) for grid in plan.grids]


def test_only_datasets_and_experiments_are_needed(plan):
    (grid,) = plan(MINIMAL).grids
    assert (grid.model.alias, grid.tuning_id, [model.context.alias for model in grid.models]) == (
        "mlp",
        None,
        ["observed"],
    )
    assert [(each.names.generator, each.runs) for each in grid.procedures] == [
        (name, 30) for name in ("random", "aequitas", "adf", "eidig")
    ]


def test_every_key(plan):
    everything = plan(EVERYTHING)
    assert (everything.model_count, everything.cell_count, everything.run_count) == (90, 780, 3120)
    grid = everything.grids[4]
    assert (grid.dataset.alias, grid.data.group_names) == ("loans", ["income=<=50", "income=>50"])
    swept, large = grid.procedures[7], grid.procedures[8]
    assert (swept.names.variant, swept.names.generator, swept.names.metric) == (
        "proposals=4",
        "eidig(refresh=null)",
        "dsa(buckets=500)",
    )
    assert grid.procedures[0].procedure.experiment.proposals == 1
    assert large.experiment == "fairness(budget={seeds=10, local_steps=5})"
    assert len({model.id for model in grid.models}) == 15


def test_the_resolved_study_is_the_same_study(plan, tmp_path):
    def resolved_text(study):
        return portable_text(resolved_content(study), tmp_path, tmp_path)

    first = plan(EVERYTHING)
    second = plan(resolved_text(first.study))
    assert identities(second) == identities(first)
    assert resolved_text(second.study) == resolved_text(first.study)


def test_an_own_file_takes_options_for_reading_it(plan, tmp_path):
    loans().to_csv(tmp_path / "odd.txt", sep="~", decimal=",", index=False, encoding="utf-16")
    text = "experiments: fairness\ndatasets: {label: repaid, positive: yes, sensitive: region, path: %s}"
    assert identities(plan(text % "odd.txt, separator: '~', decimal: ','")) == identities(plan(text % "loans.csv"))


def test_a_sweep_reaches_the_parameters_of_methods(plan):
    text = "datasets: arrests\nexperiments:\n- {kind: fairness, generators: adf,"
    text += " metrics: [lsa, dsa, nc], sweep: {%s: [5, 9]}}"
    for key, distinct in (("buckets", 5), ("dsa.buckets", 4), ("steps_per_seed", 6)):
        assert len({each.id for each in plan(text % key).grids[0].procedures}) == distinct


def test_identity_leaves_out_names_and_runs_but_not_the_seed(plan):
    renamed = """
        runs: 3
        datasets: [{name: arrests, alias: a}]
        models: [{name: mlp, alias: m}]
        experiments: [{kind: fairness, alias: e, proposals: 4}]
    """
    assert identities(plan(renamed)) == identities(plan(MINIMAL)) != identities(plan(MINIMAL + "seed: 1"))


def test_repeated_points_of_a_small_space_are_different_models(plan):
    fixed = "learning_rate: 0.1, l2: 0, batch_size: 8, epochs: 1, optimiser: sgd, initialisation: he"
    text = (
        MINIMAL
        + f"models: [{{name: mlp, hidden: [4], hyperparameters: {{{fixed}}}}}]\ncontexts: {{hyperparameters: 9}}"
    )
    assert len({model.id for model in plan(text).grids[0].models}) == 9


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(encoding, plan):
    assert plan(f"name: café\n{MINIMAL}".replace("\n", "\r\n"), encoding).study.options.name == "café"


def test_a_study_pasted_from_a_web_page(plan):
    assert plan(f"tuning:\n\xa0\xa0trials:\xa03\n{MINIMAL}").study.tuning.trials == 3


@pytest.mark.parametrize("name", bundled_studies())
def test_bundled_studies_are_valid(name):
    source = Source(bundled_studies()[name])
    study = read_study(source.content, source.path)
    assert study.experiments
    # The others would be downloaded.
    if {each.name for each in study.datasets} <= {"arrests", "digits"}:
        assert (planned := plan_study(name)).cell_count or planned.searches


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "run: 3", "s.yaml:3: run: Unknown key 'run'. Did you mean 'runs'?"),
        (
            "datasets:\n- arrests\n- adlt\nexperiments: [fairness]",
            "s.yaml:3: datasets[1]: Unknown dataset 'adlt'. Did you mean 'adult'?",
        ),
        (
            "datasets: [arrests]\nexperiments:\n- kind: fairness\n  generators:\n  - adf\n  - eidg",
            "s.yaml:6: experiments[0].generators[1]: Unknown generator 'eidg'. Did you mean 'eidig'?",
        ),
        (
            MINIMAL + "contexts:\n  baseline:\n  label-bias: 3",
            "s.yaml:5: contexts.label-bias: Unknown context 'label-bias'. Did you mean 'label_bias'?",
        ),
        (MINIMAL + "contexts: {selection_bias: {within: positive}}", "Did you mean 'positives'?"),
        (MINIMAL + "contexts: {label_bias: {range: [0.8, 0.2]}}", "contexts.label_bias.range: range must be"),
        (
            MINIMAL + "contexts: {label_bias: {settings: [{sex: 0.2}]}}",
            "contexts.label_bias.settings[0].sex: Unknown group",
        ),
        (
            MINIMAL + "models: [{name: mlp, hyperparameters: {epoch: 3}}]",
            "models[0].hyperparameters.epoch: Unknown hyperparameter",
        ),
        (MINIMAL + "models: [{nmae: mlp}]", "Unknown key 'nmae'. Did you mean 'name'?"),
        (MINIMAL + "models: [mlp, mlp]", "models[1]: Two models are called 'mlp'"),
        (MINIMAL + "runs: many", "runs: runs should be a valid integer, but is 'many'."),
        (MINIMAL + "runs: true", "runs cannot be true"),
        (MINIMAL + "runs: 0", "runs must be from 1"),
        (MINIMAL + "tuning: 30", "Expected a mapping such as {trials: ...}"),
        (MINIMAL + "datasets: [adult]", "s.yaml:3: the key 'datasets' is given twice"),
        (MINIMAL + "contexts: {baseline: {settings: 100000, replicas: 1000}}", "100,000,000 models; the limit"),
        (
            "datasets: [arrests]\nexperiments: [{kind: fairness, budget: 1000}]",
            "budget: Expected a mapping such as {checks: ...}",
        ),
        ("datasets: [arrests]\nexperiments: [{kind: fairness, budget: {seeds: 5}}]", "A budget is either"),
        ("datasets: [arrests]\nexperiments: [{kind: fairness, sweep: {proposal: [1]}}]", "Did you mean 'proposals'?"),
        (
            "datasets: [arrests]\nexperiments: [{kind: fairness, sweep: {proposals: [0]}}]",
            "sweep.proposals: proposals must be",
        ),
        ("datasets: [arrests]\nexperiments: [{kind: fairness, datasets: [arrest]}]", "Did you mean 'arrests'?"),
        (
            "datasets: [{name: arrests, sensitive: [color]}]\nexperiments: [fairness]",
            "datasets[0].sensitive[0]: Unknown column 'color'. Did you mean 'colour'?",
        ),
        ("datasets: [{path: loans.csv}]\nexperiments: [fairness]", "also needs `label` and `positive`."),
        (
            "datasets: [{path: no.csv, label: a, positive: 1, sensitive: b}]\nexperiments: [fairness]",
            "datasets[0].path: Cannot read",
        ),
        ("datasets: [arrests]\nexperiments: [{kind: fairness, inputs: 9, sweep: {inputs: [5]}}]", "also sets it"),
        ("datasets: [arrests]", "A study needs `experiments`"),
        ("datasets: []\nexperiments: [fairness]", "at least one entry"),
        ("datasets: [arrests\nruns: 3", "s.yaml:2: not valid YAML"),
        ("datasets:\n\t- arrests", "indent with spaces"),
        ("name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("# nothing", "is empty"),
        ("- a list", "Expected a mapping"),
        ("a: &a [*a]", "inside its own anchor"),
        (BOMB, "once its aliases are expanded"),
    ],
    ids=lambda value: value[-40:],
)
def test_mistakes_are_named_with_their_place(text, message, plan):
    with pytest.raises(InputError) as refusal:
        plan(text)
    assert message in str(refusal.value)


def test_new_readings_are_keys_to_opt_into_and_a_plan_warns_where_one_applies(plan, tmp_path, caplog):
    frame = loans()
    frame = frame.assign(zip=frame["children"].map({0: "02139", 1: "2139", 2: "10001", 3: "10002"}))
    frame = frame.assign(plan=frame["job"].replace({"clerk": "None"}))
    pd.get_dummies(frame, columns=["region"], dtype=int).to_csv(tmp_path / "coded.csv", index=False)

    def columns(keys):
        caplog.clear()
        entry = f"name: coded, path: coded.csv, label: repaid, positive: yes, sensitive: [region_north]{keys}"
        (grid,) = plan(f"datasets: [{{{entry}}}]\nexperiments: [fairness]\n").grids
        return {each.name: each.words for each in grid.data.columns}

    released = columns("")
    assert (released["region_north"], released["zip"]) == (("0", "1"), ("2139", "10001", "10002"))
    for words in ("`one_hot: true`", "in zip, '02139' is read as 2139", "in plan, 'None' is not missing"):
        assert words in caplog.text

    chosen = columns(", one_hot: true, text: [zip], missing: [None]")
    assert (chosen["region"], len(chosen["zip"]), chosen["plan"][-1]) == (("north", "south", "west"), 4, "(missing)")
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == []
