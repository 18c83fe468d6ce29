"""The proxy's units under a real systemd, between a stand-in for Ollama and its client."""

import re
import socket
from functools import partial

import pytest

from e2e.package.ollama import MODEL, TOKENS, Ollama
from harness import REPOSITORY, wait_until

pytestmark = pytest.mark.unsanitized

PROXY = "infermeter-proxy.service"
FROM = ("127.0.0.1", 11435)
TO = ("127.0.0.1", 11434)


def wait_for_tokens(host, tokens, **labels):
    """The proxy passes a reply on before it records it."""
    wait_until(lambda: host.scrape()("infermeter_generated_tokens_total", model_name=MODEL, **labels) == tokens)


def shipped_examples():
    """The file's examples with their # taken off, less llama-server's. The first line is a setting."""
    text = (REPOSITORY / "systemd/units/proxy.env").read_text()
    return [line for line in re.findall(r"^#(INFERMETER_.*)", text, re.M) if ":808" not in line]


def test_a_stream_and_its_count_outlast_the_daemons_restart_and_the_proxys_stop(host, cleanup):
    ollama = Ollama(TO, cleanup, host.socket)
    host.write("/etc/infermeter/proxy.env", "\ufeff" + "\r\n".join([*shipped_examples(), ""]))
    host.run("chmod 600 /etc/infermeter/proxy.env")
    host.run(f"systemctl daemon-reload && systemctl enable --now {PROXY}")
    ollama.answer(FROM)
    wait_for_tokens(host, TOKENS, server="gpu0")

    pid = host.show("MainPID", PROXY)
    assert host.run(f"ps -o user:20= -p {pid}") == "infermeter-proxy"
    assert host.run(f"cat /proc/{pid}/oom_score_adj /proc/{pid}/coredump_filter").split() == ["0", "00000000"]
    assert re.search(r"Max core file size +0 +0 ", host.run(f"cat /proc/{pid}/limits"))

    end = ollama.begin(FROM)
    host.run("systemctl restart infermeterd && systemctl stop infermeterd")
    end()
    ollama.answer(FROM)
    assert host.run("pgrep --exact infermeterd", check=False) == ""
    host.run("systemctl start infermeterd")
    wait_for_tokens(host, 3 * TOKENS)
    assert host.show("MainPID", PROXY) == pid

    end = ollama.begin(FROM)
    host.run(f"systemctl stop --no-block {PROXY}")
    wait_until(lambda: host.show("ActiveState", PROXY) == "deactivating")
    end()
    wait_until(lambda: host.show("ActiveState", PROXY) == "inactive")
    wait_for_tokens(host, 4 * TOKENS)


def test_each_proxy_has_its_own_settings_and_a_bad_one_stops_it_for_good(host, cleanup):
    by_name = Ollama(TO, cleanup, host.socket)
    host.write("/etc/infermeter/proxy-a.env", "INFERMETER_FROM=11435\nINFERMETER_TO=http://localhost:11434\n")
    by_path = Ollama(str(host.path("/run/server.sock")), cleanup, partial(socket.socket, socket.AF_UNIX))
    host.run("chgrp infermeter-proxy /run/server.sock && chmod 660 /run/server.sock")
    path = "/run/infermeter/proxy-b/http.sock"
    settings = f"INFERMETER_FROM=unix:{path}\nINFERMETER_TO=unix:/run/server.sock\nINFERMETER_LABELS=server=b\n"
    host.write("/etc/infermeter/proxy-b.env", settings)
    host.write("/etc/infermeter/proxy-bad.env", "INFERMETER_FROM=11436\nINFERMETER_TO=https://localhost:11434\n")

    bad = f"{PROXY} infermeter-proxy@bad infermeter-proxy@absent"
    host.run(f"systemctl daemon-reload && ! systemctl start infermeter-proxy@a infermeter-proxy@b {bad}")
    # One that systemd is to start again is "activating".
    assert host.show("ActiveState", bad).split() == ["failed"] * 3
    assert host.show("ExecMainStatus", bad).split() == ["2"] * 3
    assert host.wait_for_journal("proxy needs --from and --to")
    assert "INFERMETER_TO" in host.wait_for_journal("plain HTTP")[0]
    assert host.wait_for_journal("/etc/infermeter/proxy-absent.env: No such file")

    by_name.answer(FROM)
    by_path.answer(str(host.path(path)))
    wait_for_tokens(host, TOKENS, server="b")
    wait_for_tokens(host, 2 * TOKENS)
    assert "INFERMETER_STOP_TIMEOUT=30s" in host.show("Environment", "infermeter-proxy@a")
    assert host.run(f"stat -c %G:%a {path}") == "infermeter-proxy:660"
