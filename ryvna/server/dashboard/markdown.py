from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # This preset escapes raw HTML and refuses script links. Without its rule, an image shows as a link.
    return MarkdownIt("js-default").disable("image")


def markdown(text: str) -> Markup:
    """Anyone's text as HTML that runs nothing and loads nothing."""
    return Markup(_parser().render(text))
