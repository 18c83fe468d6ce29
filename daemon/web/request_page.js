// The page of the request that the address names.

const MOST_MATCHES = 1000;

class RequestPage {
  subject = null; // the request in view, as /requests gives it
  #matches;
  #answer = null;
  #answeredId = null;
  #trace;
  #timeline = new Timeline();
  #meantReference = null;
  #drawn = [];
  #downloadProblem = null;

  constructor(listener) {
    this.#matches = new RequestFinder(listener);
    this.#trace = new Poller(listener);
    document.addEventListener("click", ({ target }) => {
      this.#meantReference = target.closest("a")?.dataset.reference ?? this.#meantReference;
    });
    saveTraceOnClick(byId("request-trace"), (text) => {
      this.#downloadProblem = text && { text };
      listener.onChange();
    });
  }

  close() {
    this.#matches.forget();
    this.#trace.forget();
    this.subject = this.#answer = this.#downloadProblem = null;
  }

  // Among several, the choice goes into the address, so that it stays as more come and can be shared.
  #pick(id, requests) {
    const withReference = (reference) => requests.find((row) => row.reference === reference);
    const named = withReference(addressed("match"));
    if (named || requests.length < 2) return named ?? requests[0] ?? null;
    const subject = withReference(this.#meantReference) ?? withReference(this.subject?.reference) ?? requests[0];
    history.replaceState(null, "", addressOf({ request: id, match: subject.reference }));
    return subject;
  }

  // An ended request is asked about again too: its culprit, its next leg or another with its id may come later.
  #find(id, hasHistory) {
    this.#matches.poll(id, new URLSearchParams({ id, limit: MOST_MATCHES }), hasHistory);
    const { answer, isSearching } = this.#matches;
    if (id !== this.#answeredId) this.#answer = null;
    this.#answeredId = id;
    const meant = addressed("match") ?? this.#meantReference;
    const isAwaited = isSearching && !answer?.requests.some((row) => !meant || row.reference === meant);
    const isForgotten = this.#answer?.matched && answer?.matched === 0;
    if (!isForgotten && !isAwaited) this.#answer = answer;
    return this.#answer;
  }

  render(id, { engines, daemon }) {
    const answer = this.#find(id, Boolean(daemon.history));
    const subject = (this.subject = answer && this.#pick(id, answer.requests));
    const tracePath = `trace?${new URLSearchParams({ id: answer?.matched > 1 ? subject.reference : id })}`;
    const restMs = subject?.outcome === "open" ? 0 : Infinity;
    const traced = subject && `${subject.reference} ${subject.outcome}`;
    const isStored = Boolean(subject && daemon.history) && !this.#matches.isInMemory(subject);
    if (subject && !isStored) this.#trace.poll(traced, `${tracePath}&brief=true`, restMs);
    else this.#trace.forget();
    byId("request-trace").hidden = isStored;

    const problem = this.#matches.problem ?? this.#trace.problem ?? this.#downloadProblem;
    show(byId("request-head"), [
      problem && problemBanner(problem),
      !answer && !problem && this.#matches.answer && el("p.vacant", "Searching the history…"),
      answer && (subject ? titleCard(subject, engines) : unknownCard(id, answer)),
    ]);
    byId("timeline").hidden = !subject;

    // Thousands of steps are not read again for each snapshot.
    const inputs = [subject, answer, this.#trace.answer, isStored];
    if (inputs.every((input, i) => input === this.#drawn[i])) return;
    this.#drawn = inputs;
    show(byId("request-others"), [answer?.requests.length > 1 && matchesCard(id, answer, subject)]);
    show(byId("request-cards"), subject ? [splitCard(subject), factsCard(subject)] : []);
    if (!subject) return;
    byId("request-trace").href = tracePath;
    this.#timeline.show(subject, this.#trace.answer, isStored);
  }
}
