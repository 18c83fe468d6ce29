// Which model is in view, and the menu that chooses another.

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

// In a range, the choice outlasts a change of labels: with no figures of its own, it gives way to the latest namesake.
function pickPastModel(models) {
  const latestFirst = models.toSorted((a, b) =>
    isUnknownModel(a) - isUnknownModel(b) || b.to_unix_seconds - a.to_unix_seconds);
  const withKey = (key) => models.find((model) => modelKey(model) === key);
  const namesake = (key) => latestFirst.find((model) => key?.startsWith(`[${JSON.stringify(model.model_name)},`));
  const chosen = addressed("model");
  const model = withKey(chosen) ?? namesake(chosen) ?? withKey(shownKey) ?? namesake(shownKey) ?? latestFirst[0];
  if (model) shownKey = modelKey(model);
  return model;
}

// `isGone(model)` says which to mark.
function renderPicker(models, isGone) {
  const picker = byId("model");
  const option = (model) => new Option(modelTitle(model) + (isGone(model) ? " (gone)" : ""), modelKey(model));
  picker.hidden = !models.length;
  show(picker, models.map(option));
  if (picker.value !== shownKey) picker.value = shownKey;
}
