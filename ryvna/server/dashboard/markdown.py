from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Short rows are filled out to the header's width, so a small text can describe a vast table.
_MOST_CELLS = 20_000


@cache
def _parser(tables: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # This preset escapes raw HTML and refuses script links. Without its rule, an image shows as a link.
    # A reference would repeat its URL, however long, at every use.
    left_out = ["image", "reference"] + ["table"] * (not tables)
    return MarkdownIt("js-default", {"maxNesting": 20}).disable(left_out)


def markdown(text: str) -> Markup:
    """Anyone's text as HTML that runs nothing and loads nothing."""
    blocks = (block.split("\n") for block in text.replace("\r\n", "\n").replace("\r", "\n").split("\n\n"))
    cells = sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)
    # An image without a description would be a link without a name.
    return Markup(_parser(cells <= _MOST_CELLS).render(text).replace('"></a>', '">image</a>'))
