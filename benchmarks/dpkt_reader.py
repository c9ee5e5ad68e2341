"""Decode every packet of a capture with dpkt, and do nothing more: the cost of Python alone."""

import sys
from pathlib import Path

import dpkt

if __name__ == "__main__":
    with Path(sys.argv[1]).open("rb") as pcap:
        for _, frame in dpkt.pcap.Reader(pcap):
            dpkt.ethernet.Ethernet(frame)
