"""Either end of a request-and-answer protocol, with each trait an option. Flows run it as $PEER."""

import argparse
import os
import random
import socket
import struct
import time
from threading import Thread

BACKEND_PORT_OFFSET = 3000
HEADER_BYTES = 16
BLOCK_BYTES = 16_384
LINGER_AND_RESET = struct.pack("ii", 1, 0)


class Peer(argparse.Namespace):
    role: str
    send_bytes: int
    read_bytes: int
    turns: int = 1
    connections: int = 1
    depth: int = 1  # requests that may await their answers
    think_s: float = 0.0  # the mean wait before a message
    think_share: float = 1.0  # of messages that wait
    read_pause_s: float = 0.0  # after each block
    reset_after_bytes: int = 0
    nagle: int = 0  # if 1, a header is written first, with Nagle's algorithm on

    def serve(self, address: tuple[str, int]) -> None:
        listener = socket.create_server(address)
        while True:
            Thread(target=self._answer, args=[listener.accept()[0]]).start()

    def ask(self, address: tuple[str, int]) -> None:
        for _ in range(self.connections):
            Thread(target=self._converse, args=[socket.create_connection(address)]).start()

    def backend(self, address: tuple[str, int]) -> None:
        """Behind a proxy on the same host: answers `GET /SIZE` with so many bytes."""
        listener = socket.create_server(("127.0.0.1", address[1] + BACKEND_PORT_OFFSET))
        while True:
            Thread(target=self._answer_http, args=[listener.accept()[0]]).start()

    def _answer_http(self, connection: socket.socket) -> None:
        with connection:
            size_bytes = int(connection.recv(BLOCK_BYTES).split()[1][1:])
            self._think()
            header = f"HTTP/1.0 200 OK\r\nContent-Length: {size_bytes}\r\n\r\n"
            connection.sendall(header.encode() + bytes(size_bytes))

    def _answer(self, connection: socket.socket) -> None:
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, not self.nagle)
            while self._read(connection):
                self._send(connection)

    def _converse(self, connection: socket.socket) -> None:
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, not self.nagle)
            for step in range(self.turns + self.depth - 1):
                if step < self.turns:
                    self._send(connection)
                if step >= self.depth - 1 and not self._read(connection):
                    return

    def _think(self) -> None:
        if random.random() < self.think_share:
            time.sleep(self.think_s * random.uniform(0.5, 1.5))

    def _send(self, connection: socket.socket) -> None:
        self._think()
        header_bytes = HEADER_BYTES * self.nagle
        connection.sendall(bytes(header_bytes))
        connection.sendall(bytes(self.send_bytes - header_bytes))

    def _read(self, connection: socket.socket) -> bool:
        done_bytes = 0
        while done_bytes < self.read_bytes:
            if not (block := connection.recv(min(BLOCK_BYTES, self.read_bytes - done_bytes))):
                return False
            done_bytes += len(block)
            if 0 < self.reset_after_bytes < done_bytes:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, LINGER_AND_RESET)
                return False
            if self.read_pause_s:
                time.sleep(self.read_pause_s * len(block) / BLOCK_BYTES)
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["serve", "ask", "backend"])
    for name, kind in Peer.__annotations__.items():
        if name != "role":
            parser.add_argument(f"--{name.replace('_', '-')}", type=kind)
    peer = parser.parse_args(namespace=Peer())
    random.seed(0)  # a rerun thinks as long
    getattr(peer, peer.role)((os.environ["SERVER"], int(os.environ["PORT"])))


if __name__ == "__main__":
    main()
