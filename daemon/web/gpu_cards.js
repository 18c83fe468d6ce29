// What the snapshot says about the GPUs: their load, their health, and what needs attention.

const RECENT_XID_SECONDS = 3600;

function deviceState({ up, throttled, health }) {
  if (!up) return dot("rose", "no reading");
  if (health.row_remap_failed) return dot("rose", "memory failed");
  if (health.row_remap_pending) return dot("rose", "needs a reset");
  return throttled?.length ? dot("amber", `throttled: ${throttled.join(", ")}`) : dot("green", "up");
}

// Cards of one host are mostly of one make, and the start of the UUID is what tells them apart.
const deviceName = ({ name, uuid }) => withAttributes(nameOf(name ? `${name} ${uuid.slice(4, 12)}` : uuid), { title: uuid });

function devicesCard({ gpu }) {
  if (!gpu?.devices.length) return null;
  const columns = [
    ["Device", deviceName, "left"],
    ["State", deviceState, "left"],
    ["", (device) => bar("green", device.utilization_ratio), "grow"],
    ["Busy", (device) => formatWholePercent(device.utilization_ratio)],
    ["Memory", (device) => `${formatBytes(device.memory_used_bytes)} / ${formatBytes(device.memory_capacity_bytes)}`],
    ["Power", (device) => formatWatts(device.power_watts)],
    ["Temperature", ({ temperature_celsius: celsius }) => (isMeasured(celsius) ? `${celsius} °C` : DASH)],
    ["Energy", (device) => formatJoules(device.energy_joules)],
  ];
  const spentOn = (use) => `${use} ${formatJoules(gpu.energy[`${use}_joules`])}`;
  const energy = gpu.energy && `energy: ${["requests", "idle", "unattributed"].map(spentOn).join(" · ")}`;
  return widen(card("devices", "GPUs", energy, table(columns, gpu.devices)));
}

const faultCount = (count) => (isMeasured(count) ? lossCount(count) : DASH);

function xidCounts({ health: { xids } }) {
  if (!xids?.length) return xids ? lossCount(0) : DASH;
  const text = xids.map(({ xid, count }) => `${formatNumber(count)} × Xid ${xid}`).join(", ");
  const title = xids.map(({ xid, meaning }) => `Xid ${xid}: ${meaning ?? "see NVIDIA's list"}`).join("\n");
  return withAttributes(el("span.bad", text), { title });
}

function throttledTime({ health: { throttled_seconds: seconds } }) {
  const measured = Object.entries(seconds).filter(([, time]) => isMeasured(time));
  const parts = measured.filter(([, time]) => time).map(([reason, time]) => `${reason} ${formatSeconds(time)}`);
  return measured.length ? parts.join(", ") || el("span.muted", "never") : DASH;
}

function remappedRows({ health: { remapped_rows: rows } }) {
  return isMeasured(rows.correctable) ? formatNumber(rows.correctable + rows.uncorrectable) : DASH;
}

const trafficText = ({ sent, received }) => (isMeasured(sent) ? `${formatBytes(sent)} / ${formatBytes(received)}` : DASH);

function gpuHealthCard({ gpu }) {
  if (!gpu?.devices.length) return null;
  const columns = [
    ["Device", deviceName, "left"],
    ["Errors", xidCounts],
    ["Uncorrected ECC", ({ health }) => faultCount(health.ecc_uncorrected_errors)],
    ["Remapped rows", remappedRows],
    ["Throttled", throttledTime],
    ["PCIe out / in", ({ health }) => trafficText(health.pcie_bytes)],
    ["NVLink out / in", ({ health }) => trafficText(health.nvlink_bytes)],
  ];
  return widen(card("gpu-health", "GPU health", "since start", table(columns, gpu.devices)));
}

function deviceBanners({ uuid, health }, now) {
  const about = (tint, text) => banner(tint, el("b", visible(uuid)), ` ${text}`);
  const isGrave = (xid) => xid.source === "device" && now - xid.last_unix_seconds < RECENT_XID_SECONDS;
  const xidText = ({ xid, meaning, last_unix_seconds: time }) =>
    `reported Xid ${xid} at ${formatWhen(time)}${meaning ? `: ${meaning}` : ""}.`;
  return [
    ...(health.xids ?? []).filter(isGrave).map((xid) => about("rose", xidText(xid))),
    health.row_remap_failed && about("rose", "could not replace a bad row of its memory."),
    health.row_remap_pending && about("rose", "needs a reset, to replace a bad row of its memory."),
    health.throttling?.power_cap_only === false && about("amber", `is being throttled by ${health.throttling.cause}.`),
  ];
}

function gpuBanners(gpu, now) {
  const isUnread = ["failed", "stale", "released"].includes(gpu?.status);
  return [
    isUnread && banner("amber", `No GPU readings: ${gpu.detail ?? gpu.status}`),
    ...(gpu?.devices ?? []).flatMap((device) => deviceBanners(device, now)),
  ];
}
