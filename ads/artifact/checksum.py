"""The last 64 bytes of a file are the SHA-256, in hex, of all the bytes before them.

Protobuf merges messages that follow one another, so those bytes are also the value of a last metadata entry, and
the file is still plain ONNX.
"""

import onnx

from ads.base import files

METADATA_KEY = "ads.sha256"
_DIGITS = 64


def seal(content: bytes) -> bytes:
    entry = onnx.ModelProto(metadata_props=[onnx.StringStringEntryProto(key=METADATA_KEY, value="0" * _DIGITS)])
    covered = content + entry.SerializeToString()[:-_DIGITS]
    return covered + files.sha256(covered).encode()


def is_intact(content: bytes) -> bool:
    return files.sha256(memoryview(content)[:-_DIGITS]).encode() == content[-_DIGITS:]
