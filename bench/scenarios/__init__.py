"""Every path that the benchmark measures, in the order in which they run."""

from . import memory, messages

SCENARIOS = {scenario.name: scenario for scenario in (*messages.SCENARIOS, *memory.SCENARIOS)}
