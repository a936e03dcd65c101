"""S3 through boto3, as a `Storage`. Credentials and the endpoint come from boto3's usual chain."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from camoflow.components.errors import CamoflowError
from camoflow.infra.store.storage import TRANSFERS, Stored

_MISSING = ("NoSuchKey", "404")
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")
_BROKEN_BODY = (IncompleteReadError, ReadTimeoutError, ResponseStreamingError)
_ATTEMPTS = 4


class S3Storage:
    def __init__(self, url: str) -> None:
        match = re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", url)
        if match is None:
            # The address is not repeated, as it may hold a password.
            raise CamoflowError("An S3 address must look like s3://bucket/prefix, with no credentials in it.")
        self.url = url.rstrip("/")
        self.bucket, prefix = match[1], (match[2] or "").strip("/")
        self.prefix = f"{prefix}/" if prefix else ""
        with self._explained():
            self.client = boto3.Session().client(
                "s3", config=Config(max_pool_connections=TRANSFERS, connect_timeout=10, retries={"mode": "standard"})
            )

    def read(self, key: str) -> bytes:
        with self._explained(key):
            # boto3 retries a request, but not a body that breaks off after the headers.
            for _ in range(_ATTEMPTS - 1):
                with suppress(*_BROKEN_BODY):
                    return self._download(key)
            return self._download(key)

    def write(self, key: str, data: bytes) -> None:
        with self._explained():
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)

    def create(self, key: str, data: bytes) -> bool:
        place = {"Bucket": self.bucket, "Key": self.prefix + key}
        signature = {"writer": token_hex(8)}
        with self._explained():
            try:
                self.client.put_object(**place, Body=data, IfNoneMatch="*", Metadata=signature)
            except ClientError as error:
                if error.response["Error"]["Code"] not in _TAKEN:
                    raise
                # If a write lands but its answer is lost, boto3's retry is refused because of our own object.
                return self.exists(key) and self.client.head_object(**place)["Metadata"] == signature
        return True

    def exists(self, key: str) -> bool:
        try:
            with self._explained(key):
                self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
        except FileNotFoundError:
            return False
        return True

    def listing(self, folder: str) -> Iterator[Stored]:
        prefix = f"{self.prefix}{folder}/" if folder else self.prefix
        with self._explained():
            for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix):
                for item in page.get("Contents", ()):
                    key = item["Key"].removeprefix(self.prefix)
                    yield Stored(key, item["Size"], item["LastModified"].timestamp(), item["ETag"])

    def delete(self, key: str) -> None:
        with self._explained():
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def _download(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read())

    @contextmanager
    def _explained(self, may_be_missing: str | None = None) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            if may_be_missing and isinstance(error, ClientError) and error.response["Error"]["Code"] in _MISSING:
                raise FileNotFoundError(may_be_missing) from error
            # A server's own message may quote the access key.
            cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
            raise CamoflowError(
                f"{self.url} could not be used ({cause}). Check the bucket, the network and your AWS credentials; "
                "then repeat the command, which goes on from the work that it saved."
            ) from None
