"""`store_contract.py s3|gs|az PROGRAM` runs the store's contract on an emulator, behind a proxy that loses some replies."""

import asyncio
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from buckets import BUCKETS

REQUEST_LINE = re.compile(rb"([A-Z]+) /\S* HTTP/1\.1\r\n")
FOLDER = b"lost-reply"


class LossyProxy:
    """Closes the connection in place of every other reply to the same write in FOLDER, so that its retry gets through."""

    def __init__(self, port):
        self.port, self.awaiting_retry, self.lost = port, set(), 0

    def loses(self, request_line):
        self.awaiting_retry ^= {request_line}
        is_lost = request_line in self.awaiting_retry
        self.lost += is_lost
        return is_lost

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        write = marked_write = None

        def passes_request(data):
            nonlocal write, marked_write
            if line := REQUEST_LINE.match(data):
                write = None if line[1] in (b"GET", b"HEAD") else line[0]
            if FOLDER in data:  # Some requests name their keys in the body.
                marked_write = write
            return True

        def passes_reply(_):
            nonlocal marked_write
            answered, marked_write = marked_write, None
            return not (answered and self.loses(answered))

        async def relay(source, sink, passes):
            with suppress(ConnectionError):
                while (data := await source.read(1 << 20)) and passes(data):
                    sink.write(data)
                    await sink.drain()
            to_client.close()
            to_server.close()

        await asyncio.gather(relay(from_client, to_server, passes_request), relay(from_server, to_client, passes_reply))


async def check(bucket, program):
    proxy = LossyProxy(bucket.port)
    listener = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    environment = bucket.environment(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
    contract = await asyncio.create_subprocess_exec(program, bucket.url, env=environment)
    if await asyncio.wait_for(contract.wait(), 900):
        return f"{bucket.server} broke the contract"
    print(f"{proxy.lost} replies of {bucket.server} were lost on the way")
    return None if proxy.lost else "the proxy found no write to interfere with"


if __name__ == "__main__":
    scheme, program = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, BUCKETS[scheme](Path(scratch)) as bucket:
        sys.exit(asyncio.run(check(bucket, program)))
