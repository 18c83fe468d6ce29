// What a request's timeline shows, read from its brief trace. Times are seconds since the request began.

const STAGE_NAMES = {
  queue: "Queued",
  prefill: "To first token",
  decode: "Generating",
  preempted: "Preempted",
  transfer: "In transfer",
  other: "No token",
};
// A reply that is not streamed may have had its tokens at any time.
const PROXIED_STAGE_NAMES = { ...STAGE_NAMES, pause: "Model load", other: "No token seen" };
const SHORTEST_GAP_SHARE = 0.02;

const lengthOf = (span) => span.end - span.start;
const middleOf = (span) => (span.start + span.end) / 2;
const overlapping = (spans, view) => spans.filter((span) => span.end > view.start && span.start < view.end);

// From the request's facts, which outlast the recorder's spans.
function stagesOf(subject) {
  const { duration_seconds: end, time_to_first_token_seconds: firstToken } = subject;
  const scheduled = subject.time_to_scheduled_seconds ?? subject.time_seconds.queue;
  const hasStarted = isMeasured(firstToken) || isMeasured(subject.time_to_scheduled_seconds);
  const loaded = subject.proxied ? (subject.time_seconds.pause ?? 0) : 0;
  return [
    { name: "pause", start: 0, end: loaded },
    { name: "queue", start: loaded, end: scheduled },
    { name: hasStarted ? "prefill" : "other", start: Math.max(scheduled, loaded), end: firstToken ?? end },
    { name: "decode", start: firstToken ?? end, end },
  ].filter((stage) => stage.end - stage.start > 1e-6);
}

// The daemon writes the begins and ends of a request's spans so that they nest.
function pairSpans(events) {
  const [spans, open] = [[], []];
  for (const event of events) {
    if (event.ph === "b") open.push(event);
    else spans.push({ ...open.at(-1), dur: event.ts - open.pop().ts });
  }
  return spans.sort((a, b) => a.ts - b.ts);
}

// Every rank of a group marks the same steps, so one process's stand for all: the one that says most about them.
function stepsOfOneProcess(events) {
  const withBatch = events.filter(({ args }) => isMeasured(args.prefill_tokens));
  const counts = new Map();
  for (const { pid } of withBatch.length ? withBatch : events) counts.set(pid, (counts.get(pid) ?? 0) + 1);
  const chosen = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a))[0];
  return events.filter(({ pid }) => pid === chosen);
}

// A step that was submitted early starts at the result of the one before, as it does for the parts.
function withoutOverlaps(steps) {
  steps.sort((a, b) => a.end - b.end);
  return steps.map((step, i) => ({ ...step, start: Math.max(step.start, steps[i - 1]?.end ?? -Infinity) }));
}

// A batch does not say whose prompt it has. It is another's for sure if this request's cannot be, or is too short.
function partOfStep(step, ownPrefills) {
  const [tokens, middle] = [step.args.prefill_tokens, middleOf(step)];
  if (!tokens) return "decode";
  const mayBeOwn = ownPrefills.some((own) => middle >= own.start && middle <= own.end && tokens <= own.tokens);
  return mayBeOwn ? "prefill" : "other_prefill";
}

// When the request's own prompt can have been computed, and the most tokens that it can have put in a step.
function ownPrefillsOf(subject, stages, preemptions) {
  const [prefill, end] = [stages.find(({ name }) => name === "prefill"), subject.duration_seconds];
  // Its prompt and its output may be computed again whenever it has resumed, which the recorder may have forgotten.
  if (preemptions.length < subject.preemptions) return [{ start: prefill?.start ?? 0, end, tokens: Infinity }];
  const resumed = preemptions.map((span, i) => ({ start: span.end, end: preemptions[i + 1]?.start ?? end }));
  const again = resumed.map((span) => ({ ...span, tokens: Infinity }));
  return prefill ? [{ ...prefill, tokens: subject.prompt_tokens || Infinity }, ...again] : again;
}

// Steps are also missing where records were dropped, so gaps are named only if the daemon has counted them.
function gapsOf(subject, steps, pauses) {
  if (!isNotable(subject, "between_steps")) return [];
  const isPaused = (gap) => overlapping(pauses, gap).some((pause) => lengthOf(pause) > lengthOf(gap) / 2);
  return steps
    .slice(1)
    .map((step, i) => ({ name: "No step", part: "between_steps", start: steps[i].end, end: step.start }))
    .filter((gap) => lengthOf(gap) > subject.duration_seconds * SHORTEST_GAP_SHARE && !isPaused(gap));
}

function readTrace(subject, trace) {
  const ofCategory = (category) => (trace?.traceEvents ?? []).filter((event) => event.cat === category);
  const ownSpans = pairSpans(ofCategory("request"));
  const whole = ownSpans.find(({ name }) => name === "request");
  const beginUs = whole?.ts ?? (subject.begin_unix_seconds - trace?.otherData.zero_unix_seconds) * 1e6;
  const sinceBegin = (us) => (us - beginUs) / 1e6;
  const timed = ({ name, ts, dur, args }) => ({ name, args, start: sinceBegin(ts), end: sinceBegin(ts + dur) });
  const names = subject.proxied ? PROXIED_STAGE_NAMES : STAGE_NAMES;
  const titled = (stage) => ({ ...stage, part: stage.name, name: names[stage.name] });
  const stages = stagesOf(subject);
  const [preemptions, transfers] = ["preempted", "transfer"].map((name) =>
    ownSpans.filter((span) => span.name === name).map(timed));
  const ownPrefills = ownPrefillsOf(subject, stages, preemptions);
  const steps = withoutOverlaps(stepsOfOneProcess(ofCategory("step")).map(timed));
  for (const step of steps) step.part = partOfStep(step, ownPrefills);
  const pauses = ofCategory("pause").map((event) => ({ ...timed(event), part: "pause" }));
  const stops = [...pauses, ...gapsOf(subject, steps, pauses)].sort((a, b) => a.start - b.start);
  return {
    duration: subject.duration_seconds,
    stages: [...stages, ...preemptions, ...transfers].map(titled),
    stops: overlapping(stops, { start: 0, end: subject.duration_seconds }),
    steps,
    missingText: trace && missingStepsText(subject, steps, trace.otherData.cuts, transfers.length > 0),
  };
}

// The recorder forgets steps in order, and a first token comes from a step.
function missingStepsText(subject, steps, cuts, hasTransfer) {
  if (subject.proxied) return null;
  const isCut = cuts.some((cut) => cut.of === "steps");
  const remedy = "Its parts were worked out beforehand. A larger --recorder-memory keeps steps for longer.";
  if (!steps.length && isCut) return `The flight recorder has forgotten this request's steps. ${remedy}`;
  if (!steps.length) return "The flight recorder has no steps from this time: none were marked, or they are forgotten.";
  if (steps[0].start <= (subject.time_to_first_token_seconds ?? Infinity)) return null;
  if (hasTransfer && !isCut) {
    return "It was handed over from another process, and these are the last engine's steps alone.";
  }
  return `The steps of its first ${formatSeconds(steps[0].start)} are forgotten, or were never recorded. ${remedy}`;
}
