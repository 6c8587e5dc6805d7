# forward
# ruff: noqa
from freshbench.sandbox.network_listeners import Sockets, Listener, Listeners, listening
