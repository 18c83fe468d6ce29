// The time range in view, which the address holds. It is null for the live view, {last} for so many seconds up to
// the present, or {from, to}. `at` is the time of an incident within it that the reader chose.

const SHORTEST_RANGE_SECONDS = 10;
const LONGEST_RANGE_SECONDS = 3660 * DAY;
const LATEST_TIME = 1e11;

function addressedNumber(name, most) {
  const text = addressed(name) ?? "";
  return /^\d+(\.\d+)?$/.test(text) && Number(text) <= most ? Number(text) : null;
}

function addressedRange() {
  const [from, to, at] = ["from", "to", "at"].map((name) => addressedNumber(name, LATEST_TIME));
  const last = addressedNumber("last", LONGEST_RANGE_SECONDS);
  const isSpan = from !== null && to !== null && to - from >= 1 && to - from <= LONGEST_RANGE_SECONDS;
  if (!isSpan) return last >= 1 ? { last } : null;
  return at > from && at < to ? { from, to, at } : { from, to };
}

const hasUnclearRange = () => !addressedRange() && ["from", "to", "last"].some(addressed);

const rangeFields = (range, model = addressed("model")) => ({ ...(model && { model }), ...range });
const rangeAddress = (range, model) => addressOf(rangeFields(range, model));
const rangeKey = (range) => (range ? `${range.last ?? `${range.from} ${range.to}`}` : "live");
const spanOf = (range, now) => (range.last ? { from: now - range.last, to: now } : { from: range.from, to: range.to });

function goToRange(range) {
  location.hash = rangeAddress(range);
}

// In whole seconds, and not of the future. It keeps the chosen incident if that is still within it.
function rangeAround(middle, seconds, now, at = addressedRange()?.at) {
  const length = Math.round(Math.min(Math.max(seconds, SHORTEST_RANGE_SECONDS), LONGEST_RANGE_SECONDS));
  const to = Math.max(Math.min(Math.round(middle + length / 2), Math.ceil(now)), length);
  return { from: to - length, to, ...(at > to - length && at < to && { at }) };
}

const middleOfSpan = ({ from, to }) => (from + to) / 2;

function zoomedRange(range, factor, now) {
  const span = spanOf(range, now);
  const zoomed = rangeAround(middleOfSpan(span), spanLength(span) * factor, now);
  return range.last ? { last: spanLength(zoomed) } : zoomed;
}

function steppedRange(range, share, now) {
  const span = spanOf(range, now);
  return rangeAround(middleOfSpan(span) + spanLength(span) * share, spanLength(span), now);
}

// How long an answer about a range stays good. Requests that were open in it may end for some time after.
function restMsOf(range, now) {
  const span = spanOf(range, now);
  if (span.to < now - 10 * MINUTE) return Infinity;
  return Math.min(Math.max(spanLength(span) / 180, 5), MINUTE) * 1000;
}

function rangeQuery(range, now) {
  return range.last ? { from: Math.max(Math.floor(now - range.last), 0) } : { from: range.from, to: range.to };
}
