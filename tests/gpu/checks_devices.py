"""Whether the daemon reads the GPU rightly through NVML, and lets go of it."""

import ctypes
import json
import subprocess

from rig import KERNEL_NS, LAYERS, require

from harness import BUILD
from harness.common import environment

METER, UP = "infermeter_gpu_energy_joules_total", "infermeter_gpu_up"


def open_counter(uuid):
    """A function that reads the device's joules here, and not through the daemon. Starting NVML can take seconds."""
    nvml, device, millijoules = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
    status = nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device))
    require(not status, f"the device cannot be opened (NVML status {status})")

    def read():
        status = nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(millijoules))
        require(not status, f"the device's energy counter cannot be read (NVML status {status})")
        return millijoules.value / 1000

    return read


def energy(rig):
    uuid = rig.options.uuid
    # The stand-in's counter belongs to the daemon's process, so a rehearsal has no second opinion.
    device_joules = None if rig.options.rehearse else open_counter(uuid)

    def read_meters():
        """The daemon's just after it has moved, and the device's."""
        before = rig.daemon.scrape()(METER, gpu_uuid=uuid)
        ours = rig.wait_for(lambda scrape: scrape(METER, gpu_uuid=uuid) != before)(METER, gpu_uuid=uuid)
        return ours, device_joules() if device_joules else ours

    producer = rig.start("basic")
    producer.capture_graph(KERNEL_NS, LAYERS)
    first = read_meters()
    producer.begin_request()
    rig.run_for(15)
    producer.end_request()
    ours, theirs = (after - before for before, after in zip(first, read_meters(), strict=True))
    scrape = rig.wait_for(lambda scrape: scrape("infermeter_request_energy_joules_count"))
    request, shares = scrape("infermeter_request_energy_joules_sum"), scrape("infermeter_energy_joules_total")
    found = f"{ours:.1f} J, of which the request had {request:.1f} J; the device's counter {theirs:.1f} J"
    require(abs(ours - theirs) <= 0.02 * theirs and 0 < request <= ours * 1.02, found)
    require(abs(shares - scrape(METER)) <= 0.001 * shares, f"the shares add up to {shares} J of {scrape(METER)} J")
    return found


def health(rig):
    """No fault can be brought about safely, so this shows what the GPU gives, and that all of it is believed."""
    rig.start("basic").capture_graph(KERNEL_NS, LAYERS)
    rig.wait_for(lambda scrape: scrape(UP))
    rig.run_for(4)
    snapshot = rig.daemon.snapshot()
    faults = {labels["reason"]: count for labels, count in rig.daemon.scrape().find("infermeter_gpu_faults_total")}
    devices = [device for device in snapshot["gpu"]["devices"] if device["uuid"] == rig.options.uuid]
    found = json.dumps(devices or snapshot["gpu"])
    require(devices and devices[0]["up"] and not any(faults.values()), f"faults {faults}; {found}")
    return found


def release(rig):
    """Any other daemon on the host lets go for that moment too."""
    device = "/dev/zero" if rig.options.rehearse else "/dev/nvidia"
    listing = ["ls", "-l", f"/proc/{rig.daemon.process.pid}/fd"]

    def held(*prefix):
        done = subprocess.run(
            [*prefix, *listing], env=environment(rig.channel), capture_output=True, text=True, check=False
        )
        require(not done.returncode, done.stderr)
        return done.stdout.count(device)

    rig.wait_for(lambda scrape: scrape(UP))
    before, during = held(), held(BUILD / "infermeter", "release-gpus", "--")
    rig.wait_for(lambda scrape: scrape(UP) and held())
    found = f"the daemon had {before} of the driver's files open, and {during} while released"
    require(before and not during, found)
    return found
