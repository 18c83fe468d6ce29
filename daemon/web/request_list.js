// The searchable table of slow, failed and open requests.

const LIST_ROWS = 50;
const TYPING_MS = 200;

// Each view's parameters of /requests, and what it calls one of its rows.
const LIST_VIEWS = {
  slowest: { order: "slowest", outcomes: [], noun: "ended request" },
  first_token: { order: "slowest_first_token", outcomes: [], noun: "ended request" },
  failed: { order: "latest", outcomes: FAILED_OUTCOMES, noun: "failed request" },
  open: { order: "slowest", outcomes: ["open"], noun: "open request" },
  latest: { order: "latest", outcomes: [], noun: "ended request" },
};

const INCOMPLETE_TEXT = "the daemon could not search all of the history, so requests may be missing.";

function causeCell(row) {
  const cause = partNamed(row.cause, row);
  if (!cause) return el("span.muted", DASH);
  const detail = culpritOf(row) ?? (row.cause === "queue" && SHORTAGES[row.queue.short_of]?.name);
  return el("span.name", partLabel(cause), detail && el("span.muted.detail", el("span.minor", " · "), detail));
}

// `link(row)` makes the first cell. A narrow screen leaves out the minor columns.
function requestsTable(rows, link, withModels) {
  const longest = Math.max(...rows.map((row) => row.duration_seconds));
  const scaledBar = (row) => {
    const scaled = partsBar(row);
    scaled.style.width = `${clamp(ratio(row.duration_seconds, longest)) * 100}%`;
    return scaled;
  };
  const columns = [
    ["Request", (row) => el("span.name", link(row)), "left"],
    withModels && ["Model", (row) => nameOf(visible(modelTitle(row))), "left.minor"],
    ["Began", (row) => formatWhen(row.begin_unix_seconds), "minor"],
    ["Outcome", outcomeLabel, "left.minor"],
    ["Prompt", (row) => formatNumber(row.prompt_tokens), "minor"],
    ["Output", (row) => formatCount(row.output_tokens, row.tokens_estimated), "minor"],
    ["First token", (row) => formatSeconds(row.time_to_first_token_seconds), "minor"],
    ["Duration", (row) => formatSeconds(row.duration_seconds)],
    ["Parts", scaledBar, "left.grow.minor"],
    ["Cause", causeCell, "left"],
  ];
  return table(columns.filter(Boolean), rows);
}

class RequestList {
  #form = byId("request-filters");
  #rows = byId("request-rows");
  #finder; // for the live view
  #poller; // for a range
  #search = "";
  #typingTimer;
  #isPointedAt = false;
  #shownSubject = null;
  #shownRange = null;

  constructor(listener) {
    this.#finder = new RequestFinder(listener);
    this.#poller = new Poller(listener);
    const { search, cause } = this.#form.elements;
    const applySearch = () => {
      this.#search = search.value.trim();
      listener.onChange();
    };
    cause.append(...PARTS.filter((part) => part.isCause).map((part) => new Option(part.name, part.key)));
    search.addEventListener("input", () => {
      clearTimeout(this.#typingTimer);
      this.#typingTimer = setTimeout(applySearch, TYPING_MS);
    });
    this.#form.addEventListener("change", applySearch);
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      applySearch();
    });
    this.#rows.addEventListener("pointerenter", () => (this.#isPointedAt = true));
    this.#rows.addEventListener("pointerleave", () => (this.#isPointedAt = false));
  }

  get #view() {
    return LIST_VIEWS[this.#form.elements.view.value];
  }

  // Whoever has an id may not know its model, so a search covers them all.
  #query(model) {
    const { order, outcomes } = this.#view;
    const query = new URLSearchParams({ order, limit: LIST_ROWS });
    const cause = this.#form.elements.cause.value;
    for (const outcome of outcomes) query.append("outcome", outcome);
    if (cause) query.set("cause", cause);
    if (this.#search) query.set("search", this.#search);
    else if (model?.model_name) query.set("model", model.model_name);
    else if (model) query.set("unnamed", true);
    return query;
  }

  // Rows must not change under a pointer that is about to click, the keyboard's place, or selected text.
  get #isInUse() {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(this.#rows, true);
    return this.#isPointedAt || isSelected || Boolean(this.#rows.querySelector("a:focus-visible"));
  }

  #noRows({ remembered }, range) {
    const lookUp = linkTo({ request: this.#search }, "Look it up as a whole id");
    return el("p.vacant", `No ${this.#view.noun} matches${range ? " in this range." : `. ${remembered.text}`}`,
      this.#search ? [" ", lookUp, range ? ", at any time." : ", whether open or ended."] : []);
  }

  // A range says when, and the history has no open requests.
  #fitFilters(model, range) {
    const { view, span } = this.#form.elements;
    show(this.#form.querySelector("[value=pause]"), [new Text(partNamed("pause", model).name)]);
    show(byId("request-title"), [new Text(range ? "Requests of this range" : "Slow, failed and open requests")]);
    const open = this.#form.querySelector("[value=open]");
    span.hidden = open.disabled = open.parentNode.hidden = Boolean(range);
    if (range && open.checked) view.value = "slowest";
  }

  // Only a search reads the history.
  #findLive(snapshot, model, isConnected) {
    const query = this.#query(model);
    const spanSeconds = Number(this.#form.elements.span.value);
    const subject = `${query} ${spanSeconds} ${model && modelKey(model)}`;
    if (spanSeconds) query.set("from", Math.floor(snapshot.time_unix_seconds - spanSeconds));
    const withHistory = Boolean(snapshot.daemon.history && this.#search) && this.#view !== LIST_VIEWS.open;
    this.#poller.forget();
    if (isConnected) this.#finder.poll(subject, query, withHistory);
    const { answer, problem, isSearching } = this.#finder;
    return { subject, answer, problem, isSearching };
  }

  #findInRange({ time_unix_seconds: now }, model, range) {
    const query = this.#query(model);
    const subject = `${query} ${rangeKey(range)}`;
    const path = `requests?${query}&${new URLSearchParams(rangeQuery(range, now))}`;
    const retryMs = this.#poller.answer?.complete === false ? RETRY_INCOMPLETE_MS : Infinity;
    this.#finder.forget();
    this.#poller.poll(subject, path, Math.min(restMsOf(range, now), retryMs));
    const { answer, problem } = this.#poller;
    return { subject, answer, problem, isSearching: !answer && !problem };
  }

  #vacate(text) {
    this.#shownSubject = null;
    show(byId("request-count"), []);
    show(byId("request-problem"), []);
    show(this.#rows, [el("p.vacant", text)]);
  }

  // `keptText` says what the history has let go of the range's requests.
  render(snapshot, model, { range, isConnected, keptText, awaitsModel }) {
    this.#fitFilters(model, range);
    // One range's rows must not stand under another's heading.
    if (rangeKey(range) !== this.#shownRange) this.#vacate("Searching…");
    this.#shownRange = rangeKey(range);
    if (awaitsModel) return;
    if (!range && !model?.requests && !this.#search) {
      this.#vacate("No request has been seen yet. A search by id finds those in the history.");
      return;
    }
    const found = range ? this.#findInRange(snapshot, model, range) : this.#findLive(snapshot, model, isConnected);
    show(byId("request-problem"), [
      found.problem && problemBanner(found.problem),
      found.answer?.complete === false && banner("amber", el("b", "Incomplete: "), INCOMPLETE_TEXT),
      keptText && banner("blue", keptText),
    ]);
    this.#showRows(found, model, range);
  }

  #showRows({ subject, answer, problem, isSearching }, model, range) {
    const count = (text) => show(byId("request-count"), [text && new Text(text)]);
    if (isSearching) count("searching the history…");
    // The last rows stay until the next come, or the card would jump at each letter typed.
    if (isSearching ? !answer?.matched : !answer && !problem) return;
    const rows = answer?.requests ?? [];
    const isNew = `${subject} ${isSearching}` !== this.#shownSubject;
    if (!isNew && this.#rows.querySelector("table") && this.#isInUse) {
      if (!range) count("held still while you are in the table");
      return;
    }
    this.#shownSubject = `${subject} ${isSearching}`;
    const withModels = rows.some((row) => !model || modelKey(row) !== modelKey(model));
    const shown = rows.length < answer?.matched ? `${rows.length} of ` : "";
    if (!isSearching) count(answer && shown + plural(answer.matched, this.#view.noun));
    const content = rows.length ? requestsTable(rows, requestLink, withModels) : answer && this.#noRows(answer, range);
    show(this.#rows, [content]);
    if (isNew) this.#rows.firstChild?.scrollTo(0, 0);
  }
}
