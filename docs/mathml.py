"""A MkDocs hook that turns TeX into MathML, so that the manual needs no script from the web."""

import re
from html import unescape

from latex2mathml.converter import convert

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(html, **_):
    def formula(match):
        return convert(unescape(match[2]), display="block" if match[1] == "div" else "inline")

    return _FORMULA.sub(formula, html)
