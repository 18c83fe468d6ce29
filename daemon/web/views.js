// Going from the figures to a request's page and back, as the address changes, without losing the reader's place.

class Views {
  #listener;
  #figuresAddress = "#";
  #departure = null; // where the reader was among the figures, while a request's page is in their place

  // `listener` has onFigures(), called on a return to them, and onChange(), which draws what the address names.
  constructor(listener) {
    this.#listener = listener;
    addEventListener("hashchange", () => {
      if (addressed("request")) this.#toRequest();
      else this.#toFigures();
    });
  }

  // Whoever came by a shared address goes to the request's model.
  addressBack(subject) {
    return this.#departure?.address ?? addressOf(subject ? { model: modelKey(subject) } : {});
  }

  // Call it before each drawing: a snapshot can come between a change of address and its event.
  notePlace() {
    if (!addressed("request")) {
      this.#figuresAddress = location.hash || "#";
    } else if (!byId("figures").hidden) {
      const focused = document.querySelector("#figures :focus-visible");
      this.#departure = { address: this.#figuresAddress, top: scrollY, focused };
    }
  }

  #toRequest() {
    this.#listener.onChange();
    // Going from one match to the next leaves the keyboard's place in their table.
    if (!byId("request-others").contains(document.activeElement)) byId("request").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  #toFigures() {
    this.#listener.onFigures();
    // A request's page also leads to the time around it, where the reader has no place yet.
    if (this.#departure && this.#departure.address !== (location.hash || "#")) this.#departure = { top: 0 };
    // The focus comes back before the table is drawn, which then holds its rows still.
    byId("figures").hidden = false;
    this.#departure?.focused?.focus();
    this.#listener.onChange();
    if (this.#departure) scrollTo(0, this.#departure.top);
    this.#departure = null;
  }
}
