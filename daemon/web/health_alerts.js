// Banners about engines that are not plainly well, the gravest first.

const MAX_ALERTS_OF_A_KIND = 3;
// Shorter pauses come and go between two updates, and would only make the page jump.
const SHORTEST_PAUSE_SECONDS = 1;

function engineName(engine) {
  const place = engine.group ? ["group ", el("bdi", engine.group)] : [`pid ${engine.pids[0]}`];
  return el("span", el("bdi", modelTitle(engine)), " (", place, ")");
}

// The daemon's sentence leaves out the labels, which may be all that tells replicas apart.
function problemText(engine) {
  const hasLabels = Object.keys(engine.labels).length > 0;
  return [el("bdi", `${engine.problem}.`), hasLabels && el("span.muted", " ", el("bdi", modelTitle(engine)))];
}

const stragglerText = ({ engine, rank }) => [
  `rank ${rank.rank}${rank.pid ? ` (pid ${rank.pid})` : ""} of `,
  engineName(engine),
  ` has arrived last in ${formatWholePercent(rank.recently_last_ratio)} of recent rounds,`,
  ` which costs ${formatWholePercent(rank.cost_ratio)} of a step.`,
];

function slowdownText(engine, { since_unix_seconds: since, until_unix_seconds: until, ratio: times, phase }) {
  const amount = times < 2 ? `${formatWholePercent(times - 1)} longer` : `${formatNumber(times)} times as long`;
  return [
    until ? `from ${formatClock(since)} to ${formatClock(until)}, steps of ` : `since ${formatClock(since)}, steps of `,
    engineName(engine),
    ` ${until ? "took" : "take"} ${amount} for the same batch.`,
    ...(phase ? [" The phase that grew is ", el("b", el("bdi", visible(phase))), "."] : []),
  ];
}

const nanText = (model) =>
  [el("bdi", modelTitle(model)), ` has had ${plural(model.nan_outputs, "output")} with NaN logits.`];
const pausedText = (engine) => [engineName(engine), ` is ${engine.activity.text}.`];
const notJudgedText = (engine) =>
  ["a stall of ", engineName(engine), " would go unseen: ", el("bdi", engine.not_judged_reason ?? DASH), "."];

function alertsOfAKind(tint, title, subjects, describe) {
  const titled = (content) => banner(tint, el("b", `${title}: `), content);
  const unmentioned = subjects.length - MAX_ALERTS_OF_A_KIND;
  return [
    ...subjects.slice(0, MAX_ALERTS_OF_A_KIND).map(describe).map(titled),
    unmentioned > 0 && titled(`${formatNumber(unmentioned)} more.`),
  ];
}

function healthAlerts({ engines, models }) {
  const withHealth = (health) => engines.filter((engine) => engine.health === health);
  const stragglers = engines.flatMap((engine) =>
    engine.ranks.filter((rank) => rank.straggler).map((rank) => ({ engine, rank })));
  const slowed = engines.filter((engine) => engine.slowdown);
  const withNan = models.filter((model) => model.nan_outputs && model.live_producers);
  const paused = withHealth("paused").filter((engine) => engine.activity.pause_seconds >= SHORTEST_PAUSE_SECONDS);
  return [
    ...alertsOfAKind("rose", "Stalled", withHealth("stalled"), problemText),
    ...alertsOfAKind("rose", "Starved", withHealth("starved"), problemText),
    ...alertsOfAKind("rose", "NaN", withNan, nanText),
    ...alertsOfAKind("amber", "Slowdown", slowed, (engine) => slowdownText(engine, engine.slowdown)),
    ...alertsOfAKind("amber", "Straggler", stragglers, stragglerText),
    ...alertsOfAKind("blue", "Paused", paused, pausedText),
    ...alertsOfAKind("blue", "Not judged", withHealth("not_judged"), notJudgedText),
  ];
}
