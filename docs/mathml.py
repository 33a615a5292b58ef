"""A Markdown extension that turns TeX into MathML, so that the manual needs no script for it."""

import re
from html import unescape

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class ToMathML(Postprocessor):
    def run(self, text):
        return _FORMULA.sub(_formula, text)


class MathML(Extension):
    def extendMarkdown(self, md):
        md.postprocessors.register(ToMathML(md), "mathml", priority=0)


def makeExtension(**options):
    return MathML(**options)


def _formula(match):
    return convert(unescape(match[2]), display="block" if match[1] == "div" else "inline")
