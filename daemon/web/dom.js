// The pieces that cards are made of. Text only ever becomes a text node, so no name can act as markup.

const byId = (id) => document.getElementById(id);

// el("p.note", "text", child, ...). A child that is null, undefined or false is left out.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const withAttributes = (element, attributes) => Object.assign(element, attributes);

function asImage(element, description) {
  element.setAttribute("role", "img");
  element.setAttribute("aria-label", description);
  return element;
}

// Makes `parent` hold `children` by changing only what differs, which keeps the reader's selection,
// scroll position and tooltip from one update to the next.
function show(parent, children) {
  const wanted = children.filter(Boolean);
  wanted.forEach((node, i) => {
    const shown = parent.childNodes[i];
    if (!shown) parent.append(node);
    else if (shown.nodeName !== node.nodeName) shown.replaceWith(node);
    else if (!shown.isEqualNode(node)) update(shown, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(shown, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    shown.data = node.data;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!node.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  show(shown, [...node.childNodes]);
}

function renderTitle(subject) {
  document.title = subject ? `${subject} · infermeter` : "infermeter";
}

const heading = (title, aside) => el("div.heading", el("h2", title), aside && el("span", aside));

function card(id, title, aside, ...content) {
  return withAttributes(el("article.card", heading(title, aside), ...content), { id });
}

function widen(element) {
  element.classList.add("wide");
  return element;
}

const note = (text) => el("p.note", text);
const banner = (tint, ...content) => el(`p.alert.${tint}`, ...content);
const dot = (tint, ...content) => el(`span.dot.${tint}`, ...content);

// Someone else's name: it may be of any length, so it is cut short and given whole as a tooltip.
const nameOf = (text) => withAttributes(el("span.name", text), { title: text });

const clamp = (share) => Math.min(Math.max(share ?? 0, 0), 1);

function bar(tint, share) {
  const fill = el("div");
  fill.style.width = `${clamp(share) * 100}%`;
  return el(`div.bar.${tint}`, fill);
}

// Each column is [title, cell(row), alignment]. Figures, the default, align right; "grow" takes the spare width.
function table(columns, rows) {
  const cell = (tag, alignment, content) => el(alignment ? `${tag}.${alignment}` : tag, content);
  const head = el("tr", columns.map(([title, , alignment]) => cell("th", alignment, title)));
  const line = (row) => el("tr", columns.map(([, content, alignment]) => cell("td", alignment, content(row))));
  return el("div.scroll", el("table", el("thead", head), el("tbody", rows.map(line))));
}

// Tab would take long to get past many links, so it stops at one, and the arrow keys go to the rest.
function withOneTabStop(element) {
  const links = [...element.querySelectorAll("a")];
  const stop = links.find((link) => link.ariaCurrent) ?? links[0];
  for (const link of links) link.tabIndex = link === stop ? 0 : -1;
  element.classList.add("one-stop");
  return element;
}

document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  const links = [...(event.target.closest(".one-stop")?.querySelectorAll("a") ?? [])];
  if (!direction || !links.includes(event.target) || event.altKey || event.metaKey) return;
  event.preventDefault();
  links[links.indexOf(event.target) + direction]?.focus();
});

// Upright bars for shares from 0 to 1, each given as {label, share, title}.
function shareColumns(tint, shares) {
  const FULL_HEIGHT_PX = 132;
  const columns = shares.map(({ label, share, title }) => {
    const fill = el("div");
    fill.style.height = `${clamp(share) * FULL_HEIGHT_PX}px`;
    const column = el("div.column", el("span", formatWholePercent(share)), fill);
    return withAttributes(el("div", column, el("span.muted", label)), { title });
  });
  return el(`div.columns.${tint}${shares.length > 8 ? ".dense" : ""}`, columns);
}
