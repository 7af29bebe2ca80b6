"""The saved workspace: a panel for each environment, with each agent's mean and standard error.

It is saved once, so that the user's edits stay. A sweep that gains environments gets a second.
"""

import hashlib
from contextlib import suppress

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces
from wandb_workspaces import expr


def save_workspace(project_url: str, group: str, metrics: tuple[str, ...]) -> None:
    """Does nothing if the server has the workspace already, as it may hold the user's edits."""
    token = hashlib.sha256(repr((group, metrics)).encode()).hexdigest()[:11]
    with suppress(ValueError):  # not found
        workspaces.Workspace.from_url(f"{project_url}?nw={token}")
        return
    plots = [
        panels.LinePlot(
            title=metric,
            x="round",
            y=[panels.Metric(metric)],
            groupby=panels.Config("variant"),
            groupby_aggfunc="mean",
            groupby_rangefunc="stderr",
            max_runs_to_show=50,
        )
        for metric in metrics
    ]
    entity, project = project_url.split("/")[-2:]
    view = workspaces.Workspace(
        entity=entity,
        project=project,
        name=group,
        sections=[
            workspaces.Section(name="Mean and standard error over seeds", panels=[*plots], is_open=True)
        ],
        settings=workspaces.WorkspaceSettings(x_axis="round", smoothing_type="none", max_runs=50),
        runset_settings=workspaces.RunsetSettings(
            filters=[expr.Metric("Group") == group], groupby=[expr.Config("variant")]
        ),
    )
    view._internal_name = f"nw-{token}-v"  # otherwise random, and the view could not be found again
    view.save()
