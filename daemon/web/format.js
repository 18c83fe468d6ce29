// Figures as text. A figure that was not measured is null or undefined, and shows as a dash.

const DASH = "–";
const isMeasured = Number.isFinite;
const orDash = (format) => (value) => (isMeasured(value) ? format(value) : DASH);

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

const formatNumber = orDash((value) => {
  if (value >= 1e6) return COMPACT.format(value);
  return (value >= 100 ? WHOLE : THREE_DIGITS).format(value);
});
const formatPercent = orDash((ratio) => `${Number((ratio * 100).toFixed(1))}%`);
const formatWholePercent = orDash((ratio) => `${Math.round(ratio * 100)}%`);

// Takes units from large to small, and uses the first of which the value rounds to at least one.
const inUnits = (...units) =>
  orDash((value) => {
    const [size, unit] = units.find(([size]) => value >= size * 0.9995) ?? units.at(-1);
    return value ? `${formatNumber(value / size)} ${unit}` : "0";
  });

const formatSeconds = inUnits([1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]);
const formatBytes = inUnits([2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]);
const formatJoules = inUnits([1e6, "MJ"], [1e3, "kJ"], [1, "J"], [1e-3, "mJ"]);
const formatWatts = inUnits([1e3, "kW"], [1, "W"]);

// A quantile of a histogram's summary, marked if it is less exact than promised.
function formatQuantile(summary, name) {
  const seconds = summary[`${name}_seconds`];
  const isApproximate = isMeasured(seconds) && isMeasured(summary.quantile_error_ratio);
  return (isApproximate ? "~" : "") + formatSeconds(seconds);
}

function formatAge(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

const formatClock = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString("en-GB");
const formatMoment = (unixSeconds) =>
  new Date(unixSeconds * 1000).toLocaleString("en-GB", {
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    fractionalSecondDigits: 3,
    timeZoneName: "short",
  });
const formatCount = (count, isEstimate) => (isEstimate && isMeasured(count) ? "~" : "") + formatNumber(count);
const plural = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

// Spells out the characters of an id that would show as nothing, or reorder the text around them.
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

// Models, producers and history all name a model by these two fields.
const modelKey = (model) => JSON.stringify([model.model_name, model.labels]);

// A proxy's requests are there until their server has accepted their model.
const isUnknownModel = (model) => Boolean(model.proxied) && model.model_name === null;

const labelsText = (labels) => Object.entries(labels).map(([name, value]) => `${name}=${value}`).join(", ");

function modelTitle(model) {
  const labels = labelsText(model.labels);
  const name = isUnknownModel(model) ? "(unknown model)" : (model.model_name ?? "(no name)");
  return name + (labels && ` · ${labels}`);
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const ratio = (part, whole) => (isMeasured(part) && whole > 0 ? part / whole : null);
