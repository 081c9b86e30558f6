"""Every test server runs under the guard, with an empty home and none of Ray's usage settings."""

import os
import subprocess
import sys

import httpx
from outside import Guard

PROCESSES = [
    "actune serve",
    "dashboard/agent.py",
    "runtime_env/agent",
    "service.dispatch.local_node",  # whose forks, the dashboard, drivers and trials, inherit the guard
]
# These only announce calls, so nothing is sent even if the guard lets one pass.
ANNOUNCEMENTS = """
import contextlib, sys

for host in ("example.invalid", "192.0.2.1", "2001:db8::1", "localhost", "127.0.0.2", "::1"):
    for event, *arguments in [
        ("socket.getaddrinfo", host, 80, 0, 0, 0),
        ("socket.gethostbyname", host),
        ("socket.gethostbyaddr", host),
        ("socket.getnameinfo", (host, 80)),
        ("socket.connect", None, (host, 80)),
        ("socket.sendto", None, (host, 80)),
        ("socket.sendmsg", None, (host, 80)),
    ]:
        with contextlib.suppress(PermissionError):
            sys.audit(event, *arguments)
            print(host)
"""


def test_the_guard_records_and_refuses_outside_hosts_alone(tmp_path):
    guard = Guard(tmp_path)
    allowed = subprocess.check_output([sys.executable, "-c", ANNOUNCEMENTS], env=guard.over(os.environ), text=True)
    assert set(allowed.split()) == {"localhost", "127.0.0.2", "::1"}
    assert {entry["refused"] for entry in guard.refused()} == {"example.invalid", "192.0.2.1", "2001:db8::1"}


def test_a_whole_study_asks_nothing_outside(server, finished):
    assert [title for title in PROCESSES if not server.guard.homes(title)] == []
    assert server.guard.refused() == []


def test_every_process_keeps_the_home_and_leaves_it_empty(server, finished):
    assert server.guard.homes("") == {str(server.guard.home)}
    files = [path for path in server.guard.home.rglob("*") if path.is_file()]
    assert [path for path in files if "matplotlib" not in path.parts] == []  # mnist1d imports it, and it lists fonts


def test_the_dashboard_starts_through_our_module_and_says_that_statistics_are_off(server, finished):
    assert server.family("actune::dashboard")
    headers = {"Authorization": f"Bearer {(server.home / 'ray-token').read_text()}"}
    address = f"{server.client.cluster()['dashboard_url']}/usage_stats_enabled"
    assert httpx.get(address, headers=headers, trust_env=False).json()["data"]["usageStatsEnabled"] is False
