"""Following a `WorkerClient` as a front end's timer would."""

import time


def poll_until(client, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, client.log
        client.poll()
        time.sleep(0.01)
