"""Look up the facts about things that a context mentions, in a user's table of triples."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from zoo.data.batch import Context
from zoo.errors import UserError

FIELDS = ("subject", "relation", "object")
HEADER = "Its first row must be: subject,relation,object"
NAME_LENGTHS = range(2, 41)
MAX_CHARACTERS = 500  # of each text that is searched for subjects
FIRST_HOP, SECOND_HOP = 8, 4
INSIDE_WORD = re.compile(r"[a-z0-9]{2}")


class Facts:
    """Triples by their subject, whatever its letter case."""

    def __init__(self, triples: Iterable[tuple[str, str, str]]) -> None:
        self.about: dict[str, list[tuple[str, str]]] = {}
        digest = hashlib.sha256()
        for subject, relation, thing in dict.fromkeys(triples):
            fact = f"{subject} {relation} {thing}"
            self.about.setdefault(subject.casefold(), []).append((fact, thing.casefold()))
            digest.update(f"{fact}\n".encode())
        self.digest = digest.hexdigest()[:16]
        self.lengths = sorted({len(name) for name in self.about} & set(NAME_LENGTHS), reverse=True)

    @classmethod
    def read(cls, path: Path) -> "Facts":
        from zoo.data.delimited import read_table  # its libraries are needed only here

        if not path.is_file():
            raise UserError(f"{path} is not a file. Give --data.triples a table, or null.")
        table = read_table(path, FIELDS, HEADER)
        if table.is_empty():
            raise UserError(f"{path} holds no triples. Add some, or leave out --data.triples.")
        for line, *triple in table.select("line", *FIELDS).iter_rows():
            if None in triple:
                raise UserError(f"{path}, line {line}, has an empty cell. Fill or delete it.")
        return cls(table.select(FIELDS).iter_rows())

    def __call__(self, context: Context) -> list[str]:
        """Facts about the subjects named, one of each in turn; then about those facts' objects."""
        named = [name for text in context.texts() for name in self._subjects(text)]
        first = self._in_turn(named, FIRST_HOP)
        second = self._in_turn([thing for _, thing in first if thing not in named], SECOND_HOP)
        return [fact for fact, _ in first + second]

    def _subjects(self, text: str) -> list[str]:
        """Longest first. A name in Latin letters must be whole words."""
        text = f" {text[:MAX_CHARACTERS].casefold()} "
        return [
            text[start : start + length]
            for length in self.lengths
            for start in range(1, len(text) - length)
            if text[start : start + length] in self.about
            and not any(INSIDE_WORD.match(text, edge - 1) for edge in (start, start + length))
        ]

    def _in_turn(self, names: list[str], limit: int) -> list[tuple[str, str]]:
        known = [self.about[name] for name in dict.fromkeys(names) if name in self.about]
        return [facts[turn] for turn in range(limit) for facts in known if turn < len(facts)][
            :limit
        ]
