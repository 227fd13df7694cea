"""What a reader of your own needs. See "A reader" in docs/extending.md."""

from harnesstrace.ingest.coerce import nanoseconds
from harnesstrace.ingest.transcripts.writer import Writer
from harnesstrace.wire.blocks import tool_call
from harnesstrace.wire.messages import Usage, text_message

__all__ = ["Usage", "Writer", "nanoseconds", "text_message", "tool_call"]
