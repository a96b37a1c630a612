"""Every limit. Characters are code points."""

import msgspec

MESSAGE_CHARACTERS = 16_000
MEMORY_CHARACTERS = 32_000
TITLE_CHARACTERS = 200
TAGS = 32
TAG_CHARACTERS = 64
INLINE_TEXT_BYTES = 64 * 1024
ATTACHMENTS = 10
REQUEST_BYTES = 1 << 20
# In a request's JSON. Decoding a mebibyte of tiny ones would hold up every other call.
REQUEST_VALUES = 20_000
WAITING_CALLS = 16
LONGEST_WAIT_SECONDS = 50


class Limits(msgspec.Struct, frozen=True):
    """Those that an administrator can change for an account."""

    storage_bytes: int = 10 << 30
    file_size_bytes: int = 100 << 20
    memories: int = 100_000
    file_versions: int = 100_000
    messages: int = 1_000_000
    contacts: int = 200
    connections: int = 50
    pending_uploads: int = 50
    mutations: int = 1_000_000


DEFAULT_LIMITS = Limits()


class AllLimits(Limits, frozen=True):
    message_characters: int = MESSAGE_CHARACTERS
    memory_characters: int = MEMORY_CHARACTERS
    title_characters: int = TITLE_CHARACTERS
    tags: int = TAGS
    tag_characters: int = TAG_CHARACTERS
    inline_text_bytes: int = INLINE_TEXT_BYTES
    attachments: int = ATTACHMENTS
    request_bytes: int = REQUEST_BYTES
    waiting_calls: int = WAITING_CALLS
    # None when rate limits are off.
    calls_per_minute: int | None = None
