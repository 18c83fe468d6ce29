// A request's stages and its engine's pauses, over that engine's steps. A step is as tall as it is long.

const THINNEST_BAR_PX = 4;
const TICK_SPACING_PX = 90;
const MARGIN_SHARE = 0.03;
const SHORTEST_VIEW_SECONDS = 1e-3;
const STEP_KINDS = { decode: "no prompt", prefill: "a prompt that may be its own", other_prefill: "another's prompt" };

const lengthOf = (span) => span.end - span.start;
const middleOf = (span) => (span.start + span.end) / 2;
const overlapping = (spans, view) => spans.filter((span) => span.end > view.start && span.start < view.end);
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
  const batch = ` · ${plural(tokens, "prompt token")} · ${plural(decoding, "request")} decoding`;
  return [el("b", formatSeconds(lengthOf(step))), open && " so far", `, ${when}`, isMeasured(tokens) && batch];
}

class Timeline {
  #plot = byId("timeline-plot");
  #reference = null;
  #spans = null; // from readTrace
  #zoomed = null; // the view, unless it is the whole request
  #chosenTime = null; // within the step that the reader chose; with none, the longest is described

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
    this.#plot.addEventListener("pointermove", (event) => this.#describe(this.#stepAt(event)));
    this.#plot.addEventListener("pointerleave", () => this.#describe());
    this.#plot.addEventListener("click", (event) => this.#choose(this.#stepAt(event)));
    new ResizeObserver(() => this.#spans && requestAnimationFrame(() => this.#draw())).observe(this.#plot);
  }

  // `trace` is null until it has come.
  show(subject, trace) {
    if (subject.reference !== this.#reference) this.#zoomed = this.#chosenTime = null;
    this.#reference = subject.reference;
    this.#spans = readTrace(subject, trace);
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

  #choose(step) {
    this.#chosenTime = step ? middleOf(step) : null;
    this.#describe();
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

  #describe(pointedAt) {
    const step = pointedAt ?? this.#chosenStep;
    const longest = this.#zoomed ? "Longest step in view: " : "Longest step: ";
    const title = pointedAt || this.#chosenTime !== null ? "Step: " : longest;
    show(byId("timeline-step"), [step && el("span", title, stepText(step))]);
    byId("timeline-cursor").hidden = !step || !overlapping([step], this.#view).length;
    if (step) this.#place(byId("timeline-cursor"), step);
  }

  #lane(name, spans, tintOf, titleOf) {
    const block = ({ longest: span, ...extent }) => {
      const title = `${titleOf(span)} ${formatSeconds(lengthOf(span))}`;
      return this.#place(withAttributes(el(`div.${tintOf(span)}`, el("bdi", title)), { title }), extent);
    };
    return [el("p.caption", name), el("div.lane", spans.map(block))];
  }

  #stepBars(steps) {
    const tallest = lengthOf(longestOf(steps));
    const bars = barsOf(steps, this.#thinnestSeconds).map(({ longest, ...extent }) => {
      const isOutside = longest.end <= 0 || longest.start >= this.#spans.duration;
      const block = this.#place(el(`div.part-${longest.kind}${isOutside ? ".outside" : ""}`), extent);
      block.style.height = `${clamp(ratio(lengthOf(longest), tallest)) * 100}%`;
      return block;
    });
    const isMerged = bars.length < steps.length;
    const height = isMerged ? "a bar is as tall as the longest of its steps" : "the longer, the taller";
    const caption = `${plural(steps.length, "step")} of the engine · ${height}, up to ${formatSeconds(tallest)}`;
    return [el("p.caption", caption), el(isMerged ? "div.steps" : "div.steps.apart", bars)];
  }

  #draw() {
    const view = this.#view;
    const [stages, pauses, steps] = ["stages", "pauses", "steps"].map((name) => overlapping(this.#spans[name], view));
    const tick = ({ time, text }) => this.#place(el("div", el("span", text)), { start: time, end: time });
    const ticks = ticksOf(view, Math.max(this.#plot.clientWidth / TICK_SPACING_PX, 2));
    const stageBars = stages.map((stage) => ({ start: stage.start, end: stage.end, longest: stage }));
    const pauseBars = barsOf(pauses, this.#thinnestSeconds);
    show(byId("timeline-lanes"), [
      el("div.ticks", ticks.map(tick)),
      ...this.#lane("This request", stageBars, ({ name }) => `part-${name}`, ({ name }) => STAGE_NAMES[name]),
      ...(pauses.length ? this.#lane("Pauses", pauseBars, () => "part-pause", ({ name }) => visible(name)) : []),
      ...(steps.length ? this.#stepBars(steps) : []),
    ]);
    const kinds = new Set(steps.filter(({ args }) => isMeasured(args.prefill_tokens)).map((step) => step.kind));
    const explained = ([kind, text]) => kinds.has(kind) && dot(`part-${kind}`, `Step with ${text}`);
    show(byId("timeline-legend"), Object.entries(STEP_KINDS).map(explained));
    show(byId("timeline-missing"), [this.#spans.missingText && banner("blue", this.#spans.missingText)]);
    this.#describe();
  }
}
