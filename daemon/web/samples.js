// The samples behind the live charts. They are the daemon's, but outlast it, so that an outage shows as a gap.

const SAMPLES_SECONDS = 300;
const GAP_SECONDS = 2.5;

// Oldest first. Each is {time, gpu: {key: value}, models: Map(modelKey => {key: value})}.
let samples = [];

function addSamples({ time_unix_seconds: times, gpu, models }) {
  const row = ({ model_name, labels, ...columns }, i) =>
    Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, values[i]]));
  const fresh = times.map((time, i) => ({
    time,
    gpu: row(gpu, i),
    models: new Map(models.map((model) => [modelKey(model), row(model, i)])),
  }));
  // A new stream starts with all that the daemon has, some of which an earlier one brought.
  const isKept = ({ time }) => time < times[0] - 0.1 && time > times.at(-1) - SAMPLES_SECONDS;
  samples = [...samples.filter(isKept), ...fresh];
}

// Points for one line: x is seconds before the latest sample, and a y of null breaks the line.
function samplePoints(valueOf) {
  const now = samples.at(-1)?.time;
  return samples.flatMap((sample, i) => {
    const point = { x: sample.time - now, y: valueOf(sample) ?? null, time: sample.time };
    return i && sample.time - samples[i - 1].time > GAP_SECONDS ? [{ ...point, y: null }, point] : [point];
  });
}
