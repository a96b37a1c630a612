"""How a run fails. It stops at the first fault, since the speed of a wrong answer means nothing."""


class BenchError(Exception):
    pass


class WrongAnswer(BenchError):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswer(f"Wrong answer for {what}: wanted {wanted!r:.300}, got {found!r:.300}")
