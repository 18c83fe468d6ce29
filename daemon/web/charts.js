// The charts over time, drawn by Chart.js.

const HAS_CHARTS = typeof Chart !== "undefined";

// A line is [label, key of its column, tint].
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
    id: "ended",
    title: "Requests/s",
    format: formatNumber,
    lines: [
      ["ended", "requests_per_second", "teal"],
      ["failed", "failed_per_second", "rose"],
    ],
  },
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
  pastAside: "mean of those that ended",
  format: formatSeconds,
  stacked: true,
};
const partLines = (model) => partsOf(model).map((part) => [part.name, `time_in_${part.key}_seconds`, part.tint]);

const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function formatAgo(seconds) {
  if (!seconds) return "now";
  return seconds % 60 ? `−${-seconds} s` : `−${-seconds / 60} min`;
}

const TIME_TICK_PX = 72;
const MARKS_HEIGHT_PX = 16;

// A source is what the charts draw: its `span`, the options of its time `axis`, and each line's `points`.
// The live one's axis widens a minute at a time, so that a young daemon's charts are not mostly blank.
function liveSource(key, canZoom) {
  const now = samples.at(-1)?.time ?? 0;
  const seconds = Math.min(Math.max(Math.ceil((now - (samples[0]?.time ?? 0)) / 60), 1) * 60, SAMPLES_SECONDS);
  return {
    span: { from: now - seconds, to: now },
    now,
    canZoom,
    axis: { min: -seconds, max: 0, ticks: { stepSize: seconds > 60 ? 60 : 15, callback: formatAgo } },
    points: (spec, column) => samplePoints((sample) => (spec.ofGpu ? sample.gpu : sample.models.get(key))?.[column]),
    aside: (spec) => spec.aside,
    pointTitle: ({ time }) => formatClock(time),
  };
}

function pastSource(view) {
  const { span, charts, sources } = view;
  const step = charts?.step_seconds;
  const within = (time) => Math.min(Math.max(time, span.from), span.to);
  // A band is flat over each step, since a lone point of it would have no width. Points that share an x do
  // not stack, so its end falls just short of the next step.
  const points = (spec, column) =>
    sources.flatMap((source, i) => {
      const time = charts.time_unix_seconds[i];
      const [start, end] = [within(time), within(time + step)];
      const places = spec.stacked ? [start, start + (end - start) * 0.999] : [(start + end) / 2];
      return places.map((place) => ({ x: place, y: source?.[column]?.[i] ?? null, time }));
    });
  const afterBuildTicks = (scale) => {
    scale.ticks = timeTicks(span, Math.max(scale.chart.width / TIME_TICK_PX - 1, 2));
  };
  const ticks = { autoSkip: false, callback: (_, i, all) => all[i].text };
  return {
    span,
    now: view.now,
    canZoom: true,
    view,
    axis: { min: span.from, max: span.to, afterBuildTicks, ticks },
    points,
    aside: (spec) => [spec.pastAside, `a point is ${formatLength(step)}`].filter(Boolean).join(" · "),
    pointTitle: ({ time }) => formatSpan({ from: time, to: time + step }),
  };
}

function chartOptions({ format, max, whole, stacked }, source) {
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
    layout: { autoPadding: false, padding: { top: source.view ? MARKS_HEIGHT_PX : 0 } },
    interaction: { mode: "index", intersect: false },
    scales: {
      x: {
        ...axis(false),
        type: "linear",
        ...source.axis,
        ticks: { ...ticks, padding: 6, maxRotation: 0, ...source.axis.ticks },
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
          title: ([item]) => (item ? source.pointTitle(item.raw) : ""),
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
  #source;
  #aside = el("span");
  #legend = el("p.legend");
  #canvas = el("canvas");
  #marks = el("div");
  #area = el("div.area", this.#marks);
  #plot = el("div.plot", this.#canvas, this.#area);
  #chart;

  constructor(spec) {
    this.#spec = spec;
    asImage(this.#canvas, `${spec.title} over time`);
    this.card = card(`chart-${spec.id}`, spec.title, null, this.#plot, this.#legend);
    this.card.firstChild.append(this.#aside);
    new ChartDrag(this.#plot, this.#area, this);
  }

  get span() {
    return this.#source?.canZoom ? this.#source.span : null;
  }

  onDragged(span) {
    goToRange(rangeAround(middleOfSpan(span), spanLength(span), this.#source.now));
  }

  // Chart.js calls it after each layout, which a change of size also brings.
  #placeArea({ chartArea: { left, top, width, height } }) {
    const { view } = this.#source;
    for (const [name, px] of Object.entries({ left, top, width, height })) this.#area.style[name] = `${px}px`;
    show(this.#marks, [view && chartMarks(view, width)]);
  }

  draw(source, wanted = this.#spec.lines) {
    const spec = this.#spec;
    const lines = wanted.map(([label, column, tint]) => ({ label, tint, points: source.points(spec, column) }));
    this.#source = source;
    this.card.hidden = !lines.some(({ points }) => points.some(({ y }) => isMeasured(y)));
    if (this.card.hidden) return;
    this.#plot.classList.toggle("zooms", source.canZoom);
    show(this.#aside, [new Text(source.aside(spec) ?? "")]);
    // A past range's last point is no more telling than any other.
    const latest = (points) => !source.view && el("b", spec.format(points.at(-1).y));
    const entry = ({ label, tint, points }) => dot(tint, `${label} `, latest(points));
    show(this.#legend, lines.filter(({ points }) => !spec.stacked || points.some(({ y }) => y > 0)).map(entry));

    const datasets = lines.map((line, i) => (spec.stacked ? band(line, i) : dataset(line, lines.length < 3)));
    const options = chartOptions(spec, source);
    const plugins = [{ id: "area", afterLayout: (chart) => this.#placeArea(chart) }];
    this.#chart ??= new Chart(this.#canvas, { type: "line", data: { datasets }, options, plugins });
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

function drawCharts(source, model) {
  // A chart that is drawn while hidden has no size.
  byId("charts").hidden = byId("time-cards").hidden = false;
  for (const chart of timeCharts) chart.draw(source);
  partsChart?.draw(source, partLines(model));
  byId("charts").hidden = timeCharts.every((chart) => chart.card.hidden);
  byId("time-cards").hidden = !byId("time-cards").querySelector(".card:not([hidden])");
}
