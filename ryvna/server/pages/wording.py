"""Refusals are written for programs. These are the words for a person, where the two differ."""

import re

from ...core.errors import Code, RyvnaError

_PLAIN = {
    Code.INTERNAL: "Something went wrong on the server. Try again, and if it goes on, tell whoever runs it.",
    Code.INVALID_CURSOR: "This link into a list is too old or incomplete. Open the list again from its start.",
    Code.IDEMPOTENCY_CONFLICT: "This form was already sent once. Open its page again to make another change.",
    Code.VERSION_CONFLICT: "This changed after you opened it, so nothing was done. Go back and reload the page.",
    Code.METHOD_NOT_ALLOWED: "This address cannot be used that way. Go back, and use the page's own buttons.",
    Code.QUOTA_EXCEEDED: (
        "Your account has reached one of its limits. Delete something and empty the trash, "
        "or ask an administrator for more room."
    ),
}
_TOOL_OR_COMMAND = re.compile(r"[a-z]_[a-z]|`")


def for_a_person(refusal: RyvnaError) -> RyvnaError:
    message = _PLAIN.get(refusal.code, refusal.message)
    if refusal.code is Code.NOT_FOUND and _TOOL_OR_COMMAND.search(message):
        message = f"{message.partition('. ')[0]}. It may have been deleted, or the link may be incomplete."
    return RyvnaError(refusal.code, message, refusal.details, refusal.retry_after_seconds)
