// The page's state, and the wiring between the stream, the controls and the cards.

const state = {
  snapshot: null,
  connection: "connecting", // or "live", "lost" or "locked"
  lostReason: "",
  traceProblem: null,
};

const STATUS_TEXT = { connecting: "Connecting", live: "Live", lost: "Reconnecting", locked: "Locked" };
const NO_CHARTS_TEXT =
  "Charts are missing: this daemon was built without Chart.js. Install libjs-chart.js or set CHART_JS, and rebuild.";

// With no choice made, the first live model is shown, and then stays for as long as no other is live.
// A proxy's unknown model does not stay: the snapshot has it last, so it gives way to any other.
let shownKey = null;

function pickModel(models) {
  const withKey = (key) => models.find((model) => modelKey(model) === key);
  const shown = withKey(shownKey);
  const candidates = shown && !isUnknownModel(shown) ? [shown, ...models] : models;
  const model = withKey(addressed("model")) ?? candidates.find((model) => model.live_producers) ?? candidates[0];
  shownKey = model ? modelKey(model) : null;
  return model;
}

function renderPicker(models) {
  const picker = byId("model");
  const option = (model) => new Option(modelTitle(model) + (model.live_producers ? "" : " (gone)"), modelKey(model));
  picker.hidden = !models.length || Boolean(addressed("request"));
  show(picker, models.map(option));
  if (picker.value !== shownKey) picker.value = shownKey;
}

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
}

function renderFigures(snapshot, model) {
  const { producers, losses } = snapshot;
  const hasHostNews = model || producers.length || lossRows(losses).length;
  show(byId("tiles"), model ? tiles(model) : []);
  // A chart that is drawn while hidden has no size.
  byId("time-cards").hidden = false;
  show(byId("recent-parts"), [model && partsCard(model)]);
  drawCharts(shownKey, model);
  byId("time-cards").hidden = !byId("time-cards").querySelector(".card:not([hidden])");
  byId("request-list").hidden = !model?.requests;
  if (model?.requests) requestList.render(snapshot, model, state.connection === "live");
  show(byId("rank-cards"), model ? rankCards(snapshot, model) : []);
  show(byId("model-cards"), model ? [...modelCards(model), ...loadCards(model)] : []);
  show(byId("gpu-cards"), [devicesCard(snapshot)]);
  show(byId("host-cards"), hasHostNews ? [producersCard(snapshot), lossesCard(snapshot)] : []);
}

function renderAbout({ daemon }) {
  const uptime = formatAge(daemon.uptime_seconds);
  show(byId("about"), [el("span", `infermeterd ${daemon.version} · channel ${daemon.channel} · up ${uptime}`)]);
}

function renderRequest({ engines }, id) {
  requestPage.render(id, engines);
  byId("back").href = views.addressBack(requestPage.subject);
}

function render() {
  views.notePlace();
  const { connection } = state;
  const snapshot = connection === "locked" ? null : state.snapshot;
  const model = pickModel(snapshot?.models ?? []);
  const requestId = addressed("request");
  const title = requestId ? visible(requestId) : model && modelTitle(model);
  document.title = title ? `${title} · infermeter` : "infermeter";
  byId("status").dataset.state = connection;
  show(byId("status"), [new Text(STATUS_TEXT[connection])]);
  byId("login").hidden = connection !== "locked";
  byId("empty").hidden = !snapshot || Boolean(model || requestId);
  byId("trace").hidden = byId("figures").hidden = !snapshot || Boolean(requestId);
  byId("request").hidden = !snapshot || !requestId;
  byId("figures").classList.toggle("stale", connection === "lost");
  renderPicker(snapshot?.models ?? []);
  const asOf = snapshot ? ` These figures are from ${formatClock(snapshot.time_unix_seconds)}.` : "";
  show(byId("alerts"), [
    connection === "lost" && banner("rose", `${state.lostReason} Trying again.${asOf}`),
    state.traceProblem && banner("rose", state.traceProblem),
    !HAS_CHARTS && banner("blue", NO_CHARTS_TEXT),
    ...(snapshot ? [...healthAlerts(snapshot), ...alerts(snapshot, requestId ? null : model)] : []),
  ]);
  if (!snapshot) return;
  renderAbout(snapshot);
  if (!model) renderEmpty(snapshot);
  if (requestId) renderRequest(snapshot, requestId);
  else renderFigures(snapshot, model);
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
const views = new Views({ onChange: render, onFigures: () => requestPage.close() });

const stream = new Stream({
  onEvent(type, data) {
    if (type === "history") addHistory(data);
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
  history.replaceState(null, "", addressOf({ model: target.value }));
  render();
});

saveTraceOnClick(byId("trace"), (traceProblem) => change({ traceProblem }));

const theme = remembered("localStorage", "infermeter-theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function applyTheme() {
  document.documentElement.dataset.theme = theme.get() ?? systemTheme();
  render();
}

// Switching back to the system's theme goes back to following the system.
byId("theme").addEventListener("click", () => {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  theme.set(other === systemTheme() ? null : other);
  applyTheme();
});
systemIsDark.addEventListener("change", applyTheme);

// A tab that nobody is looking at costs the daemon nothing. The history fills the gap on return.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) stream.stop();
  else if (state.connection !== "locked") stream.start();
});

applyTheme();
if (!document.hidden) stream.start();
