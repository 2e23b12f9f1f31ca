"""The splitting of replies, checked against Google's own encoder and decoder."""

import contextlib

from google.protobuf.struct_pb2 import Struct
from hypothesis import given
from hypothesis import strategies as st

from ghapp.engine.relay.schema import Reply, Schema, split

# A Struct is a map in field 1, as an identity reply is.
maps = st.dictionaries(st.text(max_size=8), st.text(max_size=300) | st.floats(allow_nan=False) | st.booleans())


@given(maps, st.data())
def test_trimmed_reply_decodes_to_the_chosen_entries(entries, data):
    message = Struct()
    message.update(entries)
    other_field = b"\x38\x96\x01"
    chosen = {name for name in entries if data.draw(st.booleans())}
    trimmed = split(message.SerializeToString() + other_field, maps=(1,), diagnostics=2).only(chosen | {"not offered"})
    assert dict(Struct.FromString(trimmed)) == {name: entries[name] for name in chosen}
    assert trimmed.startswith(other_field)


@given(st.binary(max_size=40))
def test_any_bytes_are_split_without_loss_or_refused(message):
    with contextlib.suppress(ValueError):
        reply = split(message, maps=(1,), diagnostics=2)
        assert len(reply.only(reply.by_type)) == len(message)


def test_capability_tells_whether_each_process_needs_the_schema_call():
    def optional(common):
        return Schema(5, Reply(common, {}), None).optional

    assert optional(b"\x32\x04\x08\x01\x10\x01")
    assert not optional(b"\x32\x02\x08\x01")
    assert not optional(b"")
