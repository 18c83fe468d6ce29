// What the snapshot says about one model. Each card is left out when the engine records nothing for it.

const RECENT = "last 60 s";
const TOP_KERNELS = 10;
const OUTCOME_TINTS = { completed: "green", length: "teal", cancelled: "amber", sent: "teal", open: "blue" };

function tile(id, title, text, detail) {
  const [figure, unit] = text.split(" ");
  const value = el("p.value", figure, unit && el("small", ` ${unit}`));
  // A narrow tile breaks its line between phrases.
  const phrases = detail.split(/(?<=·) /).flatMap((phrase) => [el("span.phrase", phrase), " "]);
  return withAttributes(el("article.card.tile", el("h2", title), value, note(phrases)), { id: `tile-${id}` });
}

function latencyTile(id, title, histogram) {
  if (!histogram?.since_start.count) return null;
  const recent = histogram.last_60s;
  return tile(id, title, formatQuantile(recent, "p50"), `60 s median · p99 ${formatQuantile(recent, "p99")}`);
}

function objectiveTile({ met_ratio: share, missed, not_judged: notJudged }) {
  return tile("objective", "Within objectives", formatPercent(share),
    `${formatNumber(missed)} missed · ${formatNumber(notJudged)} not judged`);
}

function tokensTile({ tokens_per_second: rate, generated_tokens: generated, estimated_tokens: estimated }) {
  const share = estimated > 0 ? Math.min(estimated / generated, 1) : 0;
  return tile("tokens", "Tokens/s", formatCount(rate, share >= 0.1),
    `${RECENT} · ${formatNumber(generated)} in all${share ? `, ${formatNumber(estimated)} of them estimated` : ""}`);
}

// A proxy learns how many drafts there were, but not in how many verifies.
function acceptanceTile({ last_60s: recent }) {
  const detail = isMeasured(recent.verifies)
    ? `${formatNumber(recent.mean_accepted_length_tokens)} tokens a verify`
    : `${formatNumber(recent.accepted_tokens)} of ${plural(recent.draft_tokens, "draft")} · ${RECENT}`;
  return tile("acceptance", "Draft acceptance", formatPercent(recent.acceptance_rate), detail);
}

function tiles(model) {
  const { requests, scheduler, speculation, energy } = model;
  const { kv_cache_usage_ratio: kv, kv_cache_usage_ratio_peak: kvPeak, kv_blocks_capacity: blocks } = scheduler ?? {};
  return [
    tokensTile(model),
    latencyTile("ttft", "Time to first token", requests?.time_to_first_token),
    latencyTile("itl", "Inter-token latency", requests?.inter_token_latency),
    isMeasured(scheduler?.waiting) &&
      tile("queue", "Queue", `${formatNumber(scheduler.waiting)} waiting`,
        `peak ${formatNumber(scheduler.waiting_peak)} · ${formatNumber(scheduler.running)} running`),
    isMeasured(kv) &&
      tile("kv", "KV cache", formatPercent(kv), `peak ${formatWholePercent(kvPeak)} · ${plural(blocks, "block")}`),
    requests?.objective && objectiveTile(requests.objective.since_start),
    speculation && acceptanceTile(speculation),
    energy &&
      tile("energy", "Energy per token", formatJoules(energy.last_60s.joules_per_token),
        `${formatJoules(energy.since_start.joules)} in all`),
  ];
}

// What has gone quiet is shown as it was since start.
function timerSpan(timers) {
  const isRecent = timers.some((timer) => timer?.last_60s.count);
  return isRecent ? { span: "last_60s", spanText: RECENT } : { span: "since_start", spanText: "since start" };
}

const byCost = (a, b) => b.sum_seconds - a.sum_seconds;

// Phases or lanes, the costliest first.
function rankTimers(timers) {
  const entries = Object.entries(timers);
  const { span, spanText } = timerSpan(Object.values(timers));
  const rows = entries.map(([name, timer]) => ({ name, ...timer[span] })).sort(byCost);
  return { rows, span, spanText };
}

function phasesCard({ phases, steps }) {
  const { rows, span, spanText } = rankTimers(phases);
  return phaseRowsCard(rows, steps?.duration[span], spanText);
}

// Phases may nest, so each has a bar of its own: stacked, they could add up to more than the step.
function phaseRowsCard(rows, step, spanText) {
  if (!rows.length) return null;
  const total = sum(rows.map((row) => row.sum_seconds));
  const share = (row) => (step?.count ? row.step_time_ratio : ratio(row.sum_seconds, total));
  const columns = [
    ["Phase", (row) => nameOf(row.name), "left"],
    ["", (row) => bar("blue", share(row)), "grow"],
    ["Share", (row) => formatPercent(share(row))],
    step?.count
      ? ["Per step", (row) => formatSeconds(row.seconds_per_step)]
      : ["Mean", (row) => formatSeconds(row.mean_seconds)],
    ["p99", (row) => formatQuantile(row, "p99")],
  ];
  const explanation = step?.count
    ? `A step takes ${formatSeconds(step.mean_seconds)} on average. p99 is of one firing.`
    : "No steps are marked, so shares are of all the phases' time.";
  return card("phases", "Where a step's time goes", spanText, table(columns, rows), note(explanation));
}

// Of the verifies that drafted this deep, the share that accepted this deep.
function depthCard({ speculation }) {
  const widths = speculation?.by_width ?? [];
  if (!widths.length) return null;
  const shares = Array.from({ length: widths.at(-1).drafted }, (_, i) => {
    const reaching = widths.filter((width) => width.drafted > i);
    const verifies = sum(reaching.map((width) => width.verifies));
    const accepted = sum(reaching.flatMap((width) => width.verifies_by_accepted.slice(i + 1)));
    return { label: `${i + 1}`, share: ratio(accepted, verifies), title: `${accepted} of ${verifies} verifies` };
  });
  return card("depth", "Acceptance by depth", "since start", shareColumns("teal", shares),
    note("Verifies that accepted at least this many drafts."));
}

function confidenceCard({ speculation }) {
  const bins = speculation?.by_confidence ?? [];
  if (!bins.length) return null;
  const shares = bins.map((bin) => ({
    label: `${Number(Math.exp(bin.logprob_max).toFixed(bin.logprob_max > -0.01 ? 3 : 2))}`.replace(/^0/, ""),
    share: bin.acceptance_rate,
    title: `${bin.accepted} of ${bin.drafts} drafts with a log-probability up to ${bin.logprob_max}`,
  }));
  return card("confidence", "Acceptance by confidence", "since start", shareColumns("violet", shares),
    note("Drafts by the drafter's probability, up to the figure below."));
}

function latencyCard({ requests }) {
  if (!requests?.duration.since_start.count) return null;
  return stagesCard((key) => requests[key].last_60s, requests.load, RECENT);
}

function stagesCard(summaryOf, hasLoad, spanText) {
  const load = hasLoad && { "Model load": "load" };
  const stages = { ...load, Queue: "queue", Prefill: "prefill", Decode: "decode", "Whole request": "duration" };
  const rows = Object.entries(stages).map(([name, key]) => ({ name, ...summaryOf(key) }));
  const whole = rows.at(-1).mean_seconds;
  const columns = [
    ["Stage", (row) => row.name, "left"],
    ["", (row) => bar("blue", ratio(row.mean_seconds, whole)), "grow"],
    ["Mean", (row) => formatSeconds(row.mean_seconds)],
    ["p99", (row) => formatQuantile(row, "p99")],
  ];
  return card("stages", "Stages of a request", spanText, table(columns, rows));
}

const outcomeFacts = (requests, prefixCache) => [
  requests?.refused && `${formatNumber(requests.refused)} of the errors refused`,
  prefixCache && `${formatPercent(prefixCache.hit_ratio)} prefix-cache hits`,
];

function outcomesCard({ requests, prefix_cache: prefixCache }) {
  if (!Object.values(requests?.outcomes ?? {}).some(Boolean) && !requests?.open) return null;
  const facts = [
    `${formatNumber(requests.open)} open`,
    requests.oldest_open_seconds && `the oldest for ${formatSeconds(requests.oldest_open_seconds)}`,
    ...outcomeFacts(requests, prefixCache?.since_start),
  ];
  return outcomeRowsCard(requests.outcomes, facts, "since start");
}

function outcomeRowsCard(outcomes, facts, spanText) {
  const rows = Object.entries(outcomes).filter(([, count]) => count);
  const ended = sum(rows.map(([, count]) => count));
  const columns = [
    ["Outcome", ([outcome]) => outcome, "left"],
    ["", ([outcome, count]) => bar(OUTCOME_TINTS[outcome] ?? "rose", count / ended), "grow"],
    ["Share", ([, count]) => formatPercent(count / ended)],
    ["Requests", ([, count]) => formatNumber(count)],
  ];
  return card("outcomes", "How requests ended", spanText, rows.length > 0 && table(columns, rows),
    note(facts.filter(Boolean).join(" · ")));
}

function lanesCard({ lanes, gpu }) {
  const { rows, spanText } = rankTimers(lanes);
  if (!rows.length) return null;
  const total = sum(rows.map((row) => row.sum_seconds));
  const columns = [
    ["Lane", (row) => nameOf(row.name), "left"],
    ["", (row) => bar("teal", ratio(row.sum_seconds, total)), "grow"],
    ["Share", (row) => formatPercent(ratio(row.sum_seconds, total))],
    ["p50", (row) => formatQuantile(row, "p50")],
    ["p99", (row) => formatQuantile(row, "p99")],
  ];
  const busy = (row) => formatPercent(ratio(gpu.lane_busy_seconds[row.name], gpu.sampled_seconds));
  if (gpu?.sampled_seconds) columns.push(["Busy", busy]);
  return card("lanes", "GPU lanes", spanText, table(columns, rows),
    gpu?.sampled_seconds > 0 && note("Busy is the share of sampled time in which its kernels ran."));
}

function kernelsCard({ gpu }) {
  if (!gpu?.kernels.length) return null;
  const total = sum(gpu.kernels.map((kernel) => kernel.seconds));
  const rows = [...gpu.kernels].sort((a, b) => b.seconds - a.seconds).slice(0, TOP_KERNELS);
  const columns = [
    ["Kernel", (row) => nameOf(row.kernel ?? DASH), "left"],
    ["Lane", (row) => nameOf(row.lane ?? DASH), "left"],
    ["", (row) => bar("violet", ratio(row.seconds, total)), "grow"],
    ["Share", (row) => formatPercent(ratio(row.seconds, total))],
    ["Launches", (row) => formatNumber(row.launches)],
    ["Mean", (row) => formatSeconds(ratio(row.seconds, row.launches))],
  ];
  return widen(card("kernels", "Top kernels", `${formatSeconds(gpu.sampled_seconds)} sampled`, table(columns, rows)));
}

const modelCards = (model) =>
  [phasesCard, depthCard, confidenceCard, latencyCard, outcomesCard, lanesCard, kernelsCard].map((make) => make(model));
