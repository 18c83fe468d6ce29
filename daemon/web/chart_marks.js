// What lies over a past range's chart: marks for incidents, and a veil where the lines are of other labels.

const MARK_SPACING_PX = 16;
const MOST_IN_A_TIP = 3;

// Those too close to point at one by one share a mark.
function clustersOf(incidents, closestSeconds) {
  const clusters = [];
  for (const incident of incidents) {
    const last = clusters.at(-1);
    if (last && incident.time_unix_seconds - gravestOf(last).time_unix_seconds < closestSeconds) last.push(incident);
    else clusters.push([incident]);
  }
  return clusters;
}

const percentAlong = (span, time) => clamp((time - span.from) / spanLength(span)) * 100;

function markTip(incidents) {
  const told = new Set(incidents.toSorted((a, b) => kindOf(a).rank - kindOf(b).rank).slice(0, MOST_IN_A_TIP));
  const line = (incident) =>
    el("p", el("b", incidentLabel(incident)), " ", el("span.muted", formatWhen(incident.time_unix_seconds)), " ",
      el("span.sentence", incidentText(incident)));
  const untold = incidents.length - told.size;
  return el("div.tip", incidents.filter((incident) => told.has(incident)).map(line),
    untold > 0 && el("p.muted", `and ${formatNumber(untold)} more`));
}

function mark(incidents, view) {
  const gravest = gravestOf(incidents);
  const { tint, kind } = kindOf(gravest);
  const tip = markTip(incidents);
  const link = withAttributes(el(`a.mark.${tint}.kind-${kind}`), {
    href: incidentsAddress(incidents, view),
    ariaLabel: [...tip.children].map((line) => line.textContent).join(" "),
    ariaCurrent: incidents.some((incident) => incident.time_unix_seconds === view.at) ? "true" : null,
    draggable: false,
  });
  const percent = percentAlong(view.span, gravest.time_unix_seconds);
  link.style.left = tip.style.left = `${percent}%`;
  // It slides along its own width as the mark does along the chart's, and so never leaves the chart.
  tip.style.transform = `translateX(${-percent}%)`;
  return [link, tip];
}

function veil({ model, from, to }, span) {
  const element = el("div.veil", el("bdi", visible(labelsText(model.labels) || "no labels")));
  element.style.left = `${percentAlong(span, from)}%`;
  element.style.right = `${100 - percentAlong(span, to)}%`;
  return element;
}

function chartMarks(view, widthPx) {
  const clusters = clustersOf(view.marked, (spanLength(view.span) * MARK_SPACING_PX) / Math.max(widthPx, 100));
  return withOneTabStop(el("div",
    view.borrowed.map((stretch) => veil(stretch, view.span)),
    clusters.flatMap((incidents) => mark(incidents, view))));
}
