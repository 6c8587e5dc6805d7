"""The process of the private Prefect server. It is given a listening socket, and ends when its input closes."""

import gc
import os
import socket
import sys
import threading


def _serve(descriptor: int) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    # Nothing that the imports make is garbage, and looking for some takes a third of their time.
    gc.disable()
    import uvicorn

    config = uvicorn.Config("prefect.server.api.server:create_app", factory=True, log_level="error", lifespan="on")
    config.load()
    gc.freeze()
    gc.enable()
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
