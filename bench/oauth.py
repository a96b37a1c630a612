"""The same calls of the same connections, with OAuth access tokens and with API keys."""

from dataclasses import replace
from statistics import median

from . import servers
from .errors import expect
from .results import Figure, figure
from .rig import Client, Rig

_MOST_TIMES_A_KEY = 1.05


def measure_oauth(rig: Rig, server: servers.Server) -> list[Figure]:
    tokens = servers.make_tokens(server.folder, [client.key for client in rig.clients])
    with_tokens = [replace(client, key=token) for client, token in zip(rig.clients, tokens, strict=True)]
    ratios = []
    for count in rig.rounds():
        # In this order, a machine that is speeding up or slowing down favours neither.
        key, token, token_again, key_again = (
            _seconds(rig, clients, count) for clients in (rig.clients, with_tokens, with_tokens, rig.clients)
        )
        ratios.append((token + token_again) / (key + key_again))
    title = "A call with an OAuth token over one with an API key"
    return [figure("oauth_ratio", title, median(ratios[1:]), "times", _MOST_TIMES_A_KEY)]


def _seconds(rig: Rig, clients: list[Client], count: int) -> float:
    """A call that does next to nothing, so that the credential is as much of it as it can be."""
    answers = rig.timed([[client.call("inbox_get") for _ in range(count)] for client in clients])
    expect(
        "whether an inbox has mail", any(page["conversations"] for pages in answers for page in pages), False
    )
    return rig.measured[-1].ryvna.seconds
