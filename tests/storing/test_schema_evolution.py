"""schemas/ must read what every release wrote. The other tests prove that the check can fail."""

import json
import shutil

import pytest
from fastavro import schemaless_reader

from streamgrade.events.codec import HEADER_BYTES, Decoder, wire_schema
from streamgrade.events.problems import BadEventError
from support.evolution import SCHEMAS, breaks, copy_name, problems_in, release
from support.records import shared_data


def test_every_schema_is_released_and_reads_what_the_released_ones_wrote():
    assert problems_in(SCHEMAS) == []


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "released").mkdir()
    shutil.copy(SCHEMAS / "trial_recorded.avsc", tmp_path)
    release(tmp_path)
    return tmp_path


def edit(path, name, **changes):
    """Change a field, or add it. A change to `...` removes the key, and none removes the field."""
    schema = json.loads(path.read_text())
    fields = {field["name"]: field for field in schema["fields"]}
    changed = fields.get(name, {"name": name}) | changes
    fields[name] = changes and {key: value for key, value in changed.items() if value is not ...}
    path.write_text(json.dumps(schema | {"fields": list(filter(None, fields.values()))}))


def tool_calls(*fields):
    return {"type": "array", "items": {"type": "record", "name": "ToolCall", "fields": fields}}


@pytest.mark.parametrize(
    ("field", "changes", "said"),
    [
        ("tokens", {"type": "long"}, "missing_default_value"),
        ("final", {"type": "long"}, "type_mismatch"),
        ("final", {"type": "bytes"}, "from string to bytes"),
        ("model", {}, "TrialRecorded.model is gone"),
        ("mode", {"default": "live"}, "mode changed its default"),
        ("mode", {"default": ...}, "mode changed its default"),
        ("at", {"type": {"type": "long", "logicalType": "timestamp-millis"}}, "logical type"),
        ("at", {"type": "long"}, "logical type"),
        ("at", {"type": "double"}, "loses values"),
        ("threshold", {"type": ["null", "float"]}, "missing_union_branch"),
        ("threshold", {"type": "double", "default": 0.9}, "type_mismatch"),
        ("mode", {"type": {"type": "enum", "name": "M", "symbols": ["shadow"]}}, "type_mismatch"),
        ("calls", {"type": tool_calls({"name": "name", "type": "string"})}, "calls.args is gone"),
    ],
)
def test_breaking_change_fails_even_after_it_is_released(folder, field, changes, said):
    edit(folder / "trial_recorded.avsc", field, **changes)
    release(folder)
    assert said in "\n".join(problems_in(folder))


def test_new_field_with_a_default_passes_once_it_is_released_and_new_docs_at_once(folder):
    edit(folder / "trial_recorded.avsc", "model", doc="Reworded.")
    assert problems_in(folder) == []
    edit(folder / "trial_recorded.avsc", "tokens", type=["null", "long"], default=None)
    assert ["has no released copy" in problem for problem in problems_in(folder)] == [True]
    release(folder)
    assert problems_in(folder) == []


def test_editing_the_released_copy_to_match_fails(folder):
    current = folder / "trial_recorded.avsc"
    for path in (folder / "released" / copy_name(current), current):
        edit(path, "mode", default="live")
    release(folder)
    assert ["was edited" in problem for problem in problems_in(folder)] == [True]


def test_removed_or_renamed_event_fails(folder):
    path = folder / "trial_recorded.avsc"
    path.write_text(path.read_text().replace('"streamgrade"', '"other"'))
    assert "now named other.TrialRecorded" in problems_in(folder)[-1]
    path.unlink()
    assert problems_in(folder) == ["trial_recorded.avsc is gone, and logs hold its events"]


def enum(symbols, **more):
    return json.dumps({"type": "enum", "name": "E", "symbols": list(symbols), **more})


def test_enum_may_only_grow_and_only_if_it_had_a_default():
    assert breaks(enum("AB", default="A"), enum("ABC", default="A")) == []
    assert "gained symbols" in breaks(enum("AB"), enum("ABC"))[0]
    assert "missing_enum_symbols" in breaks(enum("AB"), enum("A"))[0]
    assert "lost the symbols ['B']" in breaks(enum("AB"), enum("A", default="A"))[0]


def test_single_object_message_that_java_wrote_decodes():
    """From Apache Avro's own tests. It is no streamgrade event, which the decoder can tell."""
    data = shared_data("avro")
    text, path = (data / "test_schema.avsc").read_text(), data / "test_message.bin"
    header, schema = wire_schema(text)
    with path.open("rb") as message:
        assert message.read(HEADER_BYTES) == header
        fields = schemaless_reader(message, schema)
        assert message.read() == b""
    assert fields == {"id": 42, "name": "Bill", "tags": ["dog_lover", "cat_hater"]}
    with pytest.raises(BadEventError, match="TestMessage is no event"):
        Decoder(lambda: [text]).decode(path.read_bytes())
