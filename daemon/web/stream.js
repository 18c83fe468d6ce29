// Talking to the daemon. EventSource cannot send a token, so this reads /events with fetch.
// Paths are relative, so that the page also works under a proxy's prefix.

// Producers' own series are left out: there may be 100,000, and no card shows them.
const SECTIONS = ["daemon", "models", "engines", "gpu", "producers", "losses"];
const EVENTS_PATH = `events?history=1${SECTIONS.map((section) => `&section=${section}`).join("")}`;
const RETRY_MS = 1000;
const SILENCE_MS = 20000; // the daemon sends at least a heartbeat every 5 s

// A browser may refuse storage altogether; the value then lasts as long as the page.
function remembered(storage, key) {
  const attempt = (action) => {
    try {
      return action(window[storage]);
    } catch {
      return null;
    }
  };
  let value = attempt((store) => store.getItem(key));
  return {
    get: () => value,
    set(next) {
      value = next;
      attempt((store) => (next === null ? store.removeItem(key) : store.setItem(key, next)));
    },
  };
}

const token = remembered("sessionStorage", "infermeter-token");

function request(path, signal) {
  // A header holds bytes, and the token file is compared as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get() ?? ""));
  return fetch(path, { signal, cache: "no-store", headers: bytes ? { Authorization: `Bearer ${bytes}` } : {} });
}

const refusalText = async (response) => `${response.status} ${(await response.text()).trim().slice(0, 200)}`;

async function readEvents(response, onBytes, onEvent) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let type = "message";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    onBytes();
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) type = line.slice("event: ".length);
      else if (line.startsWith("data: ")) onEvent(type, JSON.parse(line.slice("data: ".length)));
      else if (!line) type = "message";
    }
  }
}

// Keeps a stream open, and opens another whenever it breaks. `listener` has onEvent(type, data),
// onLost(reason) and onLocked(), after which it waits for the next start().
class Stream {
  #listener;
  #controller;
  #timer;

  constructor(listener) {
    this.#listener = listener;
  }

  stop() {
    clearTimeout(this.#timer);
    this.#controller?.abort();
  }

  async start() {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    const expectMore = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#retry("The daemon has gone silent."), SILENCE_MS);
    };
    // A fault in drawing is reported as what it is, and not as a lost connection.
    const deliver = (type, data) => queueMicrotask(() => this.#listener.onEvent(type, data));
    let reason = "The daemon is not answering.";
    try {
      expectMore();
      const response = await request(EVENTS_PATH, signal);
      if (response.status === 401) {
        this.stop();
        this.#listener.onLocked();
      } else if (response.ok) {
        await readEvents(response, expectMore, deliver);
      } else {
        reason = `The daemon answered: ${await refusalText(response)}.`;
      }
    } catch {
      // A refused or broken connection; the browser tells no more than that.
    }
    if (!signal.aborted) this.#retry(reason);
  }

  #retry(reason) {
    this.stop();
    this.#listener.onLost(reason);
    this.#timer = setTimeout(() => this.start(), RETRY_MS);
  }
}

// Saves what a link points to. Following the link itself would send no token.
async function download(link) {
  const response = await request(link.href);
  if (!response.ok) throw new Error(await refusalText(response));
  const href = URL.createObjectURL(await response.blob());
  withAttributes(el("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A click on `link` saves its trace. `onDone` gets what went wrong, or null.
function saveTraceOnClick(link, onDone) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    onDone(await download(link).then(() => null, (error) => `The trace could not be fetched: ${error.message}`));
  });
}
