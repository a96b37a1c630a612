"""Every path that the benchmark measures, in the order in which they run."""

from . import contacts, memory, messages

SCENARIOS = {
    scenario.name: scenario for scenario in (*messages.SCENARIOS, *contacts.SCENARIOS, *memory.SCENARIOS)
}
