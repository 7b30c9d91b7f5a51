"""Tables and summaries in which users' words stay text."""

from collections.abc import Mapping
from html import escape

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # OWASP's list for CSV injection


class Table(pd.DataFrame):
    """A DataFrame whose words are never read as HTML, TeX or a spreadsheet's formula.

    ``to_csv`` and ``to_excel`` put an apostrophe before a word such as ``=1+1``.
    ``pandas.DataFrame(table)`` is the same table without that.

    >>> Table({"word": ["=1+1"]}).to_csv(index=False, lineterminator=" ")
    "word '=1+1 "
    """

    @property
    def _constructor(self) -> type[Table]:
        return Table

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return html and without_math(html)

    def to_csv(self, *args: object, **options: object) -> str | None:
        """Write CSV, with an apostrophe before any word that looks like a formula.

        Args:
            args, options: Those of ``pandas.DataFrame.to_csv``.

        Returns:
            The text, if no file is named.

        >>> corpus.frequencies().to_csv(folder / "words.csv")
        """
        return self._guarded().to_csv(*args, **options)

    def to_excel(self, *args: object, **options: object) -> None:
        """Write a workbook, with an apostrophe before any word that looks like a formula.

        Args:
            args, options: Those of ``pandas.DataFrame.to_excel``.

        >>> corpus.frequencies().to_excel(folder / "words.xlsx")
        """
        self._guarded().to_excel(*args, **options)

    def to_latex(self, *args: object, **options: object) -> str | None:
        """Write a LaTeX table, with TeX's special characters escaped.

        Args:
            args, options: Those of ``pandas.DataFrame.to_latex``.

        Returns:
            The text, if no file is named.

        >>> corpus.frequencies().to_latex(folder / "words.tex")
        """
        return super().to_latex(*args, **{"escape": True} | options)

    def _guarded(self) -> pd.DataFrame:
        cells = pd.DataFrame(self).map(for_spreadsheets)
        return cells.rename(index=for_spreadsheets, columns=for_spreadsheets)


def for_spreadsheets[Cell](cell: Cell) -> Cell | str:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def without_math(html: str) -> str:
    """Notebooks typeset whatever stands between dollar signs, unless it is marked like this."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def summary_html(title: str, facts: Mapping[str, object]) -> str:
    cell = ' style="text-align: left"'
    rows = "".join(
        f"<tr><th{cell}>{escape(name)}</th><td{cell}>{escape(str(fact))}</td></tr>"
        for name, fact in facts.items()
    )
    return without_math(f"<b>{escape(title)}</b><table>{rows}</table>")


class ShownAsTable:
    """Displays as its ``table``, and then any ``note``."""

    table: pd.DataFrame

    @property
    def note(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string()}\n{self.note}".rstrip()

    def _repr_html_(self) -> str:
        return without_math(self.table.round(3).to_html() + escape(self.note))
