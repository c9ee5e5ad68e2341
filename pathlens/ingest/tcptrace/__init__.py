"""tcptrace's output as an input: summaries, time-sequence graphs and RTT samples."""

from pathlens.ingest.tcptrace.kinds import is_output, starts_as_text
from pathlens.ingest.tcptrace.source import OutputFiles, OutputStream, output_sets

__all__ = ["OutputFiles", "OutputStream", "is_output", "output_sets", "starts_as_text"]
