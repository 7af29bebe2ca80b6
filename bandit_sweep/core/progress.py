"""The one progress bar: for sweeps, parsing and pretraining."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO


@contextmanager
def progress_bar(stream: TextIO | None = None, keep: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Lends `show(share done, text)`, which draws only if `stream` (by default stderr) is a terminal."""
    stream = stream or sys.stderr
    if not stream.isatty():
        yield lambda share, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(file=stream), transient=not keep, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda share, text: bar.update(task, completed=share, description=text)
