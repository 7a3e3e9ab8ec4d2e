"""Sends records to a Kafka topic that rrsi follows. Needs the `kafka` extra."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from rrsi._http import Unreachable, log
from rrsi._sender import Record

DEFAULTS = {"enable.idempotence": "true", "compression.type": "lz4", "message.timeout.ms": "15000"}


class KafkaTransport:
    def __init__(self, address: str, settings: Mapping[str, str]) -> None:
        brokers, _, self._topic = address.removeprefix("kafka://").partition("/")
        if not (address.startswith("kafka://") and brokers and self._topic):
            raise ValueError("the Kafka address must look like kafka://host:port/topic")
        self._settings: dict[str, Any] = {**DEFAULTS, **settings, "bootstrap.servers": brokers, "logger": log}
        # By process. A parent's producer has no threads in a child, where even freeing it would hang.
        self._producers: dict[int, Producer] = {}

    def __call__(self, records: Sequence[Record]) -> None:
        if os.getpid() not in self._producers:
            self._producers[os.getpid()] = Producer(self._settings)
        producer = self._producers[os.getpid()]
        errors: list[KafkaError | None] = []
        for record in records:
            try:
                key = record.session_id.encode(errors="replace")
                producer.produce(self._topic, record.line, key, on_delivery=lambda error, _: errors.append(error))
            except KafkaException as error:
                errors.append(error.args[0])
        producer.flush()
        failures = [error for error in errors if error is not None]
        if failures and all(error.code() == KafkaError.MSG_SIZE_TOO_LARGE for error in failures):
            log.error("%d records were too large for the topic, and are dropped", len(failures))
        elif failures:
            raise Unreachable(failures[0].str())
