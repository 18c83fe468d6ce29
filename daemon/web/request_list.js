// The searchable table of slow, failed and open requests.

const LIST_ROWS = 50;
const TYPING_MS = 200;

// Each view's parameters of /requests, and what it calls one of its rows.
const LIST_VIEWS = {
  slowest: { order: "slowest", outcomes: [], noun: "ended request" },
  first_token: { order: "slowest_first_token", outcomes: [], noun: "ended request" },
  failed: { order: "latest", outcomes: ["timeout", "error", "abandoned"], noun: "failed request" },
  open: { order: "slowest", outcomes: ["open"], noun: "open request" },
  latest: { order: "latest", outcomes: [], noun: "ended request" },
};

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
    ["Began", (row) => formatClock(row.begin_unix_seconds), "minor"],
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
  #poller;
  #search = "";
  #typingTimer;
  #isPointedAt = false;
  #shownSubject = null;

  constructor(listener) {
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
    else if (model.model_name) query.set("model", model.model_name);
    else query.set("unnamed", true);
    return query;
  }

  // Rows must not change under a pointer that is about to click, the keyboard's place, or selected text.
  get #isInUse() {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(this.#rows, true);
    return this.#isPointedAt || isSelected || Boolean(this.#rows.querySelector("a:focus-visible"));
  }

  #noRows({ remembered }) {
    const lookUp = linkTo({ request: this.#search }, "Look it up as a whole id");
    return el("p.vacant", `No ${this.#view.noun} matches. ${remembered.text}`,
      this.#search ? [" ", lookUp, ", whether open or ended."] : []);
  }

  render(snapshot, model, isLive) {
    show(this.#form.querySelector("[value=pause]"), [new Text(partNamed("pause", model).name)]);
    const query = this.#query(model);
    const spanSeconds = Number(this.#form.elements.span.value);
    const subject = `${query} ${spanSeconds} ${modelKey(model)}`;
    if (spanSeconds) query.set("from", Math.floor(snapshot.time_unix_seconds - spanSeconds));
    if (isLive) this.#poller.poll(subject, `requests?${query}`);
    const { answer, problem } = this.#poller;
    show(byId("request-problem"), [problem && problemBanner(problem)]);
    // The last rows stay until the next come, or the card would jump at each letter typed.
    if (!answer && !problem) return;
    const rows = answer?.requests ?? [];
    const isNew = subject !== this.#shownSubject;
    if (!isNew && this.#rows.querySelector("table") && this.#isInUse) {
      show(byId("request-count"), [new Text("held still while you are in the table")]);
      return;
    }
    this.#shownSubject = subject;
    const withModels = rows.some((row) => modelKey(row) !== modelKey(model));
    const shown = rows.length < answer?.matched ? `${rows.length} of ` : "";
    show(byId("request-count"), [answer && new Text(shown + plural(answer.matched, this.#view.noun))]);
    show(this.#rows, [rows.length ? requestsTable(rows, requestLink, withModels) : answer && this.#noRows(answer)]);
    if (isNew) this.#rows.firstChild?.scrollTo(0, 0);
  }
}
