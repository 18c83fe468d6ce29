// Incidents and deploys: their names, the range that shows one, and their list.

// The gravest first, since a mark that stands for several looks like the first of them.
const INCIDENT_KINDS = [
  { kind: "died", name: "Died", tint: "rose" },
  { kind: "gpu_xid", name: "GPU error", tint: "rose" },
  { kind: "stalled", name: "Stalled", tint: "rose" },
  { kind: "starved", name: "Starved", tint: "rose" },
  { kind: "slowdown", name: "Slowdown", tint: "amber", isCompared: true },
  { kind: "gpu_throttled", name: "GPU throttled", tint: "amber" },
  { kind: "requests_lost", name: "Not stored", tint: "amber" },
  { kind: "started", name: "Deploy", tint: "blue", isCompared: true },
  { kind: "recovered", name: "Recovered", tint: "green" },
  { kind: "slowdown_ended", name: "Slowdown over", tint: "green" },
  { kind: "gpu_throttle_ended", name: "Throttling over", tint: "green" },
  { kind: "stopped", name: "Stopped", tint: "grey" },
  { kind: "daemon_started", name: "Daemon up", tint: "grey" },
  { kind: "daemon_stopped", name: "Daemon down", tint: "grey" },
].map((kind, rank) => ({ ...kind, rank }));

const kindOf = ({ kind }) =>
  INCIDENT_KINDS.find((known) => known.kind === kind) ?? { kind: "other", name: kind, tint: "grey", rank: Infinity };
const gravestOf = (incidents) => incidents.reduce((a, b) => (kindOf(b).rank < kindOf(a).rank ? b : a));
const isOfDaemon = (incident) => incident.labels === null;

function incidentLabel(incident) {
  const { tint, kind, name } = kindOf(incident);
  return dot(`${tint}.kind-${kind}`, name);
}

// The daemon's sentence may leave out the model, whose labels may be all that tells two deploys apart.
const incidentText = (incident) => [
  el("bdi", visible(incident.text)),
  !isOfDaemon(incident) && el("span.muted", " ", el("bdi.phrase", visible(modelTitle(incident)))),
];

// A closer look at some incidents, which are in time order, than the span in view gives.
function incidentsAddress(incidents, { span, now }, model) {
  const own = { from: incidents[0].time_unix_seconds, to: incidents.at(-1).time_unix_seconds };
  const length = Math.max(Math.min(spanLength(span) / 4, 30 * MINUTE), spanLength(own) * 2, MINUTE);
  return rangeAddress(rangeAround(middleOfSpan(own), length, now, gravestOf(incidents).time_unix_seconds), model);
}

function incidentsCard(view) {
  const { incidents, incidents_matched: matched } = view.answer;
  const link = (incident) => {
    const time = incident.time_unix_seconds;
    const href = incidentsAddress([incident], view, isOfDaemon(incident) ? undefined : modelKey(incident));
    return withAttributes(el("a", formatWhen(time)), { href, ariaCurrent: time === view.at ? "true" : null });
  };
  const columns = [
    ["When", link, "left"],
    ["What", incidentLabel, "left"],
    ["", incidentText, "left.prose"],
  ];
  const content = incidents.length
    ? withOneTabStop(table(columns, incidents.toReversed()))
    : el("p.muted", "None was recorded in this range.");
  // The list scrolls, so its heading says whether any trouble is in it.
  const troubles = INCIDENT_KINDS.filter(({ tint }) => tint === "rose" || tint === "amber")
    .map(({ kind, name }) => [name, incidents.filter((incident) => incident.kind === kind).length])
    .filter(([, count]) => count)
    .map(([name, count]) => `${formatNumber(count)} ${name.replace(/^[A-Z][a-z]/, (start) => start.toLowerCase())}`);
  const total = incidents.length < matched
    ? `${formatNumber(incidents.length)} of ${formatNumber(matched)}: zoom in for the rest`
    : `${formatNumber(matched)} in all`;
  const aside = matched > 0 && [...troubles, total].join(" · ");
  return card("incidents", "Incidents and deploys", aside, content);
}
