// What a model's steps carry, and what holds its requests up.

function stepLoadCard({ steps }) {
  const rows = [
    ["Prefill tokens", steps?.prefill, "tokens"],
    ["Decoding requests", steps?.decode, "requests"],
    ["Context tokens", steps?.context, "tokens"],
  ].filter(([, histogram]) => histogram?.since_start.count);
  if (!rows.length) return null;
  const { span, spanText } = timerSpan(rows.map(([, histogram]) => histogram));
  const figure = (name) => ([, histogram, unit]) => formatNumber(histogram[span][`${name}_${unit}`]);
  const columns = [["Each step", ([name]) => name, "left"], ["Mean", figure("mean")], ["Most", figure("max")]];
  return card("step-load", "What a step carries", spanText, table(columns, rows));
}

function delaysCard({ requests, cpu_wait: cpuWait, pauses }) {
  const delays = [
    ["Preempted", requests?.preempted],
    ["Transfer", requests?.transfer],
    ["CPU wait", cpuWait],
    ...Object.entries(pauses).map(([name, timer]) => [`Pause ${name}`, timer]),
  ].filter(([, timer]) => timer?.since_start.count);
  const counts = [
    requests?.preemptions && plural(requests.preemptions, "preemption"),
    requests?.sent && `${formatNumber(requests.sent)} sent`,
    requests?.received && `${formatNumber(requests.received)} received`,
  ].filter(Boolean);
  if (!delays.length && !counts.length) return null;
  const { rows, spanText } = rankTimers(Object.fromEntries(delays));
  const columns = [
    ["Delay", (row) => nameOf(row.name), "left"],
    ["Times", (row) => formatNumber(row.count)],
    ["In all", (row) => formatSeconds(row.sum_seconds)],
    ["p99", (row) => formatQuantile(row, "p99")],
  ];
  return card("delays", "Delays", spanText, rows.length > 0 && table(columns, rows),
    counts.length > 0 && note(`Since start: ${counts.join(" · ")}`));
}

const loadCards = (model) => [stepLoadCard(model), delaysCard(model)];
