"""How figures look, and each agent's colour, line and marker."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

# Okabe and Ito's colour-blind-safe palette, less the yellow, which is lost on white paper. Wine red stands
# for its black, whose band would be as grey as uniform play's.
COLOURS = ("#882255", "#56B4E9", "#009E73", "#CC79A7", "#0072B2", "#E69F00", "#D55E00")
SHADES = LinearSegmentedColormap.from_list("heat", ["#A5CD90", "#61AA90", "#33858D", "#1D5D86", "#2C3172"])
GREY = "#8C8C8C"
DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1.2)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
MARKERS = "os^DvP<X>*ph"
# Each row of seven shares a line style, so agents that are usually compared differ in colour.
BUILT_IN = (
    *("linucb", "neural_linear", "auto", "neural_linucb", "neural_ucb", "neural_ts", "npr"),
    *("dropout", "epsilon_greedy", "lints", "bootstrap", "param_noise", "greedy", "rofu"),
    *("uniform", "squarecb", "lmc_ts", "fastcb", "ee_net", "kernel_ucb", "kernel_ts"),
    *("tree_ucb", "tree_ts", "vw", "neural_linear_lm", "ensemble_plus_plus", "context_free"),
)

THEME: dict[Any, Any] = {
    # Both ship with matplotlib. STIX matches a paper's Times, and is much quicker to embed in a PDF.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 8,
    "axes.labelsize": 8.5,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # otherwise each drawing measures all labels, to keep the title clear of them
    "text.parse_math": False,  # a `$` in a user's name is a dollar
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "xtick.major.size": 3,
    "ytick.major.size": 3,
    "xtick.major.width": 0.7,
    "ytick.major.width": 0.7,
    "grid.color": "0.92",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.6,
}


class Pen(NamedTuple):
    """How one agent is drawn."""

    colour: str
    dashes: Any
    marker: str
    marked: bool = False  # whether its curves carry the marker
    filled: bool = False  # an area, not a line
    bold: bool = False  # thick, and above the others

    def variant(self, index: int, count: int) -> "Pen":
        """One of an agent's several settings: a shade of its colour, with a marker of its own."""
        if count == 1:
            return self
        colour = np.array(to_rgb(self.colour))
        light, dark = colour + 0.45 * (1 - colour), 0.55 * colour
        shade = light + (dark - light) * index / (count - 1)
        return self._replace(colour=to_hex(tuple(shade)), marker=MARKERS[index % len(MARKERS)], marked=True)


def agent_pens(agents: Iterable[str], taken: Iterable[str] = ()) -> dict[str, Pen]:
    """An agent has the same line in every report, and the same colour unless another agent has taken it.

    A user's agent gets its pen from its name, or the next one that is free. A style has `taken` some colours.
    """
    present = set(agents)
    slots = {agent: slot for slot, agent in enumerate(BUILT_IN)}
    spare = range(len(BUILT_IN), len(COLOURS) * len(DASHES))
    for agent in sorted(present - set(BUILT_IN)):
        start = zlib.crc32(agent.encode()) % len(spare)
        candidates = [*spare[start:], *spare[:start]]
        slots[agent] = next((slot for slot in candidates if slot not in slots.values()), candidates[0])
    usual = {agent: GREY if agent == "uniform" else COLOURS[slots[agent] % len(COLOURS)] for agent in present}
    used = {to_hex(colour).upper() for colour in taken}
    free = [colour for colour in reversed(COLOURS) if colour not in {*usual.values(), *used}]
    pens: dict[str, Pen] = {}
    for agent in (agent for agent in slots if agent in present):
        clashes = usual[agent] in used or any(pen.colour == usual[agent] for pen in pens.values())
        line = slots[agent] // len(COLOURS)
        pens[agent] = Pen(free.pop(0) if clashes and free else usual[agent], DASHES[line], MARKERS[line])
    return pens
