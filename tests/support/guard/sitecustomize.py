"""Records and refuses every name or address outside this machine, before Python makes the call.

Python imports this at the start of each process that has this folder on PYTHONPATH. It writes to GUARD_LOG.
"""

import ipaddress
import json
import os
import sys

LOG = os.environ["GUARD_LOG"]
# For each audit event, which of its arguments is the host, or the address that begins with the host.
HOSTS = {"socket.getaddrinfo": 0, "socket.gethostbyname": 0, "socket.gethostbyaddr": 0}
ADDRESSES = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1, "socket.getnameinfo": 0}


def record(**entry):
    line = json.dumps({"command": " ".join(sys.orig_argv), **entry})
    with open(LOG, "a") as log:  # noqa: PTH123
        log.write(line + "\n")


def is_local(host):
    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def refuse_outside(event, arguments):
    if event in HOSTS:
        host = arguments[HOSTS[event]]
    elif event in ADDRESSES and isinstance(arguments[ADDRESSES[event]], tuple):  # a Unix socket's is a path
        host = arguments[ADDRESSES[event]][0]
    else:
        return
    if not is_local(host):
        record(refused=str(host), event=event)
        raise PermissionError(f"{host} is outside this machine")


sys.addaudithook(refuse_outside)
record(home=os.environ.get("HOME"))
