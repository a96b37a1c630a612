"""A port for a server that must be told its port, or that starts again on the same one."""

import socket


def reserved_port():
    """For a minute the system gives it to nobody who asks for any port, such as a test in another process.

    Hanging up first leaves the port in TIME_WAIT, which does not stop a server that sets SO_REUSEADDR.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]
