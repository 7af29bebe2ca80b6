"""Greek letters and a few signs, between LaTeX's spelling and the characters that every output can show."""

import re

_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega "
    "pm times cdot leq geq approx infty ell star to"
)
_BY_NAME = dict(zip(_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ±×·≤≥≈∞ℓ⋆→", strict=True))  # noqa: RUF001
_OTHER_NAMES = {"epsilon": "ε", "varphi": "φ", "le": "≤", "ge": "≥"}
_OTHER_NAMES |= dict.fromkeys(("mathrm", "text", "mathit"), "")
_PLAIN, _SCRIPTS = "0123456789+-", {"_": "₀₁₂₃₄₅₆₇₈₉₊₋", "^": "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"}
_MATH = re.compile(r"\$(?=\S)([^$]*[^$\s])\$(?!\d)")  # So `$5 or $10` is no formula.

IN_LATEX = {character: rf"$\{name}$" for name, character in _BY_NAME.items()} | {
    small: f"${mark}{{{plain}}}$"
    for mark, each in _SCRIPTS.items()
    for plain, small in zip(_PLAIN, each, strict=True)
}


def typeset(name: str) -> str:
    """With the characters that each formula between dollars stands for. Raises ValueError if it has none."""

    def symbol(found: re.Match[str]) -> str:
        if (character := (_BY_NAME | _OTHER_NAMES).get(found[1])) is None:
            raise ValueError(
                f"\\{found[1]} cannot be set: a formula may have Greek letters, and digits after _ or ^"
            )
        return character

    def script(found: re.Match[str]) -> str:
        return (found[2] or found[3]).translate(str.maketrans(_PLAIN, _SCRIPTS[found[1]]))

    def formula(found: re.Match[str]) -> str:
        if len(found[1]) > 1 and not re.search(r"[\\_^=]", found[1]):  # It is more likely a word.
            return found[0]
        text = re.sub(r"([_^])(?:(\d)|\{([-+\d]+)\})", script, re.sub(r"\\([A-Za-z]+|.)", symbol, found[1]))
        return re.sub(r"[{}]", "", text)

    return _MATH.sub(formula, name)
