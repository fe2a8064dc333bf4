"""Airbyte's protobuf frames, in data channel version 0.0.2, built with Google's encoder."""

import io
import json
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

from google.protobuf import descriptor_pb2, message_factory, proto
from google.protobuf.descriptor_pool import DescriptorPool

Json = dict[str, Any]

# Each message's fields, numbered from 1. Enums are given as the integers that they are on the wire.
MESSAGES = {
    "Message": "record:Record json:string probe:Probe",
    "Probe": "",
    "Record": "namespace:string stream:string emitted_at:uint64 partition_id:string values:Value* meta:Meta",
    "Meta": "changes:Change*",
    "Change": "field:string change:int32 reason:int32",
    "Value": """boolean:bool string:string integer:sint64 big_integer:string number:double big_decimal:string
        date:sint64 offset_time:OffsetTime time:uint64 offset_timestamp:OffsetDateTime timestamp:LocalDateTime
        json:bytes null:int32""",
    "OffsetTime": "nanos:uint64 offset:sint32",
    "OffsetDateTime": "seconds:sint64 nanos:uint32 offset:sint32",
    "LocalDateTime": "days:sint64 nanos:uint64",
}


def message_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="airbyte.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate((field.split(":") for field in fields.split()), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if kind[0].isupper():
                field.type, field.type_name = field.TYPE_MESSAGE, kind.rstrip("*")
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
        if name in ("Message", "Value"):
            message.oneof_decl.add(name="kind")
            for field in message.field:
                field.oneof_index = 0
    pool = DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Message"))


Message = message_class()


def framed(message: Any) -> bytes:
    out = io.BytesIO()
    proto.serialize_length_prefixed(message, out)
    return out.getvalue()


def frame(**member: Any) -> bytes:
    return framed(Message(**member))


def in_slot_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name.encode("utf-16-be"))


def wire_value(schema: Json, value: Any) -> Json:
    """The member that a source picks for a value of this type."""
    match value, schema.get("format"):
        case None, _:
            return {"null": 0}
        case bool(), _:
            return {"boolean": value}
        case int(), _:
            return {"integer": value}
        case float(), _:
            return {"number": value}
        case str(), "date":
            return {"date": (date.fromisoformat(value) - date(1970, 1, 1)).days}
        case str(), "date-time":
            return {"offset_timestamp": {"seconds": int(datetime.fromisoformat(value).timestamp())}}
        case str(), _:
            return {"string": value}
    return {"json": json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()}
