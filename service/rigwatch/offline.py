"""Recordings through the core: identified whole, or replayed through the daemon's own monitor."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from rigwatch.config import RigConfig
from rigwatch.core.analyses.equation.prediction.validation import Validation, validate
from rigwatch.core.analyses.equation.selection.identify import Identification, Recording, identify
from rigwatch.core.analyses.equation.selection.survey import FEWEST_SAMPLES
from rigwatch.core.analyses.modal.identification import ModalResult
from rigwatch.core.analyses.modal.recordings import modes_of_recordings
from rigwatch.core.analyses.registry import ANALYSES, analysis_for, settings_for
from rigwatch.core.errors import InputError
from rigwatch.core.events import Event
from rigwatch.core.models.elements import Element
from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block, is_date
from rigwatch.core.settings import RigSettings
from rigwatch.io.recordings import ReadLog, read_blocks, read_recording

Source = tuple[Path, RigConfig]


def identify_files(
    job: tuple[Sequence[Source], Source | None], with_diagram: bool = False
) -> tuple[Identification | ModalResult, Validation | None]:
    """One set of equations or of modes for some sources, and how equations hold on one more."""
    sources, held_out = job
    read = [_read(*each) for each in sources]
    if analysis_for(read[0][0][0].channels, sources[0][1]) == "modal":
        with _about(sources[0][0]):
            if held_out:
                raise InputError("--validate runs an equation, and these samples give modes")
            return modes_in(read, with_diagram), None
    parts = [part for each in sources for part in _recordings(*each, *read.pop(0))]
    found = identify(parts, sources[0][1])
    if not held_out:
        return found, None
    other = _recordings(*held_out, *_read(*held_out))[0]
    with _about(held_out[0]):
        return found, validate(found, other) if found.links else None


def replay_file(
    path: Path,
    rig: str,
    settings: RigConfig,
    on_progress: Callable[[float], None] | None = None,
    log: ReadLog | None = None,
) -> Iterator[Event]:
    """The events of a file, which is read in pieces."""
    return replay_blocks(read_blocks(path, settings, on_progress, log), rig, settings, path)


def replay_whole(job: tuple[Path, str, RigConfig]) -> tuple[list[Event], ReadLog]:
    """`replay_file`, as work that can be sent to a cluster."""
    return list(replay_file(*job, log=(log := ReadLog()))), log


def replay_joined(
    paths: Sequence[Path],
    rig: str,
    settings: RigConfig,
    on_progress: Callable[[float], None] = lambda _: None,
    logs: dict[Path, ReadLog] | None = None,
) -> Iterator[Event]:
    """The events of several files as one history of one rig. `logs` gets one for each file.

    Every file is read once before the first event, so that a bad one is refused at once.
    """
    spans = {}
    for done, path in enumerate(dict.fromkeys(paths), 1):
        times = [(block.start, block.end) for block in read_blocks(path, settings)]
        spans[path] = times[0][0], times[-1][1]
        on_progress(done / len(paths) / 4)
    shifts = _joining_shifts(spans, settings)

    def blocks() -> Iterator[Block]:
        for done, (path, shift) in enumerate(shifts.items(), 1):
            log = ReadLog() if logs is None else logs.setdefault(path, ReadLog())
            for index, block in enumerate(read_blocks(path, settings, log=log)):
                if not index:
                    with _about(path):
                        _refuse_at_once(block, settings)
                yield replace(block, start=block.start + shift)
            on_progress((1 + 3 * done / len(shifts)) / 4)

    return replay_blocks(blocks(), rig, settings, ", ".join(map(str, shifts)))


def _joining_shifts(
    spans: Mapping[Path, tuple[float, float]], settings: RigSettings
) -> dict[Path, float]:
    """The files in time order, each with the seconds to add to its times.

    Files whose times do not overlap keep them. Files without dates that do overlap, as when each
    starts at 0, follow one another in the order given, at least a window apart.
    """
    dated = [path for path, (start, _) in spans.items() if is_date(start)]
    if dated and (undated := [path for path in spans if path not in dated]):
        raise InputError(
            f"{dated[0]} has dates and {undated[0]} has none, so they cannot be put in order"
        )
    ordered = sorted(spans, key=spans.__getitem__)
    overlapping = [(a, b) for a, b in pairwise(ordered) if spans[b][0] < spans[a][1] - settings.hop]
    if not overlapping:
        return dict.fromkeys(ordered, 0.0)
    if dated:
        first, second = overlapping[0]
        raise InputError(f"{first} and {second} overlap in time, so they are not of one rig")
    shifts, free_from = {}, 0.0
    for path, (start, end) in spans.items():
        shifts[path] = free_from - start
        free_from = settings.hop * math.ceil((end + shifts[path] + settings.window) / settings.hop)
    return shifts


def replay_blocks(
    blocks: Iterable[Block], rig: str, settings: RigSettings, source: object
) -> Iterator[Event]:
    """The events of these samples, as they arise. `source` names them in a refusal."""
    monitor, seconds = Monitor(rig, settings), 0.0
    for block in blocks:
        if not seconds:
            with _about(source):
                settings = settings_for(block.channels, block.rate, settings)
                _refuse_at_once(block, settings)
            monitor = Monitor(rig, settings)
        seconds += len(block) / block.rate
        yield from monitor.feed(block)
    yield from monitor.flush()
    if not monitor.latest:
        raise InputError(
            f"{source}: too short: it has {seconds:.3g} s of samples, and the minimum is one "
            f"window, {settings.window:g} s, that ends on a whole hop"
        )


def start_of(path: Path, settings: RigConfig, samples: int) -> tuple[list[Block], ReadLog]:
    """About the first `samples` of a file."""
    blocks: list[Block] = []
    for block in read_blocks(path, settings, log=(log := ReadLog())):
        blocks.append(block.cut(0, samples))
        if (samples := samples - len(block)) <= 0:
            break
    return blocks, log


def modes_in(read: Sequence[tuple[list[Block], ReadLog]], with_diagram: bool) -> ModalResult:
    """One set of modes for some recordings, with the warnings of their reading."""
    found = modes_of_recordings([blocks for blocks, _ in read], with_diagram)
    warnings = [each for _, log in read for each in log.warnings]
    return replace(found, warnings=(*warnings, *found.warnings))


def recordings_of(
    blocks: Sequence[Block], log: ReadLog, settings: RigSettings, extra: Sequence[Element] = ()
) -> list[Recording]:
    """A recording for each sample rate, the longest first, with the warnings of their reading."""
    rates = dict.fromkeys(block.rate for block in blocks)
    parts = [[block for block in blocks if block.rate == rate] for rate in rates]
    longest, *others = sorted(parts, key=lambda part: -sum(map(len, part)))
    first = Recording.of(longest, settings, extra)
    first.notes[:0] = log.warnings
    usable = (part for part in others if sum(map(len, part)) >= FEWEST_SAMPLES)
    return [first, *(Recording.of(part, settings, extra) for part in usable)]


def _read(path: Path, settings: RigConfig) -> tuple[list[Block], ReadLog]:
    return read_recording(path, settings, log := ReadLog()), log


def _recordings(
    path: Path, settings: RigConfig, blocks: Sequence[Block], log: ReadLog
) -> list[Recording]:
    with _about(path):
        return recordings_of(blocks, log, settings)


def _refuse_at_once(block: Block, settings: RigSettings) -> None:
    """What the daemon would report window by window."""
    ANALYSES[analysis_for(block.channels, settings)].check(block.channels, block.rate, settings)


@contextmanager
def _about(source: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
