// The page's state, and the wiring between the stream, the controls and the cards.

const state = {
  snapshot: null,
  connection: "connecting", // or "live", "lost" or "locked"
  lostReason: "",
  traceProblem: null,
};

const STATUS_TEXT = { connecting: "Connecting", live: "Live", past: "History", lost: "Reconnecting", locked: "Locked" };
const NO_CHARTS_TEXT =
  "Charts are missing: this daemon was built without Chart.js. Install libjs-chart.js or set CHART_JS, and rebuild.";
const UNCLEAR_RANGE_TEXT =
  "This is the live view: the address's range is unclear. It takes from and to in Unix seconds, or last in seconds.";

function emptyReason(producers) {
  if (producers.some(({ proxied }) => proxied))
    return "The proxy has seen no inference request yet. Have clients use its --from address.";
  return producers.length
    ? "Producers are attached, but none has recorded anything about inference. Their own series are at /metrics."
    : "The daemon is running, and nothing has recorded to it yet. This page fills in as soon as something does.";
}

function renderEmpty({ daemon, producers }) {
  for (const span of document.querySelectorAll(".channel")) span.textContent = daemon.channel;
  const flag = daemon.channel === "default" ? "" : `--channel ${daemon.channel} `;
  for (const span of document.querySelectorAll(".channel-flag")) span.textContent = flag;
  byId("empty-reason").textContent = emptyReason(producers);
  byId("empty-history").hidden = !daemon.history;
}

function renderLive(snapshot, model) {
  const { daemon, producers, losses } = snapshot;
  const hasHostNews = model || producers.length || lossRows(losses).length;
  pastPage.close();
  rangeBar.render(snapshot, null, null);
  if (!model) renderEmpty(snapshot);
  show(byId("tiles"), model ? tiles(model) : []);
  show(byId("recent-parts"), [model && partsCard(model)]);
  drawCharts(liveSource(shownKey, Boolean(daemon.history)), model);
  byId("request-list").hidden = !model?.requests && !daemon.history;
  if (!byId("request-list").hidden) requestList.render(snapshot, model, { isConnected: state.connection === "live" });
  show(byId("rank-cards"), model ? rankCards(snapshot, model) : []);
  show(byId("model-cards"), model ? [...modelCards(model), ...loadCards(model)] : []);
  show(byId("gpu-cards"), [devicesCard(snapshot), gpuHealthCard(snapshot)]);
  show(byId("host-cards"), hasHostNews ? [producersCard(snapshot), lossesCard(snapshot)] : []);
}

function renderAbout({ daemon }) {
  const uptime = formatAge(daemon.uptime_seconds);
  show(byId("about"), [el("span", `infermeterd ${daemon.version} · channel ${daemon.channel} · up ${uptime}`)]);
}

function renderRequest(snapshot, id) {
  requestPage.render(id, snapshot);
  const { subject } = requestPage;
  byId("back").href = views.addressBack(subject);
  byId("surroundings").hidden = !subject || !snapshot.daemon.history;
  if (subject) byId("surroundings").href = surroundingsAddress(subject, snapshot.time_unix_seconds);
}

// One of "login", "request", "live", "past" and "history-off", or null before the first snapshot.
function pageOf(snapshot) {
  if (state.connection === "locked") return "login";
  if (!snapshot) return null;
  if (addressed("request")) return "request";
  if (!addressedRange()) return "live";
  return snapshot.daemon.history ? "past" : "history-off";
}

function renderAlerts(page, snapshot, model) {
  // What is amiss now would read as part of a past range.
  const isOfNow = page === "live" || page === "request";
  const asOf = isOfNow ? ` These figures are from ${formatClock(snapshot.time_unix_seconds)}.` : "";
  show(byId("alerts"), [
    state.connection === "lost" && banner("rose", `${state.lostReason} Trying again.${asOf}`),
    state.traceProblem && banner("rose", state.traceProblem),
    !HAS_CHARTS && banner("blue", NO_CHARTS_TEXT),
    page === "live" && hasUnclearRange() && banner("amber", UNCLEAR_RANGE_TEXT),
    ...(isOfNow ? [...healthAlerts(snapshot), ...alerts(snapshot, model)] : []),
  ]);
}

function render() {
  views.notePlace();
  const { connection, snapshot } = state;
  const page = pageOf(snapshot);
  const model = page === "live" ? pickModel(snapshot.models) : null;
  const status = page === "past" && connection === "live" ? "past" : connection;
  byId("status").dataset.state = status;
  show(byId("status"), [new Text(STATUS_TEXT[status])]);
  for (const id of ["login", "request", "history-off"]) byId(id).hidden = page !== id;
  byId("empty").hidden = page !== "live" || Boolean(model);
  byId("trace").hidden = page !== "live";
  byId("range").hidden = !["live", "past", "history-off"].includes(page);
  byId("range-head").hidden = page !== "past";
  byId("figures").hidden = page !== "live" && page !== "past";
  byId("figures").classList.toggle("stale", connection === "lost");
  renderAlerts(page, snapshot, model);
  if (page !== "past") {
    renderPicker(page === "live" ? snapshot.models : [], (model) => !model.live_producers);
    renderTitle(addressed("request") ? visible(addressed("request")) : model && modelTitle(model));
  }
  if (!page || page === "login") return;
  renderAbout(snapshot);
  const range = addressedRange();
  if (page === "request") renderRequest(snapshot, addressed("request"));
  if (page === "live") renderLive(snapshot, model);
  if (page === "past") pastPage.render(snapshot, range, connection === "live");
  if (page === "history-off") rangeBar.render(snapshot, range, spanOf(range, snapshot.time_unix_seconds));
}

function change(changes) {
  Object.assign(state, changes);
  render();
}

function lock() {
  stream.stop();
  byId("refusal").textContent = token.get() ? "The daemon refused that token." : "";
  token.set(null);
  change({ connection: "locked" });
  byId("token").focus();
}

const requestList = new RequestList({ onChange: render, onLocked: lock });
const requestPage = new RequestPage({ onChange: render, onLocked: lock });
const rangeBar = new RangeBar();
const pastPage = new PastPage({ onChange: render, onLocked: lock }, rangeBar, requestList);
const views = new Views({ onChange: render, onFigures: () => requestPage.close() });

const stream = new Stream({
  onEvent(type, data) {
    if (type === "history") addSamples(data);
    if (type === "message") change({ snapshot: data, connection: "live" });
  },
  onLost: (lostReason) => change({ connection: "lost", lostReason }),
  onLocked: lock,
});

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").value = "";
  stream.start();
});

byId("model").addEventListener("change", ({ target }) => {
  history.replaceState(null, "", rangeAddress(addressedRange(), target.value));
  render();
});

saveTraceOnClick(byId("trace"), (traceProblem) => change({ traceProblem }));

const theme = remembered("localStorage", "infermeter-theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function applyTheme() {
  document.documentElement.dataset.theme = theme.get() ?? systemTheme();
  pastPage.redraw(); // a chart has its colours built in
  render();
}

// Switching back to the system's theme goes back to following the system.
byId("theme").addEventListener("click", () => {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  theme.set(other === systemTheme() ? null : other);
  applyTheme();
});
systemIsDark.addEventListener("change", applyTheme);

// A tab that nobody is looking at costs the daemon nothing. The samples fill the gap on return.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) stream.stop();
  else if (state.connection !== "locked") stream.start();
});

applyTheme();
if (!document.hidden) stream.start();
