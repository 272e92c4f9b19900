"""A proxy before a real broker, which refuses what a stricter broker would."""

import socket
import socketserver
import threading
from contextlib import suppress

PUBLISH, SUBSCRIBE, UNSUBSCRIBE = 3, 8, 10


def packets(stream):
    """Each MQTT packet's type, its body, and the whole of it."""
    while head := stream.read(1):
        size = 0
        for shift in range(0, 28, 7):
            head += stream.read(1)
            size |= (head[-1] & 127) << shift
            if head[-1] < 128:
                break
        body = stream.read(size)
        yield head[0] >> 4, body, head + body


def topics_of(kind, body):
    """The topic of a PUBLISH, or the filters of a SUBSCRIBE or an UNSUBSCRIBE."""
    found, at = [], 0 if kind == PUBLISH else 2
    while kind in (PUBLISH, SUBSCRIBE, UNSUBSCRIBE) and at < len(body):
        end = at + 2 + int.from_bytes(body[at : at + 2])
        found.append(body[at + 2 : end].decode())
        at = len(body) if kind == PUBLISH else end + (kind == SUBSCRIBE)
    return found


class Fussy:
    """Hangs up at each packet for which `objects(kind, topics, size, filters so far)`."""

    def __init__(self, broker, objects):
        self.objects, self.hang_ups = objects, 0
        proxy = self

        def answer(inner, outer):
            with suppress(OSError):
                while data := inner.recv(65536):
                    outer.sendall(data)
                outer.shutdown(socket.SHUT_RDWR)

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                held = set()
                with suppress(OSError), socket.create_connection(address) as inner:
                    inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=answer, args=(inner, self.request), daemon=True).start()
                    for kind, body, whole in packets(self.rfile):
                        topics = topics_of(kind, body)
                        held.update(topics if kind == SUBSCRIBE else ())
                        if proxy.objects(kind, topics, len(body), held):
                            proxy.hang_ups += 1
                            break
                        inner.sendall(whole)
                    inner.shutdown(socket.SHUT_RDWR)

        address = ("127.0.0.1", broker.port)
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def like_aws(kind, topics, size, held):
    """The documented limits of AWS IoT Core."""
    return len(topics) > 8 or len(held) > 50 or size > 128 * 1024
