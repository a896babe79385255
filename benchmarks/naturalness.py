"""Measure what the measures of findings add to the cells of `contexts-matter-small`, with one model of each table."""

from benchmarks.common import arguments, report, timed, use_one_core
from sweeps.planning.plan import plan_study
from tests.helpers import subject_of, trained_network


def main() -> None:
    root = arguments(__doc__).data
    use_one_core()
    searching = whole = 0.0
    for grid in plan_study("contexts-matter-small", root).grids:
        subject = subject_of(trained_network(grid.data, hidden=(32, 32, 32), epochs=20), grid.data)
        for each in (own for own in grid.procedures if own.experiment == "fairness"):
            each.procedure.metric.fitted(subject)
            seconds, outcome = timed(lambda each=each, subject=subject: each.procedure.run(subject, "ok", range(30), 0))
            # A cell's `seconds` leaves the measures out.
            searching += sum(row.value for row in outcome.rows if row.measure == "seconds")
            whole += seconds
    share = whole / searching - 1
    report("Measuring the findings, against searching", f"{share:.0%} more", share, at_most=0.25)


if __name__ == "__main__":
    main()
