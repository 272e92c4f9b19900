"""The examples and tables of a page of the manual."""

import re
import shlex

from tests.conftest import ROOT


class Page:
    def __init__(self, path):
        self.text = (ROOT / path).read_text("utf-8")

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def commands(self, *first):
        """The words of each example command that begins with the words `first`."""
        lines = "".join(self.blocks("sh")).replace("\\\n", "").splitlines()
        commands = [shlex.split(line, comments=True) for line in lines]
        found = [words for words in commands if tuple(words[: len(first)]) == first]
        assert found
        return found

    def table(self, heading):
        """The cells of each row of the table whose first column has this `heading`."""
        lines = self.text.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
        assert lines
        return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def quoted(cell):
    """Whatever a cell holds in backticks."""
    return re.findall(r"`([^`]+)`", cell)
