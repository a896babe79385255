import numpy as np
import pyarrow as pa
import pytest

from analysis import correlation_length, fitness_distance_correlation, load_results
from analysis.results.folder import ResultFolder
from analysis.results.landscape import landscape_rows
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.landscape import Landscape
from dlqa_core.metrics.coverage.base import Metric
from tests.helpers import hand_set_network, loans_table, subject_of
from tests.studies import assert_same_rows, run_here, write_study

EXPERIMENTS = [{"kind": "landscape", "metrics": ["nc", "lsa", "tknp"]}]


def measured(samples):
    table = pa.Table.from_pylist([{"model_id": "", "procedure_id": "", "status": "ok"} | each for each in samples])
    return list(landscape_rows(table))


def test_samples_are_a_walk_and_a_latin_hypercube_with_their_fitness():
    table = loans_table()
    # Of the two neurons, the first is the more active where income is above its middle.
    network = hand_set_network(table.highest.tolist(), [([[1, 0, 0, 0, 0, 0], [0] * 6], [0, 0.5]), ([[1, -1]], [0])])
    procedure = Procedure(Landscape(), None, Metric.named("kmnc")())
    first, second = procedure.run(subject_of(network, table), "ok", [0, 1], 0).samples["landscapes"]
    points, walk = first["points"].reshape(100, 6), first["walk"].reshape(100, 6)
    assert np.bincount(points[:, 0]).tolist() == [10] * 10
    assert walk[0].tolist() in table.test.inputs.tolist()
    assert np.abs(np.diff(walk, axis=0)).sum(axis=1).tolist() == [1] * 99
    assert (walk[:, table.sensitive] == walk[0, table.sensitive]).all()
    assert ((walk >= 0) & (walk <= table.highest)).all()
    assert set(first["fitness"]) == {1 / 200}
    assert not np.array_equal(first["walk"], second["walk"])


def test_one_max_guides_perfectly_and_noise_has_the_known_length():
    random = np.random.default_rng(0)
    points = random.integers(0, 2, (300, 100, 8))
    samples = [
        {
            "run": run,
            "points": own.ravel(),
            "fitness": own.sum(axis=1) + 10.0,
            "walk": own.ravel(),
            "walk_fitness": random.random(100),
        }
        for run, own in enumerate(points)
    ]
    rows = measured(samples)
    assert [row["value"] for row in rows[::3]] == pytest.approx([-1] * 300)
    assert abs(np.mean([row["value"] for row in rows[1::3]])) < 0.1
    assert np.mean([row["value"] for row in rows[2::3]]) == pytest.approx(0.38, abs=0.02)


def test_fdc_is_undefined_where_many_inputs_tie_as_the_best():
    """Fitness that is drawn at random guides nowhere, although the formula says that it does."""
    random = np.random.default_rng(0)
    points, fitness = random.integers(0, 10, (100, 12)), -1.0 * (random.random(100) < 0.22)
    assert fitness_distance_correlation(points, fitness, points[fitness == 0]) < -0.9
    fdc, control, length = measured(
        [{"run": 0, "points": points.ravel(), "fitness": fitness, "walk": points.ravel(), "walk_fitness": fitness}]
    )
    assert all("tie as the best" in each["note"] and "value" not in each for each in (fdc, control))
    assert length["value"] > 0


def test_undefined_inputs_are_left_out_and_a_smooth_walk_is_capped():
    line = {"run": 0, "points": [1, 1, 1, 0, 0, 0, 0, 1], "fitness": [2.0, 1.0, 0.0, np.nan], "walk": [0, 0] * 400}
    (fdc, _, length), (_, _, broken) = (
        measured([line | {"walk_fitness": walk}])
        for walk in (np.sin(np.linspace(0, 2 * np.pi, 400)), np.r_[np.nan, np.zeros(399)])
    )
    assert (fdc["value"], length["value"]) == pytest.approx((-1, -1 / np.log(0.999)))
    assert "undefined for some inputs" in broken["note"]


def test_the_long_table_has_measures_computed_from_the_stored_samples(tmp_path):
    study = write_study(tmp_path, tuning={}, contexts=["observed"], runs=3, experiments=EXPERIMENTS)
    run_here(study, tmp_path / "out")
    results = load_results(tmp_path / "out").set_index(["metric", "measure", "run"]).sort_index()
    samples = ResultFolder(tmp_path / "out").samples("landscapes").query("metric == 'lsa'")
    inputs = np.concatenate([*samples["points"], *samples["walk"]]).reshape(600, -1)
    fitness = np.concatenate([*samples["fitness"], *samples["walk_fitness"]])
    for sample in samples.itertuples():
        fdc = fitness_distance_correlation(
            sample.points.reshape(100, -1), sample.fitness, inputs[fitness == fitness.max()]
        )
        assert results.loc[("lsa", "fdc", sample.run), "value"] == pytest.approx(fdc)
        length = correlation_length(sample.walk_fitness)
        assert results.loc[("lsa", "correlation_length", sample.run), "value"] == pytest.approx(length)
    assert results.loc[("tknp", "fdc"), "value"].isna().all()
    assert set(results.loc[("tknp", "fdc"), "note"]) == {"fitness is constant in the sample"}

    # Fewer runs know fewer inputs, and must not borrow the best from runs that the study no longer has.
    fewer = write_study(
        tmp_path, tuning={}, contexts=["observed"], runs=1, experiments=[{"kind": "landscape", "metrics": ["nc"]}]
    )
    run_here(fewer, tmp_path / "out")
    run_here(fewer, tmp_path / "afresh")
    assert_same_rows(tmp_path / "out", tmp_path / "afresh")


def test_the_report_reads_guidance_from_fdc_less_its_control(tmp_path, cli):
    study = write_study(tmp_path, tuning={}, contexts=["observed"], runs=3, experiments=EXPERIMENTS)
    run_here(study, tmp_path / "out")
    means = load_results(tmp_path / "out").pivot_table("value", "metric", "measure").dropna(subset="fdc")
    assert cli("report", tmp_path / "out").returncode == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert f"less its control is {(means['fdc'] - means['fdc_shuffled']).mean():z.2f}." in page
    assert f"{means.at['lsa', 'fdc']:z.2f} against {means.at['lsa', 'fdc_shuffled']:z.2f} under lsa" in page
