"""What the engine raises on purpose."""


class NoAnswerError(ValueError):
    """The question has no answer for these inputs. The message tells the user why."""
