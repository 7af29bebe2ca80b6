"""The exceptions that commands turn into a line of text instead of a traceback."""


class InputError(ValueError):
    """Something the user typed or supplied is wrong. The message names it and says what is allowed."""


class TooManyRoundsError(InputError):
    """`rounds` asks for more than an environment can serve."""
