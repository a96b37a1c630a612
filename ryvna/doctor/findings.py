from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str
    advice: str


def ok(subject: str, message: str) -> Finding:
    return Finding("ok", subject, message, "")


def warning(subject: str, message: str, advice: str) -> Finding:
    return Finding("warning", subject, message, advice)


def problem(subject: str, message: str, advice: str) -> Finding:
    return Finding("problem", subject, message, advice)
