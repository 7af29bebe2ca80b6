"""The two halves of the `report` command, without the command."""

import pandas as pd

from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.analysis.verdict import judge_folders
from bandit_sweep.report.render.page import write_page
from bandit_sweep.report.render.tables import verdicts_table


def write_report(folders, into=None):
    return write_page(Findings(folders), into or folders[0] / "report")


def verdict_table(folders):
    table = verdicts_table(judge_folders(folders))
    rows = [[*map(str, row)] for row in (*table.rows, table.footer) if row]
    frame = pd.DataFrame(rows, columns=table.header)
    frame.attrs["caption"] = table.caption
    return frame
