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
    Section("Settings", "/settings/sign-in", "settings"),
]

TEMPLATES.globals.update(sections=SECTIONS)
