// The requests that match a query, kept fresh without reading the history again and again: the daemon's memory is
// polled, and the history is asked once for what came before.

const ORDER_KEYS = {
  slowest: (row) => row.duration_seconds,
  slowest_first_token: (row) => row.time_to_first_token_seconds ?? row.duration_seconds,
  latest: (row) => row.begin_unix_seconds + (row.outcome === "open" ? 0 : row.duration_seconds),
};

// The earlier answer may have a request that was open then, of which memory has the last word.
function joinAnswers(recent, stored, query) {
  const references = new Set(recent.requests.map((row) => row.reference));
  const older = stored.requests.filter((row) => !references.has(row.reference) && row.outcome !== "open");
  const key = ORDER_KEYS[query.get("order") ?? "latest"];
  const rows = [...recent.requests, ...older].sort((a, b) => key(b) - key(a));
  const matched = Math.max(stored.matched, recent.matched, rows.length);
  return { ...stored, matched, requests: rows.slice(0, Number(query.get("limit"))) };
}

class RequestFinder {
  answer = null;
  isSearching = false; // the history has yet to answer
  #recent;
  #stored;
  #joined = [];

  constructor(listener) {
    this.#recent = new Poller(listener);
    this.#stored = new Poller(listener);
  }

  get problem() {
    return this.#recent.problem ?? this.#stored.problem;
  }

  isInMemory({ reference }) {
    return Boolean(this.#recent.answer?.requests.some((row) => row.reference === reference));
  }

  forget() {
    this.#recent.forget();
    this.#stored.forget();
    this.answer = null;
  }

  poll(subject, query, withHistory) {
    this.#recent.poll(subject, `requests?${query}&stored=false`);
    const recent = this.#recent.answer;
    // What memory has lost, as at a restart, the history has gained.
    const restMs = this.#stored.answer?.complete === false ? RETRY_INCOMPLETE_MS : Infinity;
    if (withHistory && recent) this.#stored.poll(`${subject} ${recent.matched > 0}`, `requests?${query}`, restMs);
    else this.#stored.forget();
    const stored = this.#stored.answer;
    this.isSearching = withHistory && !stored && !this.problem;
    if (recent !== this.#joined[0] || stored !== this.#joined[1] || !this.answer)
      this.answer = stored ? joinAnswers(recent, stored, query) : recent;
    this.#joined = [recent, stored];
  }
}
