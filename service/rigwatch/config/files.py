"""Paths and secrets in a configuration. A relative path starts from the file's folder."""

import io
import os
from pathlib import Path
from typing import Annotated

import chardet
from pydantic import (
    AfterValidator,
    BeforeValidator,
    SecretStr,
    ValidationInfo,
)

from rigwatch.core.errors import InputError

MAX_FILE_BYTES = 4 * 2**20
BACKSLASH = "a backslash escapes in double quotes, so write 'C:\\folder' in single ones"


def read_text(path: Path) -> str:
    """A small text file in any usual encoding. Raises `InputError`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    found = chardet.detect(data, include_encodings=encodings, max_bytes=MAX_FILE_BYTES)
    if not (encoding := found["encoding"]):
        raise InputError(f"{path} is not a text file")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()


def _check_path(path: object) -> object:
    if path == "":
        raise ValueError('the path is empty; for this file\'s own folder, write "."')
    if isinstance(path, str) and any(character < " " for character in path):
        raise ValueError(f"the path holds a control character; {BACKSLASH}")
    return path


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (Path((info.context or {}).get("folder", "")) / path.expanduser()).absolute()


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def secret_of(value: object, info: ValidationInfo) -> object:
    """The secret that `{ env = "NAME" }` or `{ file = "path" }` refers to, or else `value`."""
    match value:
        case {"env": str(name), **rest} if not rest:
            if not os.environ.get(name):
                raise ValueError(f"the environment variable {name} is not set")
            return os.environ[name]
        case {"file": str(name), **rest} if not rest:
            return read_text(_beside_config(Path(name), info)).rstrip("\r\n")
        case dict():
            raise ValueError('write it as { env = "NAME" } or { file = "path" }')
    return value


ConfigPath = Annotated[Path, BeforeValidator(_check_path), AfterValidator(_beside_config)]
File = Annotated[ConfigPath, AfterValidator(_existing)]
Secret = Annotated[SecretStr, BeforeValidator(secret_of)]
