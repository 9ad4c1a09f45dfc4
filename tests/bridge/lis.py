"""A mock LIS: it writes result messages, sends them, and takes answers on a port of its own.

As a program, `python -m tests.bridge.lis PORT FILE` appends what it accepts to the file.
"""

import itertools
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress

import hl7

USUAL = {"WBC": "12", "PH": "6", "NIT": "positive"}
_CONTROL_IDS = itertools.count(1000)
CONFIG = """
senders = ["LIS|LAB"]
{top}
[tasks.uti]
orders = ["UA"]
fields = {{ NIT = "nitrite" }}
units = {{ wbc = "", ph = "" }}
{rule}
"""


def config(port=None, top="", rule="", destination=""):
    text = CONFIG.format(top=top, rule=rule)
    return (
        f'{text}\n[destination]\nhost = "127.0.0.1"\nport = {port}\n{destination}' if port else text
    )


def oru(control_id, results=USUAL, accession="A1", patient="P1", status="F", order="UA", minute=0):
    """A result is its text, or its text and its own status."""
    lines = [
        f"MSH|^~\\&|LIS|LAB|||2026010112{minute:02}||ORU^R01|{control_id}|P|2.5.1",
        f"PID|||{patient}^^^H^MR||Doe^Jane||19800615|F",
        f"OBR|1|PL1|{accession}|{order}^Urinalysis|||202601011100{'|' * 18}{status}",
    ]
    for number, (code, result) in enumerate(results.items(), 1):
        text, own = result if isinstance(result, tuple) else (result, status)
        lines.append(f"OBX|{number}|ST|{code}||{text}||||||{own}")
    return "\r".join([*lines, ""]).encode()


def segments(kind, *lines, minute=0, sender="LIS"):
    """A message of any type, with a control id of its own."""
    header = f"MSH|^~\\&|{sender}|LAB|||2026010112{minute:02}||{kind}|{next(_CONTROL_IDS)}|P|2.5.1"
    return "\r".join([header, *lines, ""]).encode()


def with_field(message, name, number, value):
    """The message with one field of its first such segment replaced."""
    parsed = hl7.parse(message.decode())
    parsed.assign_field(value, name, 1, number)
    return str(parsed).encode()


def summary(message):
    """As an independent library reads an answer: accession, patient, status, value and notes."""
    parsed = hl7.parse(message.decode())
    first = parsed.segment("OBX")
    notes = [parsed.unescape(str(line[3])) for line in parsed if str(line[0]) == "NTE"]
    return {
        "control_id": parsed["MSH.10"],
        "accession": parsed["OBR.3"],
        "patient": parsed["PID.3"],
        "order_status": parsed["OBR.25"],
        "status": str(first[11]),
        "value": str(first[5]),
        "notes": " ".join(notes),
    }


def read_frame(connection):
    data = b""
    while not data.endswith(b"\x1c\r"):
        if not (chunk := connection.recv(1)):
            raise ConnectionError("closed")
        data += chunk
    return data[1:-2]


def exchange(connection, message):
    """The acknowledgement's code."""
    connection.sendall(b"\x0b" + message + b"\x1c\r")
    return hl7.parse(read_frame(connection).decode())["MSA.1"]


def send(port, message, tls=None, host="127.0.0.1"):
    with socket.create_connection((host, port), 30) as connection:
        return exchange(
            tls.wrap_socket(connection, server_hostname="localhost") if tls else connection, message
        )


class Lis(socketserver.ThreadingTCPServer):
    """`reply(message)` gives the code to acknowledge with, or None to hang up instead.

    Any further lines of the code are sent as segments after MSA.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(self, port=0, tls=None):
        self.received, self.reply, self._tls = [], lambda _: "AA", tls
        super().__init__(("127.0.0.1", port), None)
        self.port = self.server_address[1]

    def finish_request(self, connection, _):
        with suppress(OSError):
            connection = self._tls.wrap_socket(connection, True) if self._tls else connection
            while True:
                message = read_frame(connection)
                code = self.reply(message)
                self.received.append(message)
                if code is None:
                    return
                code, *errors = code.splitlines()
                status = f"MSA|{code}|{summary(message)['control_id']}|Says the LIS"
                status = "\r".join([status, *errors])
                ack = f"MSH|^~\\&|LIS|LAB|||2026||ACK|1|P|2.5.1\r{status}\r"
                connection.sendall(b"\x0b" + ack.encode() + b"\x1c\r")

    def answers(self):
        return [summary(message) for message in self.received]


@contextmanager
def listening(**options):
    with Lis(**options) as lis:
        threading.Thread(target=lis.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield lis
        finally:
            lis.shutdown()


if __name__ == "__main__":
    with Lis(int(sys.argv[1])) as lis, open(sys.argv[2], "ab", buffering=0) as log:  # noqa: PTH123
        lis.reply = lambda message: log.write(message + b"\n") and "AA"
        print("Listening", flush=True)
        lis.serve_forever()
