"""Avro messages as another producer would write them."""

import io
import json
from contextlib import closing

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from streamgrade.clock import now_micros
from streamgrade.events.codec import published_schema
from streamgrade.store.directory import Store
from streamgrade.store.log_records import Message


def own_schema_with(model, add=(), remove=()):
    schema = json.loads(published_schema(model))
    schema["fields"] = [field for field in schema["fields"] if field["name"] not in remove]
    schema["fields"] += add
    return json.dumps(schema)


def header_of(schema_text):
    canonical = to_parsing_canonical_form(json.loads(schema_text))
    return b"\xc3\x01" + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


def foreign_message(schema_text, **fields):
    body = io.BytesIO()
    trial = {"id": "t", "case_id": "c", "at": now_micros(), "calls": [], "final": "null"}
    fastavro.schemaless_writer(body, json.loads(schema_text), trial | fields)
    return header_of(schema_text) + body.getvalue()


def append_raw(root, *messages):
    with closing(Store.open_for_writing(root).open_log()) as log:
        return log.append_messages([Message(m, now_micros(), now_micros()) for m in messages])
