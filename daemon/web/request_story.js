// One request in words: its cause, its culprit, its wait in the queue, and any slowdown that it met.

const SHORTAGES = {
  kv_blocks: { name: "KV blocks", text: "the engine was short of KV blocks" },
  batch_room: { name: "full batch", text: "the batch was full" },
  neither: { text: "the engine had both KV blocks and room in the batch" },
};
const CULPRIT_TEXT = { pause: "The pause was ", straggler: "The late one was ", slow_step: "The phase that grew was " };

// Ollama states a load for every request, and a real one takes longer than this.
const SHORTEST_LOAD_SECONDS = 0.5;

const outcomeLabel = ({ outcome }) => dot(OUTCOME_TINTS[outcome] ?? "rose", outcome);

// A link if it is a request, a name if it is anything else, and null if there is none.
// A proxy's only culprit is the load, which is also its name for the part.
function culpritOf({ culprit, culprit_request: other, proxied }) {
  if (other) return requestLink({ id: culprit, reference: other.reference });
  return culprit && !proxied ? el("bdi", visible(culprit)) : null;
}

function amountText(subject, key) {
  const part = partNamed(key);
  return `${formatSeconds(secondsIn(subject, part))} (${formatShare(shareOf(subject, part))})`;
}

function causeSentence(subject) {
  const verb = subject.outcome === "open" ? "has been open for" : "took";
  const took = `It ${verb} ${formatSeconds(subject.duration_seconds)}`;
  const cause = partNamed(subject.cause, subject);
  if (cause) return [`${took}, of which `, el("b", `${amountText(subject, cause.key)} went to ${cause.meaning}`), "."];
  // A proxy learns of delays only from the timings that a server states at the end.
  const isUntimed = subject.proxied && !isMeasured(subject.time_to_scheduled_seconds);
  return isUntimed || isNotable(subject, "other") ? `${took}.` : `${took}, and no one thing held it up much.`;
}

function whyHiddenFromProxy({ outcome, time_seconds: { pause, prefill } }) {
  if (outcome === "open") return "a server states its timings only at the end";
  return pause > 0 || prefill > 0 ? "the server's timings leave that out" : "the server stated no timings";
}

function unexplainedSentence(subject) {
  const why = subject.proxied ? `: ${whyHiddenFromProxy(subject)}, and a proxy cannot see inside` : "";
  return isNotable(subject, "other") && ` The records do not say where ${amountText(subject, "other")} went${why}.`;
}

function loadSentence({ proxied, cause, time_seconds: { pause } }) {
  if (!proxied || cause !== "pause") return null;
  return pause < SHORTEST_LOAD_SECONDS
    ? " Ollama states a short load even for a model that is loaded."
    : " OLLAMA_KEEP_ALIVE keeps a model loaded for longer.";
}

function culpritSentence(subject) {
  const culprit = culpritOf(subject);
  if (!culprit) return null;
  const other = subject.culprit_request;
  if (other) {
    const size = other.prompt_tokens > 0 && `, with a prompt of ${plural(other.prompt_tokens, "token")}`;
    return [" The main culprit was ", culprit, size, "."];
  }
  const cause = subject.cause === "queue" ? subject.queue.behind : subject.cause;
  return [" ", CULPRIT_TEXT[cause] ?? "The main culprit was ", el("b", culprit), "."];
}

function queueSentences({ queue, proxied }) {
  if (proxied) return " OLLAMA_NUM_PARALLEL, or llama-server's --parallel, lets more requests run at once.";
  const [shortage, behind] = [SHORTAGES[queue.short_of], partNamed(queue.behind)];
  if (!shortage && !behind) return " The records do not say what the engine was short of.";
  return [shortage && ` Meanwhile ${shortage.text}.`, behind && ` Most of that wait went to ${behind.meaning}.`];
}

// A request does not say which of its model's engines had it, so this names the engine.
function slowdownsDuring(subject, engines) {
  const begin = subject.begin_unix_seconds;
  const end = begin + subject.duration_seconds;
  const overlaps = (slowdown) => slowdown?.since_unix_seconds < end && (slowdown.until_unix_seconds ?? end) > begin;
  const sentence = (engine) => {
    const slowdown = [...engine.past_slowdowns, engine.slowdown].find(overlaps);
    if (!slowdown) return null;
    const phase = slowdown.phase === subject.culprit ? null : slowdown.phase; // a culprit has just been named
    return el("p.story", "It ran during a slowdown: ", slowdownText(engine, { ...slowdown, phase }));
  };
  return engines.filter((engine) => modelKey(engine) === modelKey(subject)).map(sentence);
}

function story(subject, engines) {
  const isQueueTheCause = subject.cause === "queue";
  const alsoQueued = `It also waited ${amountText(subject, "queue")} in the queue.`;
  const failure = subject.proxied
    ? "A proxy keeps no error's text: see the server's log, or infermeter doctor."
    : "The records do not say why it failed, only where its time went.";
  return [
    // Or its delay would read as the reason.
    subject.outcome === "error" && el("p.story", failure),
    el("p.story", causeSentence(subject), isQueueTheCause && queueSentences(subject), culpritSentence(subject),
      loadSentence(subject), unexplainedSentence(subject)),
    !isQueueTheCause && isNotable(subject, "queue") && el("p.story", alsoQueued, queueSentences(subject)),
    ...slowdownsDuring(subject, engines),
  ];
}
