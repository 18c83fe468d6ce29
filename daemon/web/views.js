// Going from the figures to a request's page and back, as the address changes, without losing the reader's place.

class Views {
  #listener;
  #departure = null; // where the reader was among the figures, while a request's page is in their place

  // `listener` has onFigures(), called on a return to them, and onChange(), which draws what the address names.
  constructor(listener) {
    this.#listener = listener;
    addEventListener("hashchange", ({ oldURL }) => {
      if (addressed("request")) this.#toRequest(oldURL);
      else this.#toFigures();
    });
  }

  // Whoever came by a shared address goes to the request's model.
  addressBack(subject) {
    return this.#departure?.address ?? addressOf(subject ? { model: modelKey(subject) } : {});
  }

  #toRequest(oldURL) {
    if (!byId("figures").hidden) {
      const focused = document.querySelector("#figures :focus-visible");
      this.#departure = { address: new URL(oldURL).hash || "#", top: scrollY, focused };
    }
    this.#listener.onChange();
    // Going from one match to the next leaves the keyboard's place in their table.
    if (!byId("request-others").contains(document.activeElement)) byId("request").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  #toFigures() {
    this.#listener.onFigures();
    // The focus comes back before the table is drawn, which then holds its rows still.
    byId("figures").hidden = false;
    this.#departure?.focused?.focus();
    this.#listener.onChange();
    if (this.#departure) scrollTo(0, this.#departure.top);
    this.#departure = null;
  }
}
