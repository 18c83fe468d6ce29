// Dragging across a chart to choose a span of time, with a mouse, a pen or a finger.

const SHORTEST_DRAG_PX = 6;

class ChartDrag {
  #area;
  #chart;
  #label = el("span");
  #band = withAttributes(el("div.dragged", this.#label), { hidden: true });
  #start = null; // {pointerId, clientX, time}, during a drag

  // `area` lies over the lines. `chart` has `span`, which is null if it cannot be zoomed, and onDragged(span).
  constructor(plot, area, chart) {
    this.#area = area;
    this.#chart = chart;
    area.append(this.#band);
    plot.addEventListener("pointerdown", (event) => {
      if (event.button || !event.isPrimary || !chart.span || event.target.closest("a")) return;
      this.#start = { pointerId: event.pointerId, clientX: event.clientX, time: this.#timeAt(event) };
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => this.#show(this.#spanTo(event)));
    plot.addEventListener("pointerup", (event) => {
      const span = this.#spanTo(event);
      this.#cancel();
      if (span) chart.onDragged(span);
    });
    plot.addEventListener("pointercancel", () => this.#cancel());
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.#cancel());
  }

  #timeAt({ clientX }) {
    const { left, width } = this.#area.getBoundingClientRect();
    return this.#chart.span.from + clamp((clientX - left) / width) * spanLength(this.#chart.span);
  }

  // Null unless the event is of a drag, and one that has gone further than a click does.
  #spanTo(event) {
    const start = this.#start;
    if (event.pointerId !== start?.pointerId || !this.#chart.span) return null;
    const time = this.#timeAt(event);
    if (Math.abs(event.clientX - start.clientX) < SHORTEST_DRAG_PX || time === start.time) return null;
    return { from: Math.min(start.time, time), to: Math.max(start.time, time) };
  }

  #show(span) {
    this.#band.hidden = !span;
    if (!span) return;
    const whole = this.#chart.span;
    this.#band.style.left = `${percentAlong(whole, span.from)}%`;
    this.#band.style.right = `${100 - percentAlong(whole, span.to)}%`;
    this.#label.textContent = formatLength(spanLength(span));
  }

  #cancel() {
    this.#start = null;
    this.#show(null);
  }
}
