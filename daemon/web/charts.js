// The charts over time, drawn by Chart.js.

const HAS_CHARTS = typeof Chart !== "undefined";

// A line is [label, key in the history, tint].
const quantilesOf = (name) => ({
  aside: "5–10 s window",
  format: formatSeconds,
  lines: [
    ["p50", `${name}_p50_seconds`, "blue"],
    ["p90", `${name}_p90_seconds`, "violet"],
    ["p99", `${name}_p99_seconds`, "rose"],
  ],
});

const CHARTS = [
  { id: "throughput", title: "Throughput", format: formatNumber, lines: [["tokens/s", "tokens_per_second", "blue"]] },
  { id: "ttft", title: "Time to first token", ...quantilesOf("time_to_first_token") },
  { id: "itl", title: "Inter-token latency", ...quantilesOf("inter_token_latency") },
  {
    id: "queue",
    title: "Requests",
    format: formatNumber,
    whole: true,
    lines: [
      ["running", "running", "teal"],
      ["waiting", "waiting", "amber"],
    ],
  },
  { id: "kv", title: "KV cache", format: formatPercent, max: 1, lines: [["used", "kv_cache_usage_ratio", "violet"]] },
  { id: "step", title: "Step time", ...quantilesOf("step_duration") },
  { id: "power", title: "GPU power", format: formatWatts, ofGpu: true, lines: [["all GPUs", "power_watts", "amber"]] },
  {
    id: "energy",
    title: "Energy per token",
    aside: "60 s window",
    format: formatJoules,
    lines: [["mean", "joules_per_token", "green"]],
  },
];

const PARTS_CHART = {
  id: "parts",
  title: "Where requests' time goes",
  aside: "mean of those that ended · 5–10 s window",
  format: formatSeconds,
  stacked: true,
};
const partLines = (model) => partsOf(model).map((part) => [part.name, `time_in_${part.key}_seconds`, part.tint]);

const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function formatAgo(seconds) {
  if (!seconds) return "now";
  return seconds % 60 ? `−${-seconds} s` : `−${-seconds / 60} min`;
}

function chartOptions({ format, max, whole, stacked }, spanSeconds) {
  const [muted, line] = [themeColor("muted"), themeColor("track")];
  const ticks = { color: muted, font: { size: 11 } };
  // Version 3 has the axis's own line under `grid`, and version 4 under `border`.
  const axis = (display) => ({
    grid: { display, color: line, drawBorder: false, drawTicks: false },
    border: { display: false },
  });
  return {
    animation: false,
    parsing: false,
    maintainAspectRatio: false,
    layout: { autoPadding: false },
    interaction: { mode: "index", intersect: false },
    scales: {
      x: {
        ...axis(false),
        type: "linear",
        min: -spanSeconds,
        max: 0,
        ticks: { ...ticks, padding: 6, maxRotation: 0, stepSize: spanSeconds > 60 ? 60 : 15, callback: formatAgo },
      },
      y: {
        ...axis(true),
        afterFit: (scale) => (scale.width = Math.max(scale.width, 54)), // so that charts line up
        min: 0,
        max,
        stacked,
        ticks: { ...ticks, padding: 8, maxTicksLimit: 5, precision: whole ? 0 : undefined, callback: (y) => format(y) },
      },
    },
    plugins: {
      legend: { display: false },
      tooltip: {
        boxPadding: 4,
        filter: (item) => !stacked || item.raw.y > 0,
        itemSort: (a, b) => (stacked ? b.datasetIndex - a.datasetIndex : 0),
        callbacks: {
          title: ([item]) => (item ? formatClock(item.raw.time) : ""),
          label: (item) => `${item.dataset.label}: ${format(item.raw.y)}`,
          labelColor: ({ dataset }) => ({ borderColor: dataset.borderColor, backgroundColor: dataset.borderColor }),
        },
      },
    },
  };
}

function dataset({ label, tint, points }, filled) {
  const color = themeColor(tint);
  const isAlone = (i) => !isMeasured(points[i - 1]?.y) && !isMeasured(points[i + 1]?.y);
  return {
    label,
    data: points,
    borderColor: color,
    borderWidth: 1.75,
    borderJoinStyle: "round",
    backgroundColor: `${color}1f`,
    fill: filled,
    pointRadius: points.map((_, i) => (isAlone(i) ? 1.5 : 0)),
    pointHoverRadius: 3,
    pointBackgroundColor: color,
  };
}

// One band of a stack. A line would draw a part of no height over its neighbour's edge.
function band({ label, tint, points }, index) {
  const color = themeColor(tint);
  return {
    label,
    data: points,
    borderColor: color,
    borderWidth: 0,
    backgroundColor: color,
    fill: index ? "-1" : "origin",
    pointRadius: 0,
    pointHoverRadius: 0,
  };
}

class TimeChart {
  #spec;
  #legend = el("p.legend");
  #canvas = el("canvas");
  #chart;

  constructor(spec) {
    this.#spec = spec;
    asImage(this.#canvas, `${spec.title} over time`);
    this.card = card(`chart-${spec.id}`, spec.title, spec.aside, el("div.plot", this.#canvas), this.#legend);
  }

  draw(key, spanSeconds, wanted = this.#spec.lines) {
    const spec = this.#spec;
    const lines = wanted.map(([label, column, tint]) => {
      const points = historyPoints((sample) => (spec.ofGpu ? sample.gpu : sample.models.get(key))?.[column]);
      return { label, tint, points };
    });
    this.card.hidden = !lines.some(({ points }) => points.some(({ y }) => isMeasured(y)));
    if (this.card.hidden) return;
    const latest = ({ label, tint, points }) => dot(tint, `${label} `, el("b", spec.format(points.at(-1).y)));
    show(this.#legend, lines.filter(({ points }) => !spec.stacked || points.some(({ y }) => y > 0)).map(latest));

    const datasets = lines.map((line, i) => (spec.stacked ? band(line, i) : dataset(line, lines.length < 3)));
    const options = chartOptions(spec, spanSeconds);
    this.#chart ??= new Chart(this.#canvas, { type: "line", data: { datasets }, options });
    // The same objects stay in place, or an open tooltip would close at each update.
    datasets.forEach((fresh, i) => Object.assign(this.#chart.data.datasets[i], fresh));
    this.#chart.options = options;
    this.#chart.update();
  }
}

if (HAS_CHARTS) Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
const timeCharts = HAS_CHARTS ? CHARTS.map((spec) => new TimeChart(spec)) : [];
byId("charts").append(...timeCharts.map((chart) => chart.card));
const partsChart = HAS_CHARTS ? new TimeChart(PARTS_CHART) : null;
if (partsChart) byId("time-cards").prepend(partsChart.card);

// The time axis widens a minute at a time, so that a young daemon's charts are not mostly blank.
function drawCharts(key, model) {
  const heldSeconds = samples.length ? samples.at(-1).time - samples[0].time : 0;
  const spanSeconds = Math.min(Math.max(Math.ceil(heldSeconds / 60), 1) * 60, HISTORY_SECONDS);
  for (const chart of timeCharts) chart.draw(key, spanSeconds);
  partsChart?.draw(key, spanSeconds, partLines(model));
  byId("charts").hidden = timeCharts.every((chart) => chart.card.hidden);
}
