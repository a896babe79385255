"""Tell the reader how to run the study again."""

from collections.abc import Iterator

import pandas as pd

from analysis.report.content import Answer, Block, CodeBlock, Section, TableBlock
from analysis.report.data import ReportData

ORDER = 90


def sections(report_data: ReportData) -> Iterator[Section]:
    if (folder := report_data.folder) is None:
        return
    datasets = [
        {"dataset": alias, "content_hash": identity}
        | {key: folder.manifest["datasets"][identity][key] for key in ("training_rows", "test_rows")}
        for alias, identity in folder.index["datasets"].items()
    ]
    environments = [
        {key: each[key] for key in ("role", "processor", "device")}
        | {"versions": ", ".join(f"{name} {version}" for name, version in each["versions"].items() if version)}
        for each in folder.manifest["environments"]
    ]
    blocks: list[Block] = [
        "The study below is study.yaml in the result folder. On the same hardware and versions it gives the same rows.",
        CodeBlock("dlqa run study.yaml --out again"),
        *(CodeBlock(each.study_text or "(study.yaml is gone)") for each in folder.members),
        TableBlock("datasets", "The data, as coded and split.", pd.DataFrame(datasets)),
    ]
    if environments:
        blocks.append(TableBlock("environments", "Where it ran.", pd.DataFrame(environments)))
    yield Section("reproduce", "Reproducing this study", "", Answer(blocks=blocks))
