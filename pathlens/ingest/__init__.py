"""Captures and tcptrace output in, rows out."""

from pathlens.ingest.inputs import Input
from pathlens.ingest.key_logs import KeyLogs, key_logs
from pathlens.ingest.run import Progress, ingest, open_store
from pathlens.ingest.sets import Ingested
from pathlens.ingest.source import Keep

__all__ = ["Ingested", "Input", "Keep", "KeyLogs", "Progress", "ingest", "key_logs", "open_store"]
