"""The pages of a signed-in person, a module for each section."""

from dataclasses import dataclass

from ..pages.rendering import TEMPLATES


@dataclass(frozen=True)
class Section:
    name: str
    path: str
    icon: str
    admins_only: bool = False

    def holds(self, path: str) -> bool:
        return path == self.path or path.startswith(f"{self.path}/")


# The navigation, in order.
SECTIONS = [
    Section("Home", "/", "home"),
    Section("Connections", "/connections", "connections"),
    Section("Memory", "/memory", "memory"),
    Section("Messages", "/messages", "messages"),
    Section("Files", "/files", "files"),
    Section("Contacts", "/contacts", "contacts"),
    Section("Activity", "/activity", "activity"),
    Section("Settings", "/settings", "settings"),
    Section("Admin", "/admin", "admin", admins_only=True),
]

TEMPLATES.globals.update(sections=SECTIONS)
