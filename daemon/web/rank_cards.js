// A table of ranks for each group of the model in view.

const MAX_PHASE_COLUMNS = 6;

// In the order that they are listed, so that the first rows of 64 are those that matter.
const STANDINGS = [
  { text: "blamed", tint: "rose", applies: (rank) => rank.blamed },
  { text: "ended", tint: "amber", applies: (rank) => rank.ended },
  { text: "straggler", tint: "amber", applies: (rank) => rank.straggler },
  // While the engine makes progress, some rank is behind at almost any moment.
  { text: "behind", tint: "amber", applies: (rank, engine) => rank.behind && (engine.no_progress_seconds ?? 1) >= 1 },
  { text: "ok", tint: "green", applies: () => true },
];

const standingOf = (rank, engine) => STANDINGS.find(({ applies }) => applies(rank, engine));
const doingText = ({ ended, activity }) => [ended, activity.text].filter(Boolean).join(" ") || DASH;

// Names, the costliest over all ranks first.
function phasesByCost(ranks, span) {
  const seconds = new Map();
  for (const [name, phase] of ranks.flatMap((rank) => Object.entries(rank.phases))) {
    seconds.set(name, (seconds.get(name) ?? 0) + phase[span].sum_seconds);
  }
  return [...seconds.keys()].sort((a, b) => seconds.get(b) - seconds.get(a));
}

function ranksCard(engine, index) {
  const { ranks } = engine;
  const { span, spanText } = timerSpan(ranks.flatMap((rank) => [rank.step, ...Object.values(rank.phases)]));
  const mean = (timer) => formatSeconds(timer?.[span]?.mean_seconds);
  const phases = phasesByCost(ranks, span);
  const columns = [
    ["Rank", (row) => `${row.rank}`, "left"],
    ranks.some((rank) => rank.stage !== ranks[0].stage) && ["Stage", (row) => `${row.stage}`, "left"],
    ["State", ({ standing }) => dot(standing.tint, standing.text), "left"],
    ["Doing", (row) => nameOf(doingText(row)), "left.doing"],
    ["PID", (row) => `${row.pid ?? DASH}`],
    ["Arrived last", (row) => formatWholePercent(row.arrived_last_ratio)],
    ["By", (row) => formatSeconds(row.mean_lateness_seconds)],
    ["Step", (row) => mean(row.step)],
    ...phases.slice(0, MAX_PHASE_COLUMNS).map((name) => [nameOf(name), (row) => mean(row.phases[name])]),
  ].filter(Boolean);
  const rows = ranks
    .map((rank) => ({ ...rank, standing: standingOf(rank, engine) }))
    .sort((a, b) => STANDINGS.indexOf(a.standing) - STANDINGS.indexOf(b.standing));
  const aside = `${engine.health.replace("_", " ")} · ${ranks.length} of ${plural(engine.group_size, "rank")} here`;
  const cut = phases.length > MAX_PHASE_COLUMNS ? ` These are the costliest of ${phases.length} phases.` : "";
  return card(`group-${index}`, nameOf(`Group ${engine.group}`), aside, table(columns, rows),
    note(`Steps and phases are means, ${spanText}. Arrivals are since start.${cut}`));
}

const rankCards = ({ engines }, model) =>
  engines.filter((engine) => engine.ranks.length && modelKey(engine) === modelKey(model)).map(ranksCard);
