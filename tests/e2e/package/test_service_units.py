"""The shipped units under a real systemd, set up as docs/operations.md says, with producers of other users."""

import json
import re
import shutil
import stat
import subprocess

import pytest

from e2e.otlp.receiver import Receiver
from harness import BUILD, REPOSITORY, wait_until

pytestmark = pytest.mark.unsanitized

SERVICES = ["infermeterd.service", "infermeterd@.service", "infermeter-proxy.service", "infermeter-proxy@.service"]
COMPLETED = 0
DROP_IN = "/etc/systemd/system/infermeterd.service.d/test.conf"


def start(host, units="infermeterd"):
    host.run(f"systemctl daemon-reload && systemctl enable --now {units}")


def count(producer, amount):
    producer.add(producer.counter("jobs_total"), amount)


def test_systemd_finds_no_fault_in_the_units_and_an_exposure_of_at_most_2_5(make, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    make("install", f"PREFIX={tmp_path}")
    units = [tmp_path / "lib/systemd/system" / name for name in (*SERVICES, "infermeterd.socket")]
    checks = [["verify", "--recursive-errors=no", "--man=no", *units]]
    checks += [["security", "--offline=true", "--threshold=25", unit] for unit in units[:-1]]
    for check in checks:
        done = subprocess.run(["systemd-analyze", *check], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_another_users_counts_survive_a_restart_and_a_missed_watchdog(host):
    host.write(DROP_IN, "[Service]\nWatchdogSec=2\nRestartSec=0\nLimitCORE=0\n")
    native = host.start_producer("engine")
    contained = host.start_producer("engine", inside=["unshare", "--pid", "--mount", "--ipc", "--net", "--fork"])
    native.set(native.gauge("depth"), 7)
    count(native, 5)
    start(host)
    assert host.run(f"ps -o user= -p {host.show('MainPID')}") == "infermeter"
    assert host.scrape()("jobs_total") == 5

    runtime_directory = host.path("/run/infermeter/default").stat().st_ino
    host.run("systemctl restart infermeterd")
    count(native, 10)
    count(contained, 100)
    assert (host.scrape()("jobs_total"), host.scrape()("depth")) == (115, 7)
    assert host.path("/run/infermeter/default").stat().st_ino == runtime_directory

    # It outlives the watchdog's period while it is well, and not when it is stopped.
    host.run("sleep 2.5")
    assert host.show("NRestarts") == "0"
    host.run(f"kill -STOP {host.show('MainPID')}")
    count(native, 1000)
    wait_until(lambda: host.show("NRestarts") == "1" and host.show("ActiveState") == "active")
    assert host.wait_for_journal("Failed with result 'watchdog'")
    count(contained, 1)
    scrape = host.scrape()
    assert (scrape("jobs_total"), scrape("depth"), scrape("infermeter_producers")) == (1001, 7, 2)


def test_only_the_group_may_write_and_dead_segments_are_cleared_between_users(host):
    start(host)
    member = host.start_producer("engine")
    count(member, 5)
    (segment,) = host.segments()
    assert stat.S_IMODE(segment.stat().st_mode) == 0o660
    assert segment.stat().st_gid == int(host.run("id -g infermeter"))

    stranger = host.start_producer("stranger")
    count(stranger, 1000)
    (private,) = set(host.segments()) - {segment}
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    count(host.start_producer("root"), 20)
    scrape = host.scrape()
    assert (scrape("jobs_total"), scrape("infermeter_segments_rejected_total")) == (25, 1)
    assert "mode 0600" in host.wait_for_journal(f"uid {host.run('id -u stranger')},")[0]

    # The daemon may not unlink another user's file, so it empties it, and that user's next client unlinks it.
    count(member, 1)
    member.begin(0, 1, member.now())
    host.run(f"kill -KILL {member.pid()}")
    stranger.finish()
    wait_until(lambda: segment.stat().st_size == 0)
    assert (host.scrape()("jobs_total"), segment.stat().st_blocks) == (26, 0)
    host.start_producer("engine")
    assert not segment.exists()
    assert private.stat().st_size > 0
    assert wait_until(lambda: list(host.path("/var/log/infermeter/default").glob("*-died-*.trace.json")))


def test_the_doctor_finds_the_service_well_and_its_fix_for_a_stranger_works(host):
    start(host)
    count(host.start_producer("engine"), 1)
    host.run("runuser -u engine infermeter doctor")
    stranger = host.start_producer("stranger")
    (fix,) = set(re.findall(r"sudo (usermod -aG \w+ \w+)", host.run("infermeter doctor", check=False)))
    stranger.finish()
    host.run(fix)
    count(host.start_producer("stranger"), 20)
    assert host.scrape()("jobs_total") == 21


def test_a_group_given_by_number_takes_the_place_of_the_directorys(host):
    host.run("groupadd --gid 4242 serving && usermod -aG serving stranger")
    host.write(DROP_IN, "[Service]\nSupplementaryGroups=serving\n")
    start(host)
    count(host.start_producer("stranger", env={"INFERMETER_GROUP": "4242"}), 3)
    assert host.scrape()("jobs_total") == 3


def test_each_channel_has_its_own_daemon_settings_and_state(host):
    host.write("/etc/infermeter/team-b.env", "INFERMETER_LISTEN=127.0.0.1:9479\n")
    start(host, "infermeterd infermeterd@team-b")
    count(host.start_producer("engine"), 1)
    count(host.start_producer("engine", channel="team-b"), 20)
    assert (host.scrape()("jobs_total"), host.scrape(port=9479)("jobs_total")) == (1, 20)
    host.run("systemctl restart infermeterd infermeterd@team-b")
    assert (host.scrape()("jobs_total"), host.scrape(port=9479)("jobs_total")) == (1, 20)


def test_the_socket_unit_holds_the_port_while_the_daemon_is_down(host):
    host.write("/etc/infermeter/default.env", "INFERMETER_LISTEN=127.0.0.1:9999\n")
    start(host, "infermeterd.socket infermeterd.service")
    producer = host.start_producer("engine")
    host.run("systemctl stop infermeterd.service")
    count(producer, 4)
    assert host.scrape()("jobs_total") == 4


def test_settings_and_a_token_work_as_an_editor_on_windows_saves_them(host):
    settings = ['INFERMETER_LABEL="rack=12" ', "# Comment", "INFERMETER_LOG_FORMAT=JSON", ""]
    host.write("/etc/infermeter/default.env", "\ufeff" + "\r\n".join(settings))
    host.write("/etc/infermeter/token", "\ufeffs3cret \r\n")
    host.write(DROP_IN, "[Service]\nLoadCredential=token:/etc/infermeter/token\n")
    host.run("chmod 600 /etc/infermeter/default.env /etc/infermeter/token")
    start(host)
    assert host.scrape(flags="--oauth2-bearer s3cret")("infermeter_producers", rack="12") == 0
    assert "401" in host.run("curl --silent --head http://127.0.0.1:9478/metrics")
    assert host.get("/healthz") == "ok"
    assert host.wait_for_journal('"listening"')


def test_the_sandbox_lets_it_export_by_a_name_with_the_credentials_headers(host, cleanup):
    receiver = Receiver(cleanup, on=host.socket()).listen()
    host.run("echo '127.0.0.1 collector.test' >>/etc/hosts")
    host.write("/etc/infermeter/default.env", f"INFERMETER_OTLP_ENDPOINT=http://collector.test:{receiver.port}\n")
    host.write("/etc/infermeter/otlp-headers", "Authorization: Bearer s3cret\n")
    host.write(DROP_IN, "[Service]\nLoadCredential=otlp-headers:/etc/infermeter/otlp-headers\n")
    host.run("chmod 600 /etc/infermeter/otlp-headers")
    start(host)
    host.run("systemctl stop infermeterd")
    assert receiver.points("infermeter_build_info") and receiver.posts[0].headers["Authorization"] == "Bearer s3cret"
    assert "s3cret" not in host.journal()


def test_a_bad_setting_stops_the_start_for_good_and_is_named(host):
    host.write("/etc/infermeter/default.env", "INFERMETER_COMPAT=vlm\n")
    assert "failed" in host.run("systemctl daemon-reload && systemctl start infermeterd", check=False)
    assert "none|vllm" in host.wait_for_journal("INFERMETER_COMPAT")[0]
    assert host.show("ActiveState") == "failed"


def test_a_unix_socket_is_open_to_the_group_alone(host):
    host.write("/etc/infermeter/default.env", "INFERMETER_LISTEN=unix:/run/infermeter/default/http.sock\n")
    start(host)
    ask = "setpriv --reuid={0} --regid={0} --init-groups curl -s --unix-socket {1} http://localhost/healthz"
    answers = [
        host.run(ask.format(user, "/run/infermeter/default/http.sock"), False) for user in ("engine", "stranger")
    ]
    assert answers == ["ok", ""]


def test_the_sandbox_leaves_the_gpu_in_sight_and_the_system_read_only(host):
    host.copy_in(BUILD / "tests/doubles/libnvidia-ml.so.1", "/opt/driver-libraries/libnvidia-ml.so.1")
    host.run("cp -a /dev/null /dev/nvidiactl")
    host.write(
        DROP_IN,
        "[Service]\nEnvironment=LD_LIBRARY_PATH=/opt/driver-libraries\n"
        "ExecStartPost=sh -ec ': <>/dev/nvidiactl; test -r /proc/devices; ! touch /opt/open/x'\n",
    )
    host.run("mkdir -m 777 /opt/open")
    start(host)
    wait_until(lambda: host.scrape()("infermeter_gpu_up"))
    assert (host.show("DevicePolicy"), host.show("DeviceAllow")) == ("auto", "")
    assert not host.path("/opt/open/x").exists()

    host.write("/opt/denied", "init !4\n")  # NVML_ERROR_NO_PERMISSION
    host.write("/etc/infermeter/default.env", "NVML_DOUBLE_SCRIPT=/opt/denied\n")
    host.run("systemctl restart infermeterd")
    count(host.start_producer("engine"), 2)
    wait_until(lambda: host.scrape()("infermeter_gpu_up") == 0)
    assert host.scrape()("jobs_total") == 2
    assert host.wait_for_journal("access to /dev/nvidia*")


def test_the_settings_files_line_gives_a_history_that_outlasts_a_restart_and_may_move(host):
    def serve_one():
        producer = host.start_producer("engine")
        producer.begin(0, 8, producer.now())
        producer.end(0, COMPLETED, producer.now())
        producer.finish()

    def completed():
        (model,) = json.loads(host.get("/history"))["models"]
        return model["requests"]["outcomes"]["completed"]

    start(host)
    assert "set INFERMETER_HISTORY_SIZE=1G in /etc/infermeter/default.env" in host.run("infermeter doctor", check=False)
    host.run("sed -i '/HISTORY_SIZE/s/^#//' /etc/infermeter/default.env && systemctl restart infermeterd")
    serve_one()
    host.run("systemctl restart infermeterd")
    serve_one()
    assert (completed(), len(json.loads(host.get("/requests"))["requests"])) == (2, 2)
    assert host.run("stat -c %U:%a /var/lib/infermeter/default/default.history") == "infermeter:600"
    assert host.scrape()("infermeter_history_faults_total") == 0
    assert "It is on" in host.run("infermeter doctor")

    host.run("install -d -o infermeter /srv/history")
    host.run("echo INFERMETER_HISTORY_DIR=/srv/history >> /etc/infermeter/default.env && systemctl restart infermeterd")
    wait_until(lambda: "Read-only file system" in host.run("infermeter doctor", check=False))
    host.write(DROP_IN, "[Service]\nReadWritePaths=/srv/history\n")
    host.run("systemctl daemon-reload && systemctl restart infermeterd")
    serve_one()
    assert completed() == 1
    assert "Earlier, 1 fault (disk_error)" in host.run("infermeter doctor")
    host.run("systemctl stop infermeterd")
    assert host.show("Result") == "success"


def test_the_examples_in_the_environment_file_are_settings_that_work(start_daemon, tmp_path, cleanup):
    lines = (REPOSITORY / "systemd/units/default.env").read_text().split("\n")
    settings = dict(line[1:].split("=", 1) for line in lines if line.startswith("#INFERMETER_"))
    guide = (REPOSITORY / "docs/operations.md").read_text()
    assert [name for name in settings if f"| `{name}` |" not in guide] == []
    port = Receiver(cleanup).listen().port
    settings["INFERMETER_OTLP_ENDPOINT"] = settings["INFERMETER_OTLP_ENDPOINT"].replace(
        "localhost:4318", f"127.0.0.1:{port}"
    )
    daemon = start_daemon("--state-dir", tmp_path, env=settings)  # as the unit gives it
    assert daemon.scrape()("infermeter_producers", cluster="east", rack="12") == 0
