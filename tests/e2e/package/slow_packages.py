"""Run by `make test-package`: the .deb through its whole life, and an install from a clone."""

import json
import os
import shutil
import subprocess

import pytest

from e2e.package import consumer
from e2e.package.ollama import MODEL, TOKENS, Ollama
from harness import BUILD, REPOSITORY, wait_until

pytestmark = pytest.mark.timeout(1200)

UNITS = "infermeterd.socket infermeterd.service infermeterd@b.service"
PROXIES = "infermeter-proxy.service infermeter-proxy@b.service"
LEFTOVERS = "find /etc /run /usr/bin /usr/include /usr/lib /usr/share /var/lib /var/log -xdev -name '*infermeter*'"


def build_and_run_programs_as_engine(machine):
    """Once with each build tool, so that 300 tokens are recorded."""
    machine.run("usermod -aG infermeter engine")
    for tool, build in consumer.BUILDS.items():
        for name, text in consumer.FILES.items():
            machine.write(f"/tmp/{tool}/{name}", text)
        machine.run(f"cd /tmp/{tool} && {build} && umask 077 && runuser -u engine ./server")
    assert machine.tokens_by_model() == {consumer.MODEL: 300}


def test_the_packages_install_start_upgrade_and_purge(machine, cleanup):
    for package in [*(BUILD / "deb").glob("infermeter_*.deb"), *(BUILD / "deb").glob("infermeter-dev_*.deb")]:
        machine.copy_in(package, f"/tmp/first/{package.name}")
    machine.hide_checkout()
    machine.run("dpkg --install /tmp/first/*.deb")
    assert "libsqlite3-0" in machine.run("dpkg-query --show --showformat='${Depends}' infermeter")
    assert (machine.show("ActiveState"), machine.show("UnitFileState")) == ("active", "enabled")
    assert machine.show("UnitFileState", "infermeterd.socket") == "disabled"
    assert machine.show("ActiveState,UnitFileState", "infermeter-proxy").split() == ["inactive", "disabled"]
    assert machine.run("stat -c %U:%G:%a /etc/infermeter") == "root:infermeter:755"
    build_and_run_programs_as_engine(machine)

    machine.run("echo INFERMETER_LABEL=rack=12 >> /etc/infermeter/default.env")
    machine.write("/etc/infermeter/b.env", "INFERMETER_LISTEN=127.0.0.1:9479\nINFERMETER_HISTORY_SIZE=1G\n")
    machine.run(f"systemctl stop infermeterd && systemctl enable --now {UNITS}")
    producer = machine.start_producer("engine", channel="b")
    producer.tokens(3)
    assert machine.tokens_by_model(port=9479) == {"m": 3}
    pids = machine.show("MainPID", "infermeterd infermeterd@b").split()
    ollama = Ollama(("127.0.0.1", 11434), cleanup, machine.socket)
    machine.write("/etc/infermeter/proxy.env", "INFERMETER_FROM=11435\nINFERMETER_TO=11434\n")
    machine.write("/etc/infermeter/proxy-b.env", "INFERMETER_FROM=11436\nINFERMETER_TO=11434\n")
    machine.run(f"systemctl enable --now {PROXIES}")
    proxy_pids = machine.show("MainPID", PROXIES)
    end_stream = ollama.begin(("127.0.0.1", 11435))
    machine.run("""
        dpkg-deb --raw-extract /tmp/first/infermeter_*.deb /tmp/next
        sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control
        dpkg-deb --build /tmp/next /tmp/next.deb
        dpkg --install /tmp/next.deb
    """)
    assert machine.run(f"systemctl is-active {UNITS}").split() == ["active"] * 3
    assert not set(pids) & set(machine.show("MainPID", "infermeterd infermeterd@b").split())
    producer.tokens(4)
    assert machine.tokens_by_model(port=9479) == {"m": 7}
    assert [model["generated_tokens"] for model in json.loads(machine.get("/history", port=9479))["models"]] == [7]
    assert machine.scrape()("infermeter_producers", rack="12") > 0
    end_stream()
    assert machine.show("MainPID", PROXIES) == proxy_pids
    wait_until(lambda: machine.tokens_by_model().get(MODEL) == TOKENS)

    machine.run("dpkg --remove infermeter infermeter-dev")
    assert machine.run(f"systemctl is-active {UNITS} {PROXIES}", check=False).split() == ["inactive"] * 5
    assert "rack=12" in machine.path("/etc/infermeter/default.env").read_text()
    assert machine.path("/var/lib/infermeter/b/b.history").exists()
    machine.run("dpkg --purge infermeter infermeter-dev")
    assert [path for path in machine.run(LEFTOVERS).split() if not path.startswith("/run/systemd/")] == []
    producer.tokens(1)

    machine.run("dpkg --install /tmp/first/*.deb")
    assert machine.tokens_by_model() == {}


def test_the_package_holds_every_page_of_the_manual(tmp_path):
    (package,) = (BUILD / "deb").glob("infermeter_*.deb")
    subprocess.run(["dpkg-deb", "--extract", package, tmp_path], check=True)
    installed = {page.name for page in (tmp_path / "usr/share/doc/infermeter").glob("*.md")}
    assert installed == {page.name for page in (REPOSITORY / "docs").glob("*.md")}


def test_lintian_finds_no_fault():
    (changes,) = (BUILD / "deb").glob("*.changes")
    done = subprocess.run(["lintian", "--fail-on", "error,warning", changes], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_clone_installs_runs_and_uninstalls(machine, tmp_path):
    subprocess.run(["git", "clone", "--quiet", REPOSITORY.as_uri(), tmp_path / "clone"], check=True)
    shutil.copytree(tmp_path / "clone", machine.path("/tmp/clone"))
    machine.hide_checkout()
    machine.run("""
        cd /tmp/clone && make -j$(nproc) && make install && mv /tmp/clone /tmp/moved
        systemd-sysusers infermeter.conf && systemd-tmpfiles --create infermeter.conf
        systemctl enable --now infermeterd
    """)
    build_and_run_programs_as_engine(machine)
    machine.run("systemctl disable --now infermeterd && make -C /tmp/moved uninstall")
    assert machine.run("find /usr/local /etc -name '*infermeter*'") == ""


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("infermeterd --stall-a", "--stall-after"),
        ("infermeterd --compat v", "vllm"),
        ("infermeterd --state-dir /pro", "/proc"),
        ("infermeter doc", "doctor"),
        ("infermeter pro", "proxy"),
        ("infermeter proxy --max-n", "--max-named-models"),
        ("infermeter top --token-file /proc/cpui", "/proc/cpuinfo"),
        ("infermeter compare /proc/cpui", "/proc/cpuinfo"),
        ("infermeter level ker", "kernel"),
        ("infermeter compare --format m", "markdown"),
    ],
)
def test_fish_and_zsh_complete(line, completed, make, tmp_path, cleanup):
    make("install", f"PREFIX={tmp_path}")
    fish = f"for file in {tmp_path}/share/fish/vendor_completions.d/*; source $file; end; complete -C '{line}'"
    assert subprocess.check_output(["fish", "--no-config", "-c", fish], text=True).split()[0].rstrip("/") == completed
    # zsh completes only on a terminal. Tab finishes the word, and Ctrl-A goes back to put echo before the line.
    (tmp_path / ".zshrc").write_text(
        f"fpath+={tmp_path}/share/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e; PS1=ready"
    )
    keyboard, terminal = os.openpty()
    cleanup.callback(os.close, keyboard)
    zsh = subprocess.Popen(
        ["zsh", "--no-globalrcs", "-i"],
        env={"HOME": tmp_path, "TERM": "vt100", "PATH": os.defpath},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
    )
    cleanup.callback(zsh.kill)
    os.close(terminal)
    wait_until(lambda: b"ready" in os.read(keyboard, 4096))
    os.write(keyboard, f"{line}\t\x01>~/line echo \rexit\r".encode())
    zsh.wait(timeout=20)
    assert (tmp_path / "line").read_text().split()[-1].rstrip("=/") == completed
