"""Whether a schema reads, with the same meaning, all that an earlier one wrote.

Run as a script, it copies each new or changed schema into schemas/released.
"""

import hashlib
import json
from pathlib import Path

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

SCHEMAS = Path(__file__).parents[2] / "schemas"
RELEASE = "run `.venv/bin/python tests/support/evolution.py`"
# Avro also promotes whole numbers to floats, which rounds them, and bytes to text, which can fail.
_LOSSLESS = {("int", "long"), ("int", "double"), ("float", "double")}
_NO_DEFAULT = object()


def copy_name(path):
    """Named by all that matters in it, so that an edit of a released copy shows."""
    schema = json.loads(path.read_text(), object_hook=lambda part: part | {"doc": None})
    digest = hashlib.sha256(json.dumps(schema, sort_keys=True).encode()).hexdigest()
    return f"{path.name.partition('.')[0]}.{digest[:12]}.avsc"


def problems_in(folder):
    problems = [
        f"{path.name} has no released copy; {RELEASE}"
        for path in sorted(folder.glob("*.avsc"))
        if not (folder / "released" / copy_name(path)).exists()
    ]
    for released in sorted((folder / "released").glob("*.avsc")):
        current = folder / f"{released.name.partition('.')[0]}.avsc"
        if released.name != copy_name(released):
            problems.append(f"released/{released.name} was edited; restore it")
        elif not current.exists():
            problems.append(f"{current.name} is gone, and logs hold its events")
        else:
            problems += [
                f"{current.name} can't read released/{released.name}: {problem}"
                for problem in breaks(released.read_text(), current.read_text())
            ]
    return problems


def breaks(old_text, new_text):
    old, new = avro.schema.parse(old_text), avro.schema.parse(new_text)
    verdict = ReaderWriterCompatibilityChecker().get_compatibility(reader=new, writer=old)
    if verdict.compatibility is not SchemaCompatibilityType.compatible:
        kinds = sorted(kind.name for kind in verdict.incompatibilities)
        return [f"{', '.join(kinds)} ({'; '.join(sorted(verdict.messages))})"]
    return list(_changes_of_meaning(old, new, old.name, set()))


def _changes_of_meaning(old, new, where, seen):
    """What Avro's rules allow, though the event would then say something else."""
    if old.type == "union" or new.type == "union":
        for branch in getattr(old, "schemas", [old]):
            # Of those that Avro might choose, the one that changes least.
            choices = [
                list(_changes_of_meaning(branch, other, where, set(seen)))
                for other in getattr(new, "schemas", [new])
            ]
            yield from min(choices, key=len)
        return
    if old.type != new.type and (old.type, new.type) not in _LOSSLESS:
        yield f"{where} changed from {old.type} to {new.type}, which loses values"
    elif getattr(old, "fullname", None) != getattr(new, "fullname", None):
        yield f"{where} is now named {new.fullname}; models and subjects go by the name"
    elif (was := _logical(old)) != (now := _logical(new)):
        yield f"{where} changed its logical type from {was} to {now}; fingerprints don't show that"
    elif old.type == "enum":
        if lost := [symbol for symbol in old.symbols if symbol not in new.symbols]:
            yield f"{where} lost the symbols {lost}, which would be read as its default"
        if set(new.symbols) - set(old.symbols) and not old.get_prop("default"):
            yield f"{where} gained symbols, which a release without an enum default can't read"
    elif old.type in ("array", "map"):
        part = "items" if old.type == "array" else "values"
        yield from _changes_of_meaning(getattr(old, part), getattr(new, part), where, seen)
    elif old.type == "record" and old.fullname not in seen:
        yield from _changes_of_fields(old, new, where, seen | {old.fullname})


def _changes_of_fields(old, new, where, seen):
    for field in old.fields:
        place = f"{where}.{field.name}"
        if (kept := new.fields_dict.get(field.name)) is None:
            yield f"{place} is gone, so its stored values would be dropped"
            continue
        if field.has_default and kept.props.get("default", _NO_DEFAULT) != field.default:
            yield f"{place} changed its default, and so the meaning of events that lack it"
        yield from _changes_of_meaning(field.type, kept.type, place, seen)


def _logical(schema):
    return [
        value for key in ("logicalType", "precision", "scale") if (value := schema.props.get(key))
    ]


def release(folder):
    for path in sorted(folder.glob("*.avsc")):
        if not (copy := folder / "released" / copy_name(path)).exists():
            copy.write_bytes(path.read_bytes())
            print(f"Added {copy}")


if __name__ == "__main__":
    release(SCHEMAS)
