// The figures of a past range, which take the places of the live ones.

function rangeHeading(range, span, view, isReading) {
  const since = view?.answer.kept.figures_since_unix_seconds;
  const details = [
    zoneAt(span.to),
    range.last ? `the last ${formatLength(range.last)}` : formatLength(spanLength(span)),
    since > span.from && since < span.to && `the history begins at ${formatWhen(since)}`,
  ];
  const hint = isReading ? "Reading the history…" : HAS_CHARTS && view?.model && "Drag across a chart to zoom";
  return [
    el("h2", formatSpan(span), " ", el("span.muted", details.filter(Boolean).join(" · "))),
    hint && el("span.muted", hint),
  ];
}

class PastPage {
  #past;
  #rangeBar;
  #requestList;
  #model = null;
  #drawn = null; // a range is drawn again only when there is news of it, and not for each snapshot

  constructor(listener, rangeBar, requestList) {
    this.#past = new Past(listener);
    this.#rangeBar = rangeBar;
    this.#requestList = requestList;
  }

  close() {
    this.#past.forget();
    this.#model = this.#drawn = null;
    byId("figures").dataset.drawn = "live";
    byId("figures").ariaBusy = null;
    for (const id of ["range-comparison", "range-cards"]) show(byId(id), []);
  }

  redraw() {
    this.#drawn = null;
  }

  #draw(view) {
    const { model } = view;
    const chooser = view.at !== this.#drawn?.at && document.querySelector(".one-stop :focus-visible")?.closest(".card");
    this.#drawn = view;
    byId("figures").dataset.drawn = "past";
    show(byId("tiles"), model ? pastTiles(model) : []);
    show(byId("recent-parts"), [model && pastPartsCard(model)]);
    show(byId("range-comparison"), [comparisonCard(view)]);
    show(byId("range-cards"), [incidentsCard(view), modelsCard(view)]);
    drawCharts(pastSource(view), model);
    show(byId("model-cards"), model ? pastModelCards(model) : []);
    // The keyboard stays on the incident that it chose, wherever that is now.
    if (chooser) chooser.querySelector("a[aria-current]")?.focus();
  }

  #pickModel({ models }, snapshot, range) {
    this.#model = pickPastModel(models);
    renderPicker(models, (model) => !withKeyOf(snapshot.models, model)?.live_producers);
    // Where there is a choice, a link must open on the same model.
    if (models.length > 1 && !addressed("model")) history.replaceState(null, "", rangeAddress(range, shownKey));
  }

  // Until the answer comes, the cards keep their places, and the style sheet blanks their figures.
  render(snapshot, range, isConnected) {
    const now = snapshot.time_unix_seconds;
    this.#past.poll(range, now);
    const { answer, problem } = this.#past;
    if (answer) this.#pickModel(answer, snapshot, range);
    const view = answer && this.#past.view(range, now, this.#model);
    const span = this.#past.span(range, now);
    const isReading = !answer && !problem;
    renderTitle([this.#model && modelTitle(this.#model), formatSpan(span)].filter(Boolean).join(" · "));
    this.#rangeBar.render(snapshot, range, span);
    show(byId("range-heading"), rangeHeading(range, span, view, isReading));
    show(byId("range-alerts"), [
      problem && isConnected && problemBanner(problem),
      ...(view ? pastAlerts(view, snapshot.daemon.history.problem) : []),
    ]);
    byId("figures").ariaBusy = view ? null : "true";
    for (const id of ["rank-cards", "gpu-cards", "host-cards"]) show(byId(id), []);
    if (view && view !== this.#drawn) this.#draw(view);
    byId("request-list").hidden = false;
    const keptText = view && keptRequestsText(view);
    this.#requestList.render(snapshot, this.#model, { range, keptText, awaitsModel: isReading && !this.#model });
  }
}
