// The cards of one request's page, but for its timeline.

function unknownCard(id, { remembered, complete }) {
  return withAttributes(el("article.card.welcome",
    el("h2", "No such request"),
    el("p", "The daemon knows no request with the id ", el("bdi.id", visible(id)), `. ${remembered.text}`),
    complete === false && el("p.bad", "It could not search all of the history, so the request may still be there."),
  ), { id: "request-unknown" });
}

// The range in which to see what else went on.
function surroundingsAddress(subject, now) {
  const { begin_unix_seconds: begin, duration_seconds: duration } = subject;
  return rangeAddress(rangeAround(begin + duration / 2, Math.max(duration * 3, 5 * MINUTE), now), modelKey(subject));
}

function titleCard(subject, engines) {
  const name = el("h2", subject.id ? "Request " : "Request with no id, ", el("bdi.id", visible(handleOf(subject))));
  const title = el("div.heading", name, outcomeLabel(subject));
  return withAttributes(el("article.card", title, story(subject, engines)), { id: "request-story" });
}

function matchesCard(id, { requests, matched }, subject) {
  const link = (row) => {
    const text = el("bdi", row.id && row.id !== id ? visible(row.id) : row.reference);
    const current = row === subject ? "true" : null;
    return withAttributes(linkTo({ request: id, match: row.reference }, text), { ariaCurrent: current });
  };
  const withModels = requests.some((row) => modelKey(row) !== modelKey(subject));
  const aside = requests.length < matched ? `the latest ${formatNumber(requests.length)}` : "the latest first";
  const title = `${plural(matched, "request")} match this id`;
  return card("request-matches", title, aside, requestsTable(requests, link, withModels));
}

function factsCard(subject) {
  const cached = subject.cached_tokens > 0 ? ` (${formatNumber(subject.cached_tokens)} cached)` : "";
  const about = subject.tokens_estimated && isMeasured(subject.output_tokens) ? "about " : "";
  const facts = [
    ["Model", el("bdi", visible(modelTitle(subject)))],
    ["Began", formatMoment(subject.begin_unix_seconds)],
    ["Duration", formatSeconds(subject.duration_seconds)],
    ["Scheduled after", formatSeconds(subject.time_to_scheduled_seconds)],
    ["First token after", formatSeconds(subject.time_to_first_token_seconds)],
    ["Longest gap", formatSeconds(subject.longest_gap_seconds)],
    ["Prompt tokens", formatNumber(subject.prompt_tokens) + cached],
    ["Output tokens", about + formatNumber(subject.output_tokens)],
    subject.preemptions > 0 && ["Preemptions", formatNumber(subject.preemptions)],
    subject.trace_id && ["Trace id", linkTo({ request: subject.trace_id }, visible(subject.trace_id))],
    ["Reference", subject.reference],
  ].filter(Boolean);
  const line = ([name, value]) => el("div", el("dt", name), el("dd", value));
  return card("request-facts", "Facts", null, el("dl", facts.map(line)));
}

function splitCard(subject) {
  const largestFirst = partsIn(subject).sort((a, b) => secondsIn(subject, b) - secondsIn(subject, a));
  const figure = (text) => (part) => (part.key === subject.cause ? el("b", text(part)) : text(part));
  const legend = partsTable(largestFirst,
    ["Time", figure((part) => formatSeconds(secondsIn(subject, part)))],
    ["Share", figure((part) => formatShare(shareOf(subject, part)))]);
  const aside = subject.outcome === "open" && "so far";
  return widen(card("request-parts", "Where its time went", aside, partsBar(subject), legend));
}
