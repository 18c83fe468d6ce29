// A request's stages and its engine's pauses, over that engine's steps. A step is as tall as it is long.

const THINNEST_BAR_PX = 4;
const TICK_SPACING_PX = 90;
const MARGIN_SHARE = 0.03;
const SHORTEST_VIEW_SECONDS = 1e-3;
const STEP_LEGEND = { decode: "No prompt", prefill: "Perhaps its own prompt", other_prefill: "Another's prompt" };
const STORED_TEXT =
  "This request comes from the history, which keeps no trace. It has its stages and parts, but not the engine's steps.";

const longestOf = (spans) => spans.reduce((a, b) => (lengthOf(b) > lengthOf(a) ? b : a), spans[0]);

// Spans too thin to draw share a bar with their neighbours. It shows the longest, so that no outlier is averaged away.
function barsOf(spans, thinnestSeconds) {
  const bars = [];
  for (const span of spans) {
    const last = bars.at(-1);
    if (last && lengthOf(span) < thinnestSeconds && span.start - last.start < thinnestSeconds) {
      last.end = Math.max(last.end, span.end);
      last.longest = longestOf([last.longest, span]);
    } else {
      bars.push({ start: span.start, end: span.end, longest: span });
    }
  }
  return bars;
}

// Round times within the view, as {time, text}, with as many digits as tell them apart.
function ticksOf(view, most) {
  const power = 10 ** Math.floor(Math.log10(lengthOf(view) / most));
  const spacing = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= lengthOf(view) / most);
  const [scale, unit] = view.end < 1 ? [1e3, "ms"] : [1, "s"];
  const ticks = [];
  for (let i = Math.max(Math.ceil(view.start / spacing), 0); i * spacing <= view.end; i++) {
    ticks.push({ time: i * spacing, text: i ? `${Number((i * spacing * scale).toFixed(6))} ${unit}` : "0" });
  }
  return ticks;
}

function stepText(step) {
  const { prefill_tokens: tokens, decode_requests: decoding, open } = step.args;
  const when = step.start < 0 ? `${formatSeconds(-step.start)} before the request` : `at ${formatSeconds(step.start)}`;
  return [
    el("b", formatSeconds(lengthOf(step))),
    open && " so far",
    `, ${when}`,
    tokens > 0 && ` · ${plural(tokens, "prompt token")}`,
    decoding > 0 && ` · ${plural(decoding, "request")} decoding`,
  ];
}

class Timeline {
  #plot = byId("timeline-plot");
  #reference = null;
  #spans = null; // from readTrace
  #zoomed = null; // the view, unless it is the whole request
  #chosenTime = null; // within the step that the reader chose; with none, the longest is described
  #pointer = null; // its last move, while it is over the plot

  constructor() {
    const actions = {
      "+": () => this.#zoom(1 / 3),
      "=": () => this.#zoom(1 / 3),
      "-": () => this.#zoom(3),
      PageUp: () => this.#pan(-0.5),
      PageDown: () => this.#pan(0.5),
      ArrowLeft: () => this.#chooseNext(-1),
      ArrowRight: () => this.#chooseNext(1),
    };
    this.#plot.addEventListener("keydown", (event) => {
      if (!actions[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      actions[event.key]();
    });
    for (const button of byId("timeline").querySelectorAll("[data-key]")) {
      button.addEventListener("click", actions[button.dataset.key]);
    }
    this.#plot.addEventListener("pointermove", (event) => this.#point(event));
    this.#plot.addEventListener("pointerleave", () => this.#point(null));
    this.#plot.addEventListener("click", (event) => this.#choose(this.#stepAt(event)));
    new ResizeObserver(() => this.#spans && requestAnimationFrame(() => this.#draw())).observe(this.#plot);
  }

  // `trace` is null until it has come, and never comes for a request that only the history has.
  show(subject, trace, isStored) {
    if (subject.reference !== this.#reference) this.#zoomed = this.#chosenTime = null;
    this.#reference = subject.reference;
    this.#spans = readTrace(subject, trace);
    if (isStored && !subject.proxied) this.#spans.missingText = STORED_TEXT;
    this.#draw();
  }

  get #whole() {
    const length = Math.max(this.#spans.duration, SHORTEST_VIEW_SECONDS);
    return { start: -length * MARGIN_SHARE, end: length * (1 + MARGIN_SHARE) };
  }

  get #view() {
    return this.#zoomed ?? this.#whole;
  }

  get #thinnestSeconds() {
    return (lengthOf(this.#view) * THINNEST_BAR_PX) / Math.max(this.#plot.clientWidth, 100);
  }

  get #chosenStep() {
    const { steps, duration } = this.#spans;
    if (this.#chosenTime !== null) return steps.find((step) => step.end >= this.#chosenTime);
    const { start, end } = this.#view;
    return longestOf(overlapping(steps, { start: Math.max(start, 0), end: Math.min(end, duration) }));
  }

  #stepAt({ clientX }) {
    const { left, width } = this.#plot.getBoundingClientRect();
    const time = this.#view.start + ((clientX - left) / width) * lengthOf(this.#view);
    const reach = this.#thinnestSeconds / 2;
    return longestOf(overlapping(this.#spans.steps, { start: time - reach, end: time + reach }));
  }

  #look(middle, length) {
    const whole = this.#whole;
    const start = Math.min(Math.max(middle - length / 2, whole.start), whole.end - length);
    this.#zoomed = length < lengthOf(whole) * 0.999 ? { start, end: start + length } : null;
    this.#draw();
  }

  #zoom(factor) {
    const [centre = this.#view] = overlapping([this.#chosenStep].filter(Boolean), this.#view);
    this.#look(middleOf(centre), Math.max(lengthOf(this.#view) * factor, SHORTEST_VIEW_SECONDS));
  }

  #pan(share) {
    this.#chosenTime = null;
    this.#look(middleOf(this.#view) + lengthOf(this.#view) * share, lengthOf(this.#view));
  }

  #point(event) {
    this.#pointer = event;
    this.#describe();
  }

  #choose(step) {
    this.#chosenTime = step ? middleOf(step) : null;
    this.#point(null);
  }

  #chooseNext(direction) {
    const steps = overlapping(this.#spans.steps, this.#whole).filter(lengthOf);
    const step = steps[steps.indexOf(this.#chosenStep) + direction];
    if (!step) return;
    this.#choose(step);
    if (!overlapping([step], this.#view).length) this.#look(middleOf(step), lengthOf(this.#view));
  }

  #place(element, { start, end }) {
    const view = this.#view;
    const [left, right] = [start, end].map((time) => clamp((time - view.start) / lengthOf(view)));
    element.style.left = `${left * 100}%`;
    element.style.width = `${(right - left) * 100}%`;
    return element;
  }

  #describe() {
    const pointedAt = this.#pointer && this.#stepAt(this.#pointer);
    const step = pointedAt ?? this.#chosenStep;
    const longest = this.#zoomed ? "Longest step in view: " : "Longest step: ";
    const title = pointedAt || this.#chosenTime !== null ? "Step: " : longest;
    show(byId("timeline-step"), [step && el("span", title, stepText(step))]);
    byId("timeline-cursor").hidden = !step || !overlapping([step], this.#view).length;
    if (step) this.#place(byId("timeline-cursor"), step);
  }

  #lane(caption, bars) {
    const block = ({ longest: span, ...extent }) => {
      const title = `${visible(span.name)} ${formatSeconds(lengthOf(span))}`;
      return this.#place(withAttributes(el(`div.part-${span.part}`, el("bdi", title)), { title }), extent);
    };
    return [el("p.caption", caption), el("div.lane", bars.map(block))];
  }

  #stepBars(steps) {
    const [tallest, thinnest] = [lengthOf(longestOf(steps)), this.#thinnestSeconds];
    const bars = barsOf(steps, thinnest).map(({ longest, ...extent }) => {
      const block = this.#place(el(`div.part-${longest.part}`), extent);
      block.classList.toggle("outside", longest.end <= 0 || longest.start >= this.#spans.duration);
      block.style.height = `${clamp(ratio(lengthOf(longest), tallest)) * 100}%`;
      return block;
    });
    const caption = `The engine's ${plural(steps.length, "step")} · the tallest took ${formatSeconds(tallest)}`;
    const hasRoom = bars.length * thinnest * 1.5 < lengthOf(this.#view);
    return [el("p.caption", caption), el(hasRoom ? "div.steps.apart" : "div.steps", bars)];
  }

  #draw() {
    const view = this.#view;
    const [stages, stops, steps] = ["stages", "stops", "steps"].map((name) => overlapping(this.#spans[name], view));
    const tick = ({ time, text }) => this.#place(el("div", el("span", text)), { start: time, end: time });
    const ticks = ticksOf(view, Math.max(this.#plot.clientWidth / TICK_SPACING_PX, 2));
    const stageBars = stages.map((stage) => ({ start: stage.start, end: stage.end, longest: stage }));
    show(byId("timeline-lanes"), [
      el("div.ticks", ticks.map(tick)),
      ...this.#lane("This request", stageBars),
      ...(stops.length ? this.#lane("The engine's pauses and gaps", barsOf(stops, this.#thinnestSeconds)) : []),
      ...(steps.length ? this.#stepBars(steps) : []),
    ]);
    const parts = new Set(steps.filter(({ args }) => isMeasured(args.prefill_tokens)).map((step) => step.part));
    const explained = ([part, text]) => parts.has(part) && dot(`part-${part}`, text);
    show(byId("timeline-legend"), Object.entries(STEP_LEGEND).map(explained));
    show(byId("timeline-missing"), [this.#spans.missingText && banner("blue", this.#spans.missingText)]);
    this.#describe();
  }
}
