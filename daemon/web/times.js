// Times as people read and type them, in the browser's zone. A time is Unix seconds, and a span is {from, to}.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];

const dateOf = (time) => new Date(time * 1000);
const secondsOf = (date) => date.getTime() / 1000;
const spanLength = ({ from, to }) => to - from;
const isSameDay = (a, b) => dateOf(a).toDateString() === dateOf(b).toDateString();
const isToday = (time) => isSameDay(time, Date.now() / 1000);

const DAY_FORMAT = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const WEEKDAY_FORMAT = new Intl.DateTimeFormat("en-GB", { weekday: "short" });
const ZONE_FORMAT = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" });

const formatDay = (time) => DAY_FORMAT.format(dateOf(time));
const formatMinute = (time) => formatClock(time).slice(0, 5);
const formatWhen = (time) => (isToday(time) ? formatClock(time) : `${formatDay(time)} ${formatClock(time)}`);
const zoneAt = (time) => ZONE_FORMAT.formatToParts(dateOf(time)).find(({ type }) => type === "timeZoneName").value;

function formatDate(time) {
  const year = dateOf(time).getFullYear();
  const date = `${WEEKDAY_FORMAT.format(dateOf(time))} ${formatDay(time)}`;
  return year === new Date().getFullYear() ? date : `${date} ${year}`;
}

// "Wed 30 Dec, 22:00 – 23:30". The second date is there if it differs, and both zones if the clocks changed between.
function formatSpan({ from, to }) {
  const clock = to - from < HOUR && (from % MINUTE || to % MINUTE) ? formatClock : formatMinute;
  const zone = (time) => (zoneAt(from) === zoneAt(to) ? "" : ` ${zoneAt(time)}`);
  const laterDate = isSameDay(from, to) ? "" : `${formatDate(to)}, `;
  return `${formatDate(from)}, ${clock(from)}${zone(from)} – ${laterDate}${clock(to)}${zone(to)}`;
}

// In its two largest units: "1 h 30 min".
function formatLength(seconds) {
  const units = [[DAY, "days"], [HOUR, "h"], [MINUTE, "min"], [1, "s"]];
  const whole = Math.max(Math.round(seconds), 1);
  const first = units.findIndex(([size]) => whole >= (size === DAY ? 2 * DAY : size));
  const [[size, unit], [smallSize, smallUnit] = [1]] = units.slice(first);
  const rest = Math.floor((whole % size) / smallSize);
  return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${smallUnit}` : ""}`;
}

// Ticks

const TICK_SPACINGS = [1, 2, 5, 10, 15, 30]
  .flatMap((count) => [count, count * MINUTE])
  .concat([1, 2, 3, 6, 12].map((count) => count * HOUR))
  .sort((a, b) => a - b);

const wallSeconds = (time) => time - dateOf(time).getTimezoneOffset() * MINUTE;

function midnightsIn({ from, to }, days) {
  const date = dateOf(from);
  const times = [];
  for (date.setHours(0, 0, 0, 0); secondsOf(date) <= to; date.setDate(date.getDate() + 1)) times.push(secondsOf(date));
  return times.filter((time) => time >= from).filter((_, i) => i % days === 0);
}

// Clocks change by whole hours or half hours, so a walk in smaller strides meets every round time on the wall.
function roundTimesIn({ from, to }, spacing) {
  const stride = Math.min(spacing, 15 * MINUTE);
  const times = [];
  for (let time = Math.ceil(from / stride) * stride; time <= to; time += stride) times.push(time);
  return times.filter((time) => wallSeconds(time) % spacing === 0);
}

// Round local times within a span, as {value, text}. Midnight is named by its date.
function timeTicks(span, most) {
  const least = spanLength(span) / most;
  const spacing = TICK_SPACINGS.find((size) => size >= least);
  if (!spacing) return midnightsIn(span, Math.ceil(least / DAY)).map((value) => ({ value, text: formatDay(value) }));
  const times = roundTimesIn(span, spacing);
  const isMidnight = (time) => wallSeconds(time) % DAY === 0;
  const clock = spacing < MINUTE ? formatClock : formatMinute;
  const needsDate = !isToday(span.from) && !times.some(isMidnight);
  const text = (time, i) => {
    if (isMidnight(time)) return formatDay(time);
    return needsDate && i === 0 ? [clock(time), formatDay(time)] : clock(time);
  };
  return times.map((value, i) => ({ value, text: text(value, i) }));
}

// Typing

const TYPED_FORMS = "03:12, 2026-03-14 03:12:30, 2026-03-14T03:12Z, 2h ago or now";
const UNIT_SECONDS = { s: 1, m: MINUTE, min: MINUTE, h: HOUR, d: DAY, day: DAY, days: DAY };
const twoDigits = (number) => `${number}`.padStart(2, "0");

function formatTyped(time) {
  const date = dateOf(time);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())} ${formatClock(time)}`;
}

function parseClock(text) {
  const [, hours, minutes, seconds = "00"] = /^(\d\d?):([0-5]\d)(?::([0-5]\d))?$/.exec(text) ?? [];
  return hours < 24 ? `${twoDigits(hours)}:${minutes}:${seconds}` : null;
}

// Null for a day that the month lacks, or an hour that the clocks skipped.
function localTime(day, clock) {
  const time = secondsOf(new Date(`${day}T${clock}`));
  return isMeasured(time) && formatTyped(time) === `${day} ${clock}` ? time : null;
}

// Null unless the text names one moment by itself.
function parseMoment(text, now) {
  if (/^now$/i.test(text)) return now;
  const [, count, unit] = /^(\d+(?:\.\d+)?) ?(s|m|min|h|d|days?) ago$/i.exec(text) ?? [];
  if (count) return now - count * UNIT_SECONDS[unit.toLowerCase()];
  const [, day, typedClock = "0:00", zone] =
    /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:]+)(?:\.\d+)? ?(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? [];
  const clock = day && parseClock(typedClock);
  if (!clock) return null;
  if (!zone) return localTime(day, clock);
  const time = secondsOf(new Date(`${day}T${clock}${zone}`));
  return isMeasured(time) && localTime(day, "12:00:00") ? time : null;
}

// The nearest time at which the wall showed `text`, going from `anchor` in `direction`, which is 1 or -1.
function parseNearestClock(text, anchor, direction) {
  const clock = parseClock(text);
  if (!clock) return null;
  const onDay = (days) => localTime(formatTyped(anchor + days * direction * DAY).slice(0, 10), clock);
  return [0, 0.5, 1, 2].map(onDay).find((time) => time !== null && (time - anchor) * direction > 0) ?? null;
}
