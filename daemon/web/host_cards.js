// What the snapshot says about the machine and the daemon: producers, losses, and what needs attention.

const MAX_ROWS = 100;

function producerState({ stalled, level, idle_seconds: idle }) {
  if (stalled) return dot("rose", "stalled");
  if (level === "off") return dot("amber", "off");
  return idle < 2 ? dot("green", "recording") : dot("blue", `idle for ${formatAge(idle)}`);
}

const lossCount = (count) => el(count ? "span.bad" : "span.muted", formatNumber(count));

const placeText = ({ group, rank }) => (group ? `${rank ?? "front end"} of ${group}` : DASH);

function producersCard({ producers }) {
  const columns = [
    ["Model", (producer) => nameOf(modelTitle(producer)), "left"],
    producers.some(({ group }) => group) && ["Rank", (producer) => nameOf(placeText(producer)), "left"],
    ["State", producerState, "left"],
    ["Doing", (producer) => nameOf(doingText(producer)), "left.doing"],
    ["Command", (producer) => nameOf(producer.command ?? DASH), "left"],
    ["PID", (producer) => `${producer.pid}`],
    ["Level", (producer) => producer.level],
    ["Records", (producer) => formatNumber(producer.records_applied)],
    ["Dropped", (producer) => lossCount(producer.records_dropped)],
    ["Invalid", (producer) => lossCount(producer.records_invalid)],
  ].filter(Boolean);
  const rows = [...producers].sort((a, b) => b.stalled - a.stalled).slice(0, MAX_ROWS);
  const count = `${formatNumber(producers.length)} live${producers.length > MAX_ROWS ? `, ${MAX_ROWS} shown` : ""}`;
  const content = rows.length ? table(columns, rows) : el("p.muted", "None is running.");
  return widen(card("producers", "Producers", count, content));
}

// What a healthy daemon counts among its losses.
const ROUTINE_COUNTS = ["records_applied", "series_forgotten", "models_forgotten"];

// A row for each reason, or for the whole kind of loss if it has no reasons.
function lossRows({ by_reason: reasons, ...totals }) {
  return Object.entries(totals)
    .filter(([kind]) => !ROUTINE_COUNTS.includes(kind))
    .flatMap(([kind, total]) => Object.entries(reasons[kind] ?? { "": total }).map((reason) => [kind, ...reason]))
    .filter(([, , count]) => count);
}

function lossesCard({ losses }) {
  const rows = lossRows(losses);
  const columns = [
    ["What", ([kind]) => kind.replaceAll("_", " "), "left"],
    ["Why", ([, reason]) => el("code", reason), "left"],
    ["Count", ([, , count]) => lossCount(count)],
  ];
  const content = rows.length
    ? [table(columns, rows), note("The daemon's log explains each reason and its remedy.")]
    : el("p", dot("green", `Nothing lost in ${plural(losses.records_applied, "record")}.`));
  const { models_forgotten: models, series_forgotten: series } = losses;
  const forgotten = models + series > 0 &&
    note(`Ended and since forgotten: ${plural(models, "model")} and ${formatNumber(series)} series.`);
  return card("losses", "Losses", "since start", content, forgotten);
}

const UNKNOWN_MODEL_TEXT =
  "The proxy cannot name these requests' model: the server refused them, failed or has not answered yet," +
  " or --max-named-models was reached.";

const historyProblemBanner = (problem) => banner("amber", el("b", "History: "), el("bdi", problem));

function alerts({ daemon, losses, gpu, time_unix_seconds: now }, model) {
  const dropped = ratio(losses.records_dropped, losses.records_dropped + losses.records_applied);
  return [
    daemon.history?.problem && historyProblemBanner(daemon.history.problem),
    model?.live_producers === 0 && banner("amber", "This model has no live producer. Its totals remain."),
    model && isUnknownModel(model) && banner("blue", UNKNOWN_MODEL_TEXT),
    dropped >= 0.001 &&
      banner("amber", `${formatPercent(dropped)} of records were dropped, so quantiles miss samples. Totals do not.`),
    losses.quantiles_coarsened > 0 &&
      banner("amber", "--max-quantile-memory ran short, so quantiles marked ~ are approximate."),
    ...gpuBanners(gpu, now),
    model?.gpu?.tracing_up === false && banner("amber", "Kernel tracing was asked for, and is not working."),
  ];
}
