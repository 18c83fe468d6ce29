// The figures of a past range, from /history, and what must be said about them.

const FAILED_OUTCOMES = ["timeout", "error", "abandoned"];
const RANGE_WINDOW = "this range";

// One that was sent on ends in another process, and is not among the outcomes.
const endedCount = ({ requests }) => (requests ? sum(Object.values(requests.outcomes)) : null);
const failedCount = ({ requests }) => (requests ? sum(FAILED_OUTCOMES.map((name) => requests.outcomes[name])) : null);
const failedShare = (model) => ratio(failedCount(model), endedCount(model));
const formatFailedShare = (share) => (share > 0 && share < 0.001 ? "<0.1%" : formatPercent(share));
const requestRate = (model) => ratio(endedCount(model), model.live_seconds);

function pastLatencyTile(id, title, summary) {
  if (!summary?.count) return null;
  return tile(id, title, formatQuantile(summary, "p50"), `median · p99 ${formatQuantile(summary, "p99")}`);
}

function pastTiles(model) {
  const { requests, scheduler, speculation, energy } = model;
  const isEstimated = model.estimated_tokens >= model.generated_tokens * 0.1 && model.estimated_tokens > 0;
  return [
    tile("tokens", "Tokens/s", formatCount(model.tokens_per_second, isEstimated),
      `while up · ${formatNumber(model.generated_tokens)} in all`),
    endedCount(model) > 0 &&
      tile("failed", "Failed", formatFailedShare(failedShare(model)),
        `${formatNumber(failedCount(model))} of ${plural(endedCount(model), "request")}`),
    pastLatencyTile("ttft", "Time to first token", requests?.time_to_first_token),
    pastLatencyTile("itl", "Inter-token latency", requests?.inter_token_latency),
    pastLatencyTile("duration", "Whole request", requests?.duration),
    isMeasured(scheduler?.waiting) &&
      tile("queue", "Queue", `${formatNumber(Number(scheduler.waiting.toFixed(2)))} waiting`,
        `mean · peak ${formatNumber(scheduler.waiting_peak)}`),
    requests?.objective && objectiveTile(requests.objective),
    isMeasured(speculation?.acceptance_rate) &&
      tile("acceptance", "Draft acceptance", formatPercent(speculation.acceptance_rate),
        `of ${plural(speculation.draft_tokens, "draft")}`),
    energy &&
      tile("energy", "Energy per token", formatJoules(energy.joules_per_token),
        `${formatJoules(energy.joules)} in all`),
  ];
}

function pastPartsCard({ requests, proxied }) {
  if (!requests?.parts?.count) return null;
  const mean = ["Mean", (part) => formatSeconds(secondsIn(requests.parts, part) / requests.parts.count)];
  return splitsCard("Where the time went", RANGE_WINDOW, [["All", requests.parts]], proxied, mean);
}

function pastModelCards(model) {
  const { phases, steps, requests } = model;
  const phaseRows = Object.entries(phases ?? {}).map(([name, timer]) => ({ name, ...timer })).sort(byCost);
  const facts = [
    requests?.preemptions && plural(requests.preemptions, "preemption"),
    ...outcomeFacts(requests, model.prefix_cache),
  ];
  return [
    phaseRowsCard(phaseRows.filter((row) => row.count), steps?.duration, RANGE_WINDOW),
    requests?.duration?.count > 0 && stagesCard((key) => requests[key], requests.load?.count, RANGE_WINDOW),
    endedCount(model) > 0 && outcomeRowsCard(requests.outcomes, facts, RANGE_WINDOW),
  ];
}

// Each is [title, value(model), format].
const COMPARED_FIGURES = [
  ["First token, p50", (model) => model.requests?.time_to_first_token?.p50_seconds, formatSeconds],
  ["First token, p99", (model) => model.requests?.time_to_first_token?.p99_seconds, formatSeconds],
  ["Inter-token, p50", (model) => model.requests?.inter_token_latency?.p50_seconds, formatSeconds],
  ["Inter-token, p99", (model) => model.requests?.inter_token_latency?.p99_seconds, formatSeconds],
  ["Step, p50", (model) => model.steps?.duration?.p50_seconds, formatSeconds],
  ["Failed", failedShare, formatFailedShare],
];
const COUNT_FIGURE = ["Requests", endedCount, formatNumber];
const LOAD_FIGURES = [
  ["Requests/s", requestRate, formatNumber],
  ["Tokens/s", (model) => model.tokens_per_second, formatNumber],
];

const measuredOf = (figures, models) => figures.filter(([, value]) => models.some((model) => isMeasured(value(model))));

function modelsCard({ answer, model: shown }) {
  if (answer.models.length < 2) return null;
  const link = (model) => {
    const text = visible(modelTitle(model));
    const anchor = linkTo(rangeFields(addressedRange(), modelKey(model)), el("bdi", text));
    return el("span.name", withAttributes(anchor, { title: text, ariaCurrent: model === shown ? "true" : null }));
  };
  const models = answer.models.slice(0, MAX_ROWS);
  const column = ([title, value, format]) => [title, (model) => format(value(model))];
  const columns = [
    ["Model", link, "left"],
    ["From", (model) => formatWhen(model.from_unix_seconds)],
    ["To", (model) => formatWhen(model.to_unix_seconds)],
    ...measuredOf([...COMPARED_FIGURES, COUNT_FIGURE], models).map(column),
  ];
  const aside = models.length < answer.models.length && `${MAX_ROWS} of ${formatNumber(answer.models.length)}`;
  return card("models", "Models in this range", aside, withOneTabStop(table(columns, models)));
}

function changeText(before, after) {
  if (!isMeasured(before) || !isMeasured(after)) return DASH;
  if (!before) return after ? "up" : "0%";
  const times = after / before;
  if (times >= 2) return `${formatNumber(times)}×`;
  const percent = Math.round((times - 1) * 100);
  return percent ? `${percent > 0 ? "+" : "−"}${Math.abs(percent)}%` : "0%";
}

function comparisonTable(before, after) {
  const rows = [
    ["Before", (value, format) => format(value(before))],
    ["After", (value, format) => format(value(after))],
    ["Change", (value) => el("b", changeText(value(before), value(after)))],
  ];
  const column = ([title, value, format]) => [title, ([, cell]) => cell(value, format)];
  const figures = measuredOf([...COMPARED_FIGURES, ...LOAD_FIGURES, COUNT_FIGURE], [before, after]);
  return table([["", ([title]) => title, "left"], ...figures.map(column)], rows);
}

// A deploy may have changed the labels, so the other side is then the busiest of the same name.
function comparedModels({ compared, sides }) {
  const [before, after] = sides.map(({ models }) => {
    const namesakes = namesakesOf(models, compared).toSorted((a, b) => endedCount(b) - endedCount(a));
    return withKeyOf(namesakes, compared) ?? namesakes[0];
  });
  return { before, after };
}

function comparisonContent(view) {
  if (!view.sides.every(Boolean)) return el("p.muted", "Reading the history…");
  if (!view.sides.every((side) => side.complete)) return el("p.muted", "The daemon ran out of time. Zoom in.");
  const { before, after } = comparedModels(view);
  if (!before || !after)
    return el("p.muted", `This range has no figures of the model ${before ? "after" : "before"} it.`);
  const labels = (model) => el("bdi", visible(labelsText(model.labels) || "no labels"));
  const when = dateOf(view.at).toISOString();
  return [
    comparisonTable(before, after),
    el("p.note", modelKey(before) !== modelKey(after) && ["From ", labels(before), " to ", labels(after), ". "],
      "A change in load also moves these. To allow for it, run ", el("code", `infermeter compare --at ${when}`)),
  ];
}

function comparisonCard(view) {
  if (!view.compared) return null;
  const title = `Before and after the ${kindOf(view.compared).name.toLowerCase()}`;
  return card("comparison", title, formatWhen(view.at), comparisonContent(view));
}

// The tiles take whole slices, which are long where the figures are old.
function overhangText({ answer, span }) {
  const covered = { from: answer.from_unix_seconds, to: answer.to_unix_seconds };
  if (!isMeasured(covered.from)) return null;
  const overhang = Math.max(span.from - covered.from, 0) + Math.max(covered.to - span.to, 0);
  return overhang > Math.max(spanLength(span) * 0.1, 2) &&
    `Figures this old are kept in longer slices, so these cover ${formatSpan(covered)}.`;
}

function nothingText({ answer, span }) {
  const since = answer.kept.figures_since_unix_seconds;
  if (!answer.complete || answer.problem) return "No figures were found for this range.";
  if (!isMeasured(since)) return "The history holds no figures yet.";
  if (since >= span.to) return `The history's figures begin later, on ${formatDate(since)} at ${formatClock(since)}.`;
  return "Nothing was recorded in this range: no engine was running, or the daemon was not.";
}

function pastAlerts(view, presentProblem) {
  const { answer, model, borrowed } = view;
  const problem = answer.problem ?? presentProblem;
  const isOther = model && addressed("model") && addressed("model") !== modelKey(model);
  const overhang = overhangText(view);
  return [
    problem && historyProblemBanner(problem),
    !answer.complete &&
      banner("amber", el("b", "Incomplete: "), "the daemon could not read all of this range in time, so figures and" +
        " incidents are missing. A shorter range is quicker."),
    !model && banner("blue", nothingText(view)),
    isOther && banner("blue", "The model that you chose has no figures in this range. These are of ",
      el("bdi", visible(modelTitle(model))), "."),
    borrowed.length > 0 && banner("blue", "This model also ran under other labels, where the charts are pale." +
      " The figures are of ", el("b", el("bdi", visible(modelTitle(model)))), " alone."),
    overhang && banner("blue", overhang),
  ];
}

// What the history has let go of a span's requests, or null.
function keptRequestsText({ answer: { kept }, span }) {
  const { requests_since_unix_seconds: some, all_requests_since_unix_seconds: all } = kept;
  // With nothing let go, `all` is when the history began, which its first slice may precede by a moment.
  const hasLetGo = (some ?? all) < all || (kept.figures_since_unix_seconds ?? all) < all - 2;
  if (!hasLetGo || span.from >= all) return null;
  const rest = "The figures and charts still count them all.";
  if (!isMeasured(some) || some >= span.to) return `No request of this range is kept any longer. ${rest}`;
  const which = all >= span.to ? "of this range" : `from before ${formatWhen(all)}`;
  const none = some > span.from && some < all ? `, and none from before ${formatWhen(some)}` : "";
  return `Only the slow and the failed requests ${which} are left${none}. ${rest}`;
}
