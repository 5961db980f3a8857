"""Joining converted sources by class name, and making the splits that they lack."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..files import fingerprint
from ..identity import distinct_classes, folded
from .conversion import Conversion
from .hold_out import hold_out
from .scenes import SPLITS, Scene


def rename_classes(sources: Sequence[Conversion], renames: Mapping[str, str]) -> None:
    """Give classes new names, all at once. Those that end up with one name become one class."""
    classes = distinct_classes(name for source in sources for name in source.classes)
    new_names = {folded(old): new for old, new in renames.items()}
    for old in renames:
        if folded(old) not in map(folded, classes):
            raise InputError(f"--rename names the class {old!r}, which is not one of {', '.join(classes)}.")
    for source in sources if renames else ():
        for box in {id(box): box for box in source.boxes()}.values():  # val and test may share a scene
            box.name = box.name and new_names.get(folded(box.name), box.name)
        source.classes = distinct_classes(new_names.get(folded(name), name) for name in source.classes)


def _same_images(sources: Sequence[Conversion]) -> list[list[tuple[Conversion, Scene]]]:
    """Find the images that several sources label: the same file, or copies of it."""
    by_size = defaultdict(list)
    for source in sources:
        for scene in {id(scene): scene for scene in source.scenes()}.values():
            by_size[scene.path.stat().st_size, folded(scene.path.suffix)].append((source, scene))
    same = []
    for alike in by_size.values():
        if len({id(source) for source, _ in alike}) > 1:
            by_content = defaultdict(list)
            for source, scene in alike:
                by_content[fingerprint(scene.path)].append((source, scene))
            for copies in by_content.values():
                # Where one source has several equal files, as blank frames are, only the very same file counts.
                is_plain = len({id(source) for source, _ in copies}) == len(copies)
                by_file: dict[Path | None, list] = defaultdict(list)
                for source, scene in copies:
                    by_file[None if is_plain else scene.path.resolve()].append((source, scene))
                same += [entries for entries in by_file.values() if len(entries) > 1]
    return same


def _take_later_labels(sources: Sequence[Conversion], merged: Conversion) -> None:
    """Make one scene of each image. A later source's boxes replace an earlier one's, in the classes that it has."""
    superseded = set()
    relabelled = []
    for (first_source, scene), *later in _same_images(sources):
        for source, again in later:
            classes = set(map(folded, source.classes))
            repeated = {(box.corners, folded(str(box.name))) for box in again.boxes}
            kept = [box for box in scene.boxes if box.name is None or folded(box.name) not in classes]
            merged.dropped += [
                f"{merged.places[id(box)]}: {source.source.path} labels this image anew, without this box"
                for box in scene.boxes
                if box.name and folded(box.name) in classes and (box.corners, folded(box.name)) not in repeated
            ]
            scene.boxes = kept + again.boxes
            # The image stays where it was, unless only the later source says where it belongs.
            if _lacks_val(first_source) and not _lacks_val(source):
                again.boxes = scene.boxes
                superseded.add(id(scene))
                first_source = source
                scene = again
            else:
                superseded.add(id(again))
        relabelled.append(scene.path)
    for source in sources:
        source.splits = {name: [x for x in own if id(x) not in superseded] for name, own in source.splits.items()}
    merged.note_some(relabelled, "Images in several sources, of which the last counts for the classes that it has")


def _lacks_val(source: Conversion) -> bool:
    return "train" in source.splits and "val" not in source.splits


def _require_one_modality(sources: Sequence[Conversion]) -> dict:
    """Give the `info` on which all sources agree."""
    by_pairing = {bool(scene.partner): source.source.path for source in sources for scene in source.scenes()[:1]}
    if len(by_pairing) > 1:
        raise InputError(f"{by_pairing[True]} has colour and infrared pairs, and {by_pairing[False]} single images.")
    return {key: x for key, x in sources[0].info.items() if all(source.info.get(key) == x for source in sources)}


def _name_unlabelled_classes(sources: Sequence[Conversion], merged: Conversion) -> None:
    for source in sources:
        own = set(map(folded, source.classes))
        if lacking := [name for name in merged.classes if folded(name) not in own]:
            merged.notes.append(
                f"{source.source.path} lacks the classes {', '.join(lacking)}. In its images they count as background."
            )


def add_held_out(merged: Conversion, source: Conversion, scenes: list[Scene]) -> None:
    """Share the scenes of a `source` that has no val among the splits of `merged`."""
    shares = {name: share for name, share in source.recipe.shares.items() if name not in source.splits}
    made = hold_out(source.source, scenes, source.recipe._replace(shares=shares), merged.splits, merged.notes)
    for name, own in made.items():
        merged.splits[name] = merged.splits.get(name, []) + own
        if name != "train":
            merged.notes.append(f"{source.source.path} has no {name} split. Images held out for it: {len(own)}.")
    merged.splits = {name: merged.splits[name] for name in SPLITS if merged.splits.get(name)}


def merge(sources: Sequence[Conversion]) -> Conversion:
    """Join sources, each of which keeps its splits. One that has no val gives up some of its train for it."""
    merged = replace(sources[0], splits={}, info=_require_one_modality(sources))
    merged.clipped = sum(source.clipped for source in sources)
    merged.dropped = [reason for source in sources for reason in source.dropped]
    merged.notes = [note for source in sources for note in source.notes]
    merged.places = {box: place for source in sources for box, place in source.places.items()}
    if len(sources) > 1:
        _take_later_labels(sources, merged)
    for name in SPLITS:
        stated = [source for source in sources if name != "train" or not _lacks_val(source)]
        if scenes := [scene for source in stated for scene in source.splits.get(name, ())]:
            merged.splits[name] = scenes
    for source in sources:
        if _lacks_val(source) and source.splits["train"]:
            add_held_out(merged, source, source.splits["train"])
    merged.settle_classes([name for source in sources for name in source.classes])
    merged.drop_repeated_boxes()
    _name_unlabelled_classes(sources, merged)
    return merged
