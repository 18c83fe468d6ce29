// The parts of a request's time: their names, and the bar and the table that show them. style.css has their colours.

// In the order that they are drawn: the request's own work, and then what came on top of it.
// A meaning completes "The time went to …".
const PARTS = [
  { key: "prefill", name: "Prefill", meaning: "its own prompt", isCause: false },
  { key: "decode", name: "Decode", meaning: "its own tokens, as if alone", isCause: false },
  { key: "other_decode", name: "Others' decode", meaning: "sharing the batch" },
  { key: "other_prefill", name: "Others' prefill", meaning: "other requests' prompts" },
  { key: "queue", name: "Queue", meaning: "waiting in the queue" },
  { key: "preempted", name: "Preempted", meaning: "waiting to resume after preemption" },
  { key: "transfer", name: "Transfer", meaning: "moving between engines" },
  { key: "pause", name: "Pause", meaning: "a pause of the whole engine" },
  { key: "cpu_wait", name: "CPU wait", meaning: "waiting for a CPU" },
  { key: "straggler", name: "Straggler", meaning: "waiting for a late rank" },
  { key: "slow_step", name: "Slow steps", meaning: "steps that were slow for their batch" },
  { key: "between_steps", name: "Between steps", meaning: "gaps in which no step ran" },
  { key: "other", name: "Other", meaning: "what the records do not explain", isCause: false },
].map((part) => ({ isCause: true, ...part, tint: `part-${part.key}` }));

// A proxy's parts are what its server states, and some need other words.
const PROXIED_WORDS = {
  prefill: { meaning: "reading its prompt" },
  decode: { meaning: "generating its output" },
  pause: { name: "Model load", meaning: "waiting for the model to load" },
  other: { meaning: "what the proxy cannot see" },
};
const PROXIED_PARTS = PARTS.map((part) => ({ ...part, ...PROXIED_WORDS[part.key] }));

// `subject` is a request or a model.
const partsOf = (subject) => (subject?.proxied ? PROXIED_PARTS : PARTS);
const partNamed = (key, subject) => partsOf(subject).find((part) => part.key === key);
const partLabel = (part) => dot(part.tint, part.name);

// A split is {duration_seconds, time_seconds}, of one request or summed over many.
const secondsIn = (split, part) => split.time_seconds[part.key] ?? 0;
const shareOf = (split, part) => ratio(secondsIn(split, part), split.duration_seconds);
const partsIn = (split) => partsOf(split).filter((part) => secondsIn(split, part) > 0);

// The share from which the daemon calls a part a cause.
const isNotable = (split, key) => shareOf(split, partNamed(key)) >= 0.1;

const SMALLEST_SHARE = 0.005;
const formatShare = (share) => (share > 0 && share < SMALLEST_SHARE ? "<1%" : formatWholePercent(share));

function partsBar(split) {
  const describe = (part) => `${part.name} ${formatShare(shareOf(split, part))}`;
  const segment = (part) => {
    const fill = withAttributes(el(`div.${part.tint}`), { title: describe(part) });
    fill.style.width = `${clamp(shareOf(split, part)) * 100}%`;
    return fill;
  };
  const parts = partsIn(split);
  return asImage(el("div.parts", parts.map(segment)), parts.map(describe).join(", "));
}

// A bar's legend, with the caller's columns of figures.
function partsTable(parts, ...columns) {
  const explained = (part) => [partLabel(part), " ", el("span.muted", part.meaning)];
  return table([["Part", explained, "left.part"], ...columns], parts);
}

function partsCard({ requests, proxied }) {
  const { all, slowest_1_percent: slowest } = requests?.parts?.last_60s ?? {};
  if (!all?.count) return null;
  const groups = [["All", all], ["Slowest 1%", slowest]].filter(([, split]) => split?.count);
  return splitsCard("All requests, and the slowest", RECENT, groups, proxied);
}

// Each group is [title, split], and has a column of shares after the caller's columns.
function splitsCard(cardTitle, aside, groups, proxied, ...columns) {
  const labelledBar = ([title, split]) => {
    const size = `${plural(split.count, "request")} · mean ${formatSeconds(split.duration_seconds / split.count)}`;
    return el("div.split", el("p", el("b", title), " ", el("span.muted", size)), partsBar({ ...split, proxied }));
  };
  const column = ([title, split]) => [title, (part) => formatShare(shareOf(split, part))];
  // Slivers come and go, and would only make the page jump.
  const isShown = (part) => groups.some(([, split]) => shareOf(split, part) >= SMALLEST_SHARE);
  const parts = partsOf({ proxied }).filter(isShown);
  return card("parts", cardTitle, aside, groups.map(labelledBar), partsTable(parts, ...columns, ...groups.map(column)));
}
