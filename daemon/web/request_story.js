// One request in words: its cause, its culprit, its wait in the queue, and its facts.

const SHORTAGE_TEXT = {
  kv_blocks: "the engine was short of KV blocks",
  batch_room: "the batch was full",
  neither: "the engine was short of neither KV blocks nor batch room",
};
const CULPRIT_TEXT = { pause: "The pause was ", straggler: "The late one was ", slow_step: "The phase that grew was " };
// A shorter wait is the time to the next step, and says nothing.
const NOTABLE_SHARE = 0.01;

const outcomeLabel = ({ outcome }) => dot(OUTCOME_TINTS[outcome] ?? "rose", outcome);

// A link if it is a request, a name if it is anything else, and null if there is none.
function culpritOf({ culprit, culprit_request: other }) {
  if (other) return requestLink({ id: culprit, reference: other.reference });
  return culprit ? el("bdi", visible(culprit)) : null;
}

function causeSentence(subject) {
  const verb = subject.outcome === "open" ? "has been open for" : "took";
  const took = `It ${verb} ${formatSeconds(subject.duration_seconds)}`;
  const amount = (part) => `${formatSeconds(secondsIn(subject, part))} (${formatShare(shareOf(subject, part))})`;
  const [cause, other] = [partNamed(subject.cause), partNamed("other")];
  if (cause) return [`${took}, of which `, el("b", `${amount(cause)} went to ${cause.meaning}`), "."];
  if (shareOf(subject, other) >= 0.1) return [`${took}. The records do not explain ${amount(other)} of that.`];
  return [`${took}, and no cause of delay accounts for a tenth of that.`];
}

function culpritSentence(subject) {
  const culprit = culpritOf(subject);
  if (!culprit) return [];
  const other = subject.culprit_request;
  if (other) {
    const size = other.prompt_tokens > 0 && `, with a prompt of ${plural(other.prompt_tokens, "token")}`;
    return [" The culprit is ", culprit, size, "."];
  }
  const cause = subject.cause === "queue" ? subject.queue?.behind : subject.cause;
  return [" ", CULPRIT_TEXT[cause] ?? "The culprit is ", el("b", culprit), "."];
}

function queueSentence(subject) {
  const { queue } = subject;
  if (!queue || !(shareOf(subject, partNamed("queue")) >= NOTABLE_SHARE)) return null;
  const waited = `It waited ${formatSeconds(subject.time_seconds.queue)} in the queue`;
  const shortage = SHORTAGE_TEXT[queue.short_of];
  const behind = partNamed(queue.behind);
  return [
    shortage ? `${waited} while ${shortage}.` : `${waited}. The engine did not say what it was short of.`,
    behind && ` Over half of that wait went to ${behind.meaning}.`,
  ];
}

function story(subject) {
  const queue = queueSentence(subject);
  return [el("p.story", causeSentence(subject), culpritSentence(subject)), queue && el("p.story", queue)];
}

function factsCard(subject) {
  const cached = subject.cached_tokens > 0 ? ` (${formatNumber(subject.cached_tokens)} cached)` : "";
  const facts = [
    ["Model", el("bdi", visible(modelTitle(subject)))],
    ["Began", formatMoment(subject.begin_unix_seconds)],
    ["Duration", formatSeconds(subject.duration_seconds)],
    ["Scheduled after", formatSeconds(subject.time_to_scheduled_seconds)],
    ["First token after", formatSeconds(subject.time_to_first_token_seconds)],
    ["Longest gap", formatSeconds(subject.longest_gap_seconds)],
    ["Prompt tokens", formatNumber(subject.prompt_tokens) + cached],
    ["Output tokens", formatNumber(subject.output_tokens)],
    subject.preemptions > 0 && ["Preemptions", formatNumber(subject.preemptions)],
    subject.trace_id && ["Trace id", linkTo({ request: subject.trace_id }, visible(subject.trace_id))],
    ["Reference", subject.reference],
  ].filter(Boolean);
  const line = ([name, value]) => el("div", el("dt", name), el("dd", value));
  return card("request-facts", "Facts", null, el("dl", facts.map(line)));
}

function splitCard(subject) {
  const legend = partsTable(partsIn(subject),
    ["Time", (part) => formatSeconds(secondsIn(subject, part))],
    ["Share", (part) => formatShare(shareOf(subject, part))]);
  return widen(card("request-parts", "Where its time went", subject.outcome === "open" && "so far", partsBar(subject),
    legend, note("The parts add up to its duration. docs/explain.md defines them.")));
}
