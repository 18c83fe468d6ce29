// What /history says of the range in view, and of the spans on either side of a chosen incident.

const CHART_POINTS = 240;
const RETRY_INCOMPLETE_MS = 30000;

const historyPath = (fields) => `history?${new URLSearchParams(fields)}`;
const withKeyOf = (models, model) => models.find((other) => modelKey(other) === modelKey(model));
const namesakesOf = (models, model) => models.filter((other) => other.model_name === model.model_name);

const hasFigures = (columns, i) =>
  Object.values(columns).some((values) => Array.isArray(values) && isMeasured(values[i]));

// A model's own from and to are those of the slices that were summed, which can be a day long. Its charts are finer.
function withChartedTimes(model, charts) {
  const columns = withKeyOf(charts.models, model);
  const times = charts.time_unix_seconds.filter((_, i) => columns && hasFigures(columns, i));
  if (!times.length) return model;
  return {
    ...model,
    from_unix_seconds: Math.max(model.from_unix_seconds, times[0]),
    to_unix_seconds: Math.min(model.to_unix_seconds, times.at(-1) + charts.step_seconds),
  };
}

// For each step, the columns to draw. Before the model began and after it ended, they are of its name under
// other labels, so that a deploy which changed a label has both of its sides on one chart.
function sourcesOf(charts, model) {
  const own = model && withKeyOf(charts.models, model);
  if (!own) return [];
  const others = namesakesOf(charts.models, model).filter((other) => other !== own);
  return charts.time_unix_seconds.map((time, i) => {
    const isWithin = time + charts.step_seconds > model.from_unix_seconds && time < model.to_unix_seconds;
    return isWithin ? own : others.find((other) => hasFigures(other, i));
  });
}

// The stretches of time, as {model, from, to}, whose columns are not the model's own.
function borrowedStretches(charts, sources, model) {
  const stretches = [];
  sources.forEach((source, i) => {
    const from = charts.time_unix_seconds[i];
    const to = from + charts.step_seconds;
    if (!source) return;
    if (stretches.at(-1)?.model === source) stretches.at(-1).to = to;
    else stretches.push({ model: source, from, to });
  });
  return stretches.filter((stretch) => modelKey(stretch.model) !== modelKey(model));
}

class Past {
  #whole;
  #named; // for a model beyond those that an answer has charts of
  #sides;
  #sent = null;
  #answer = null;
  #view = null;
  #inputs = [];

  constructor(listener) {
    this.#whole = new Poller(listener);
    this.#named = new Poller(listener);
    this.#sides = [new Poller(listener), new Poller(listener)];
  }

  get answer() {
    const sent = this.#whole.answer;
    if (sent === this.#sent) return this.#answer;
    this.#sent = sent;
    this.#answer = sent && { ...sent, models: sent.models.map((model) => withChartedTimes(model, sent.charts)) };
    return this.#answer;
  }

  get problem() {
    return [this.#whole, this.#named, ...this.#sides].find((poller) => poller.problem)?.problem;
  }

  forget() {
    for (const poller of [this.#whole, this.#named, ...this.#sides]) poller.forget();
  }

  #ask(poller, range, now, fields) {
    const isWanting = poller.answer && (!poller.answer.complete || poller.answer.problem);
    const restMs = Math.min(restMsOf(range, now), isWanting ? RETRY_INCOMPLETE_MS : Infinity);
    const path = historyPath({ ...rangeQuery(range, now), ...fields });
    poller.poll(`${rangeKey(range)} ${JSON.stringify(fields)}`, path, restMs);
  }

  poll(range, now) {
    this.#ask(this.#whole, range, now, { points: CHART_POINTS });
  }

  // A range that follows the present is as of its answer.
  span(range, now) {
    return spanOf(range, this.answer?.time_unix_seconds ?? now);
  }

  #charts(range, now, model) {
    const { charts } = this.answer;
    if (!charts || !model?.model_name || withKeyOf(charts.models, model)) {
      this.#named.forget();
      return charts;
    }
    this.#ask(this.#named, range, now, { points: CHART_POINTS, model: model.model_name });
    return this.#named.answer?.charts;
  }

  // The slice that holds the incident belongs to neither side.
  #pollSides({ from, to, at }, now, incident) {
    const spans = [{ from, to: at }, { from: at, to }];
    const options = { whole_slices: true };
    this.#sides.forEach((side, i) => (incident ? this.#ask(side, spans[i], now, options) : side.forget()));
  }

  // All that the cards and charts of a range draw. It is the same object for as long as none of that changes.
  view(range, now, model) {
    const { answer } = this;
    const charts = this.#charts(range, now, model);
    const isMarked = (incident) => !model || isOfDaemon(incident) || incident.model_name === model.model_name;
    const marked = answer.incidents.filter(isMarked);
    const compared = marked.find((incident) => incident.time_unix_seconds === range.at && kindOf(incident).isCompared);
    this.#pollSides(range, now, compared);
    const sides = this.#sides.map((side) => side.answer);
    const inputs = [answer, charts, model, range.at, addressed("model"), ...sides];
    if (inputs.every((input, i) => input === this.#inputs[i])) return this.#view;
    this.#inputs = inputs;
    const sources = charts ? sourcesOf(charts, model) : [];
    const borrowed = borrowedStretches(charts, sources, model);
    const span = this.span(range, now);
    this.#view = { answer, model, span, now, at: range.at, charts, sources, borrowed, marked, compared, sides };
    return this.#view;
  }
}
