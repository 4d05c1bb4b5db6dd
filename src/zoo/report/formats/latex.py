"""A LaTeX document whose tables can be pasted into a paper that loads booktabs and graphicx."""

import re
from collections.abc import Iterator, Sequence

from zoo.report.document import Heading, Report, Row, Table
from zoo.text import UNSPACED, printable

ROWS_ON_A_PAGE = 45
LONGEST_WORD = 20
SYMBOLS = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*-'`"},  # no argument, no ligature
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "–": "--",
    "…": r"\ldots{}",
    "†": r"$\dagger$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "↓": r"$\downarrow$",
}
EMOJI = re.compile("[\u2600-\u27bf\U00010000-\U0010ffff]")  # TeX's fonts would drop them unseen
PREAMBLE = r"""% !TEX program = xelatex
\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{array,booktabs,graphicx,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{4pt}
\sloppy"""
HEADINGS = {1: "part", 2: "section", 3: "subsection"}
FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
RAGGED = r">{\raggedright\arraybackslash}"
WIDTHS = {"clip": 0.17, "from": 0.22, "comment": 0.38, "run": 0.3, "cause": 0.5}  # of a line


def escape(text: str, breakable: bool = False) -> str:
    line = printable(text)
    if breakable:
        line = re.sub(rf"[!-~]{{{LONGEST_WORD}}}", "\\g<0>\0", line)
    line = EMOJI.sub(lambda found: f"[U+{ord(found[0]):X}]", line)
    return "".join(SYMBOLS.get(c, c) for c in line).replace("\0", r"\allowbreak{}")


def as_latex(report: Report) -> str:
    body = "\n\n".join(map(_block, report.outline()))
    chinese = "\n\\usepackage[scheme=plain]{ctex}" if re.search(f"[{UNSPACED}]", body) else ""
    return f"{PREAMBLE}{chinese}\n\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def _block(part: Heading | str | Table) -> str:
    if isinstance(part, Heading):
        return rf"\{HEADINGS[part.level]}*{{{escape(part.text)}}}"
    return escape(part) if isinstance(part, str) else "\n\n".join(_table(part))


def _table(table: Table) -> Iterator[str]:
    title = rf"\medskip\textbf{{{escape(table.title)}}}\par\nopagebreak"
    if table.kind == "scores":
        columns = "".join("r" if table.is_numeric(key) else "l" for key in table.columns)
        for start in range(0, len(table.rows), ROWS_ON_A_PAGE):
            rows = _rows(table, table.rows[start : start + ROWS_ON_A_PAGE])
            yield f"{title}\n{FITTED}\n\\begin{{tabular}}{{{columns}}}\n{rows}\n\\end{{tabular}}}}"
    else:
        columns = "".join(rf"{RAGGED}p{{{WIDTHS.get(k, 0.1)}\linewidth}}" for k in table.columns)
        rows = _rows(table, table.rows)
        yield f"{title}\n\\begin{{longtable}}{{{columns}}}\n{rows}\n\\end{{longtable}}"
    yield from (rf"{{\footnotesize {escape(note)}\par}}" for note in table.notes)


def _rows(table: Table, rows: Sequence[Row]) -> str:
    lines = [r"\toprule", " & ".join(map(escape, table.columns.values())) + r" \\", r"\midrule"]
    if table.kind != "scores":
        lines.append(r"\endhead")  # these may run over several pages
    for row in rows:
        if row.opens_group and row is not rows[0]:
            lines.append(r"\addlinespace")
        cells = (_cell(row, key, table.kind != "scores") for key in table.columns)
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule"])


def _cell(row: Row, key: str, breakable: bool) -> str:
    text = escape(row[key].text, breakable)
    if row[key].best:
        return rf"\textbf{{{text}}}"
    return rf"\textit{{{text}}}" if row.control and key == "model" else text
