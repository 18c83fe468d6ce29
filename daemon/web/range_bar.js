// The control of the time range: presets, steps and zooms, and a typed from and to.

const PRESETS = [15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];

const RANGE_MOVES = {
  "[": (range, now) => steppedRange(range, -0.5, now),
  "]": (range, now) => steppedRange(range, 0.5, now),
  "-": (range, now) => zoomedRange(range, 2, now),
  "+": (range, now) => zoomedRange(range, 0.5, now),
};

class RangeBar {
  #bar = byId("range");
  #form = byId("range-form");
  #now = 0;
  #hasHistory = false;
  #filled = null; // the span that the fields were last given
  #isEdited = false;
  #shownKey = null;

  constructor() {
    for (const button of this.#buttons) button.addEventListener("click", () => this.#move(button.dataset.key));
    document.addEventListener("keydown", (event) => {
      const isTaken = event.metaKey || (event.ctrlKey && !event.altKey) || event.target.closest("input, select");
      if (!isTaken && !this.#bar.hidden) this.#move(event.key === "=" ? "+" : event.key);
    });
    this.#form.addEventListener("input", () => (this.#isEdited = true));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
  }

  get #buttons() {
    return this.#bar.querySelectorAll("[data-key]");
  }

  // Null if the key would change nothing. The live view moves as the span of its charts would.
  #moved(key) {
    const range = addressedRange() ?? { last: SAMPLES_SECONDS };
    if (!this.#hasHistory || !Object.hasOwn(RANGE_MOVES, key)) return null;
    if (key === "]" && spanOf(range, this.#now).to >= this.#now) return null;
    const moved = RANGE_MOVES[key](range, this.#now);
    return rangeKey(moved) === rangeKey(range) ? null : moved;
  }

  #move(key) {
    const range = this.#moved(key);
    if (range) goToRange(range);
  }

  // A field that is as it was filled keeps its time: when the clocks go back, its text names two.
  #moment(name) {
    const text = this.#form.elements[name].value.trim();
    if (this.#filled && text === formatTyped(this.#filled[name])) return this.#filled[name];
    return parseMoment(text || (name === "to" ? "now" : ""), this.#now);
  }

  #submit() {
    const { from: fromField, to: toField } = this.#form.elements;
    const datedTo = this.#moment("to");
    const from = this.#moment("from") ?? parseNearestClock(fromField.value.trim(), datedTo ?? this.#now, -1);
    if (from === null) return this.#refuse(fromField, `Type a time such as ${TYPED_FORMS}.`);
    if (from >= this.#now) return this.#refuse(fromField, "That time has not come yet.");
    const start = Math.max(Math.floor(from), 0);
    const to = datedTo ?? parseNearestClock(toField.value.trim(), start, 1);
    if (to === null) return this.#refuse(toField, `Type a time such as ${TYPED_FORMS}.`);
    if (to <= from) return this.#refuse(toField, "The end must come after the start.");
    const end = Math.ceil(Math.min(to, this.#now));
    if (end - start > LONGEST_RANGE_SECONDS) return this.#refuse(fromField, "A range can be ten years long at most.");
    this.#refuse(null);
    this.#isEdited = false;
    goToRange({ from: start, to: end });
  }

  #refuse(field, text = "") {
    for (const input of this.#form.querySelectorAll("input")) input.ariaInvalid = input === field ? "true" : null;
    byId("range-refusal").textContent = text;
    field?.focus();
  }

  #fill(span) {
    this.#filled = span;
    this.#form.elements.from.value = span ? formatTyped(span.from) : "";
    this.#form.elements.to.value = span ? formatTyped(span.to) : "";
  }

  // `span` is what the range comes to at present.
  render(snapshot, range, span) {
    this.#now = snapshot.time_unix_seconds;
    this.#hasHistory = Boolean(snapshot.daemon.history);
    const isLive = (model) => model.live_producers && modelKey(model) === addressed("model");
    const preset = (text, target, model) => {
      const current = rangeKey(target) === rangeKey(range) ? "true" : null;
      return withAttributes(el("a", text), { href: rangeAddress(target, model), ariaCurrent: current });
    };
    show(byId("range-presets"), [
      preset("Live", null, !range || snapshot.models.some(isLive) ? addressed("model") : null),
      ...PRESETS.map((last) => preset(formatLength(last), { last })),
    ]);
    // A disabled button would lose the keyboard's place.
    for (const button of this.#buttons) button.ariaDisabled = this.#moved(button.dataset.key) ? null : "true";
    const zone = byId("range-zone");
    show(zone, [new Text(zoneAt(span?.to ?? this.#now))]);
    zone.title = ZONE_FORMAT.resolvedOptions().timeZone;

    const isNew = rangeKey(range) !== this.#shownKey;
    this.#shownKey = rangeKey(range);
    if (isNew) {
      this.#isEdited = false;
      this.#refuse(null);
    }
    if (isNew || !(this.#isEdited || this.#form.contains(document.activeElement))) this.#fill(span);
  }
}
