// Keeps one JSON answer of the daemon fresh. It has no timer: it is prompted as each snapshot is drawn, so it
// rests whenever the stream does.

const POLL_MS = 1900; // every second snapshot
const REFUSED_MS = 15000; // a refusal lasts until the daemon is set up differently
const POLL_DUTY = 0.2; // the most of the time for which an answer may be under way

const FORBIDDEN_TEXT =
  "The daemon keeps request ids from pages that reach it under a name it does not know. " +
  "Open this page at localhost or an IP address, or start infermeterd with --allow-host.";

class Poller {
  // Both are null until the first answer about the present subject.
  answer = null;
  problem = null; // {status, text}, with no status if nothing came
  #listener;
  #subject = null;
  #controller = null; // while an answer is under way
  #askedMs = 0;
  #dueMs = 0;

  // `listener` has onChange() and onLocked().
  constructor(listener) {
    this.#listener = listener;
  }

  // A new subject is asked about at once. The same one is asked about again in time, and an answer lasts `restMs`.
  poll(subject, path, restMs = 0) {
    if (subject !== this.#subject) {
      this.forget();
      this.#subject = subject;
    }
    if (this.answer && !this.problem && performance.now() < this.#askedMs + restMs) return;
    if (!this.#controller && !document.hidden && performance.now() >= this.#dueMs) this.#ask(path);
  }

  forget() {
    this.#controller?.abort();
    this.#controller = this.#subject = this.answer = this.problem = null;
    this.#dueMs = 0;
  }

  async #ask(path) {
    const controller = (this.#controller = new AbortController());
    const startMs = (this.#askedMs = performance.now());
    let [answer, problem] = [this.answer, null];
    try {
      const response = await request(path, AbortSignal.any([controller.signal, AbortSignal.timeout(SILENCE_MS)]));
      if (response.ok) answer = await response.json();
      else problem = { status: response.status, text: `The daemon answered: ${await refusalText(response)}` };
    } catch {
      problem = { text: "The daemon is not answering." };
    }
    if (controller.signal.aborted) return;
    this.#controller = null;
    const restMs = problem?.status < 500 ? REFUSED_MS : POLL_MS;
    this.#dueMs = startMs + Math.max(restMs, (performance.now() - startMs) / POLL_DUTY);
    if (problem?.status === 401) {
      this.forget();
      this.#listener.onLocked();
      return;
    }
    Object.assign(this, { answer, problem });
    this.#listener.onChange();
  }
}

const problemBanner = ({ status, text }) =>
  banner("rose", status === 403 && `${FORBIDDEN_TEXT} `, el(status === 403 ? "span.muted" : "span", text));
