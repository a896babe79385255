"""An audit's report is meant to be filed. This is its frame: the verdict, what was tested, and what was not."""

from collections.abc import Sequence

from analysis.report.build import PAGE, render
from analysis.report.content import Answer, Block, CodeBlock, FactsBlock, ListBlock, Section, VerdictBanner
from sweeps.single_model.gates import GATES
from sweeps.single_model.results import Audit, ImageAudit


def filed_page(
    result: Audit | ImageAudit,
    *,
    kind: str,
    summary: str,
    findings: list[str],
    facts: dict[str, str],
    evidence: Sequence[Section],
    next_steps: list[str],
    notes: list[str],
) -> dict[str, bytes]:
    """Return the page by its file name. `kind` begins its title, and `facts` say what only this kind of audit has."""
    record = result.provenance
    gates = FactsBlock({GATES[each.gate].title: each.sentence for each in result.gates})
    on_gates = Section("gates", "Gates", "A gate is a limit on one figure.", Answer(blocks=[gates]))
    sections = [
        *([on_gates] if result.gates else []),
        Section("findings", "Findings", "", Answer(findings)),
        Section("tested", "What was tested", "", Answer(blocks=_tested(result, facts))),
        *evidence,
        Section("untested", "What was not tested", "", Answer(blocks=[ListBlock(result.not_tested)])),
        Section("next", "What to try next", "", Answer(blocks=[ListBlock(next_steps)])),
        Section("notes", "Notes", "What dlqa assumed, and how it read its inputs.", Answer(blocks=[ListBlock(notes)])),
    ]
    title = f"{kind} audit of {record['model'] or 'a network that dlqa trained'}"
    verdict = VerdictBanner(f"On {record['data']}, {record['date']}", _headline(result), summary, result.passed)
    return {PAGE: render(title, sections, verdict)}


def _headline(result: Audit | ImageAudit) -> str:
    count, failed = len(result.gates), sum(not each.passed for each in result.gates)
    if result.doubts:
        return f"{'Failed' if count else 'No verdict'}: dlqa cannot vouch for this audit."
    if not count:
        return "No gate was set, so the model has neither passed nor failed."
    if count == 1:
        return "The model fails its gate." if failed else "The model passes its gate."
    return f"The model fails {failed} of its {count} gates." if failed else f"The model passes its {count} gates."


def _tested(result: Audit | ImageAudit, facts: dict[str, str]) -> list[Block]:
    record = result.provenance
    shown = {
        "Model": record["model"] or "None was given, so dlqa trained a small network on the data.",
        "Data": record["data"],
        **facts,
        "Date": record["date"],
        "Seed": str(record["seed"]),
        "Versions": ", ".join(f"{name} {version}" for name, version in record["versions"].items()),
        **{f"SHA-256 of {name}": own for name, own in record["sha256"].items()},
    }
    return [FactsBlock(shown), "It was run as follows.", CodeBlock(record["command"])]
