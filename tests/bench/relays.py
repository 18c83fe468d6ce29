"""Starts the two relays that the part `proxy` compares. Each ends with the daemon that it is given."""

import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from rig import BUILD, Daemon

# nginx at its best for streaming, with all its files in its own folder.
NGINX_CONFIG = """
daemon off;
pid nginx.pid;
error_log stderr notice;
worker_processes 1;
worker_rlimit_nofile 4096;
events {
    worker_connections 2560;
}
http {
    access_log off;
    tcp_nodelay on;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    upstream stand_in {
        server 127.0.0.1:%(server_port)d;
        keepalive 1024;
    }
    server {
        listen 127.0.0.1:%(port)d backlog=4096;
        location / {
            proxy_pass http://stand_in;
            proxy_buffering off;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }
    }
}
"""


class Relay(NamedTuple):
    port: int
    pid: int  # of the process that relays


def on_core(core: int) -> list[str]:
    return ["taskset", "--cpu-list", str(core)]


def start(d: Daemon, command: list[str], announcement: str) -> tuple[int, int]:
    """Its pid, and the number in its announcement."""
    process = d.stack.enter_context(subprocess.Popen(command, env=d.environment, stderr=subprocess.PIPE, text=True))
    d.stack.callback(process.send_signal, signal.SIGINT)
    assert process.stderr
    said = ""
    for line in process.stderr:
        if found := re.search(announcement, line):
            return process.pid, int(found[1])
        said += line
    sys.exit(f"{command} ended early:\n{said}")


def start_proxy(d: Daemon, core: int, server_port: int) -> Relay:
    flags = ["--no-daemon", "--from", "127.0.0.1:0", "--to", f"127.0.0.1:{server_port}"]
    pid, port = start(d, [*on_core(core), str(BUILD / "infermeter"), "proxy", *flags], r"relaying 127\.0\.0\.1:(\d+)")
    return Relay(port, pid)


def start_nginx(d: Daemon, core: int, server_port: int) -> Relay:
    folder = d.stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-nginx-"))
    command = [*on_core(core), str(BUILD / "bench/nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    # nginx cannot pick a port, but it can share one with a socket that does not listen.
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        Path(folder, "nginx.conf").write_text(NGINX_CONFIG % {"port": port, "server_port": server_port})
        _, worker = start(d, command, r"start worker process (\d+)")
    return Relay(port, worker)
