"""A scenario is a function that sets the scene, times its rounds and checks what came back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .rig import Options, Rig


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Rig], None]
    title: str
    # For each interface that has one, the least share of the floor's rate.
    targets: Mapping[str, float]
    # Judged by its median latency instead: the target is the most round trips to the floor.
    by_latency: bool = False
    # Whether the options make the load that the targets were set for.
    standard: Callable[[Options], bool] = lambda options: options.clients == Options.clients
    # Only a store of the benchmark's own can be given them.
    needs_contacts: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__
