"""The API for reading a log format of your own.

Write a module with two functions, and name it in the entry-point group `harnesstrace.readers`. `recognises(record)`
says whether a JSON object is in your format. `read(record)` reports its steps to a `Writer`, and returns `close()`.
"""

from harnesstrace.ingest.coerce import nanoseconds
from harnesstrace.ingest.transcripts.writer import Writer
from harnesstrace.wire.blocks import tool_call
from harnesstrace.wire.messages import Usage, text_message

__all__ = ["Usage", "Writer", "nanoseconds", "text_message", "tool_call"]
