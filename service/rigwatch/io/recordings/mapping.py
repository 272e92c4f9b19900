"""Which column is which channel, and which is the time. What is unclear is refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rigwatch.core.errors import InputError
from rigwatch.core.samples import MOTIONS, quantity_of
from rigwatch.core.wire import ChannelSettings, SourceSettings
from rigwatch.io.recordings.names import (
    TIME_UNITS,
    fold,
    leaf,
    length_unit,
    role_of,
    split_heading,
)
from rigwatch.io.recordings.table import Column, Table, spectrum

_MOST_LISTED = 40


class Place(NamedTuple):
    """A column, its table, its position there, and its number in the file, from 1."""

    column: Column
    table: int
    at: int
    number: int

    @property
    def label(self) -> str:
        return self.column.name or f"#{self.number}"

    def lacks(self, wanted: str) -> InputError:
        """The refusal of a column that holds something other than `wanted`."""
        example = f" (one cell is {self.column.example!r})" if self.column.example else ""
        return InputError(f"column {self.label} does not hold {wanted}{example}")

    @property
    def unit(self) -> str:
        """The unit as the file spells it."""
        if self.column.unit:
            return self.column.unit
        unit = split_heading(self.column.name)[1]
        spelt = re.findall(re.escape(unit), self.column.name, re.IGNORECASE)
        return spelt[-1] if spelt else unit


class Columns:
    """All the columns of a file, looked up as `source` directs."""

    def __init__(self, tables: Sequence[Table], source: SourceSettings) -> None:
        self._tables, self._source = tables, source
        found = [(c, t, at) for t, table in enumerate(tables) for at, c in enumerate(table.columns)]
        self.places = [Place(*each, number) for number, each in enumerate(found, 1)]
        self.ignores_time = fold(source.time_column or "") == "none"

    def refusal(self, problem: str) -> InputError:
        """`problem`, with the columns that there are to choose from."""
        usable = [each for each in self.places if each.column.name or each.column.holds != "other"]
        listed = ", ".join(f"#{p.number} {p.column.name}".strip() for p in usable[:_MOST_LISTED])
        more = f" and {len(usable) - _MOST_LISTED} more" if len(usable) > _MOST_LISTED else ""
        return InputError(f"{problem}. The columns are: {listed}{more}")

    def named(self, name: str) -> list[Place]:
        """The columns that a user means by `name`: the closest spelling that matches any."""
        for matches in (
            lambda p: p.column.name == name,
            lambda p: f"#{p.number}" == name,
            lambda p: fold(p.column.name) == fold(name),
            lambda p: fold(leaf(p.column.name)) == fold(name),
            lambda p: split_heading(p.column.name)[0] == split_heading(f"{name} ()")[0],
        ):
            if found := list(filter(matches, self.places)):
                return found
        raise self.refusal(f"there is no column {name!r}")

    def _candidates(self) -> dict[str, list[Place]]:
        """For each channel, the columns that are mapped to it or else bear its name."""
        mapped = {n: self.named(c.column) for n, c in self._source.channels.items() if c.column}
        taken = {place for places in mapped.values() for place in places}
        found: dict[str, list[Place]] = {}
        for place in self.places:
            role = role_of(place.column.name)
            if role and not role.startswith("time") and role not in mapped and place not in taken:
                found.setdefault(role, []).append(place)
        return dict(sorted((found | mapped).items(), key=lambda item: item[1][0].number))

    def channels(self) -> dict[str, Place]:
        """The column of each channel."""
        chosen = {}
        for name, (place, *rivals) in self._candidates().items():
            if rivals:
                numbers = " or ".join(f"#{each.number}" for each in (place, *rivals))
                raise self.refusal(
                    f"{name} could be column {numbers}; choose with --channel '{name}=#N'"
                )
            if place.column.holds != "numbers":
                raise place.lacks("real numbers")
            chosen[name] = place
        self._refuse_incomplete(chosen)
        self._refuse_mixed_units(chosen)
        return chosen

    def _refuse_incomplete(self, chosen: dict[str, Place]) -> None:
        settings, quantities = self._source.channels, set(map(quantity_of, chosen))
        if not quantities & set(MOTIONS):
            self._refuse_spectrum()
            raise self.refusal(
                "no column is called displacement, velocity or acceleration; "
                "say which is which, as in --channel displacement=COLUMN --channel force=COLUMN"
            )
        for name, each in settings.items():
            adjusted = (each.scale, each.offset, each.delay) != (1, 0, 0)
            if adjusted and name not in chosen and name != "temperature":
                raise self.refusal(f"no column is called {name}; give --channel {name}=COLUMN")
        if quantities & {"force", "base_acceleration"} or any(c.column for c in settings.values()):
            return
        # Passing over a force that has another name would give a wrong equation, not an error.
        first = next(iter(chosen.values()))
        used = [*chosen.values(), self.time(first.table)]
        spare = [p.column for p in self.places if p not in used and p.column.holds == "numbers"]
        if any(column.name and not role_of(column.name) for column in spare):
            raise self.refusal(
                "no column is called force; give --channel force=COLUMN or, if none was measured, "
                f"confirm the rest with --channel '{next(iter(chosen))}={first.label}'"
            )

    def _refuse_mixed_units(self, chosen: dict[str, Place]) -> None:
        """Motions are derivatives of each other only in one unit of length."""
        units = {
            name: place.unit
            for name, place in chosen.items()
            if quantity_of(name) in (*MOTIONS, "base_acceleration") and length_unit(place.unit)
        }
        scaled = any(self._source.channels.get(n, ChannelSettings()).scale != 1 for n in units)
        if len(set(map(length_unit, units.values()))) > 1 and not scaled:
            stated = ", ".join(f"{name} in {unit}" for name, unit in units.items())
            raise InputError(
                f"its motions have different units of length ({stated}); "
                "bring them to one with --scale CHANNEL=FACTOR"
            )

    def _refuse_spectrum(self) -> None:
        """Raise if the first column is a frequency and none is a time."""
        first = self.places[0]
        axis = split_heading(first.column.name)[0].startswith("freq") or fold(first.unit) == "hz"
        if axis and self.time(0) is None:
            raise spectrum(f"its first column is {first.label}")

    def time(self, table: int) -> Place | None:
        """The time column of a table, if it has one."""
        own = [each for each in self.places if each.table == table]
        if self.ignores_time:
            return None
        if self._source.time_column:
            found = [each for each in self.named(self._source.time_column) if each.table == table]
        elif (stated := self._tables[table].time) is not None:
            found = [own[stated]]
        else:
            timelike = [p for p in own if not p.unit or fold(p.unit) in TIME_UNITS]
            has_rate = self._source.rate or self._tables[table].rate
            found = (
                [p for p in own if role_of(p.column.name) == "time"]
                or [p for p in timelike if role_of(p.column.name) == "time?"]
                or [p for p in own if p.column.holds == "dates"]
                or [p for p in (own[:1] if has_rate else own) if fold(p.unit) in TIME_UNITS]
            )
        if len(found) > 1:
            numbers = " or ".join(f"#{each.number}" for each in found)
            raise self.refusal(f"the time could be column {numbers}; choose with --time-column")
        if found and found[0].column.holds == "other":
            raise found[0].lacks("numbers, or times such as 2026-01-05 10:00:00.250")
        return found[0] if found else None

    def time_unit(self, place: Place) -> str | None:
        """The unit of a time column as a key of `TIME_UNITS`, if the file or the user gives one."""
        if place.column.holds == "dates":
            return "s"
        name = fold(place.column.name)
        unit = self._source.time_unit or fold(place.unit) or (name if name in TIME_UNITS else None)
        if unit and unit not in TIME_UNITS:
            raise InputError(
                f"the unit of column {place.label}, {place.unit!r}, is not a known unit of time; "
                "give --time-unit"
            )
        return unit
