// What the page shows is in its address's fragment, so that it survives a reload and can be shared:
// #model=KEY for the figures, or #request=ID for one request, with &match=REFERENCE if several have that id.
// The figures may also have a time range: see range.js.

const addressed = (name) => new URLSearchParams(location.hash.slice(1)).get(name) || null;
const addressOf = (fields) => `#${new URLSearchParams(fields)}`;

const linkTo = (fields, ...content) => withAttributes(el("a", ...content), { href: addressOf(fields) });

// With no history, a reference lasts only as long as the daemon runs, so an address has the id if there is one.
const handleOf = ({ id, reference }) => id || reference;

// The reference tells the request's page which was meant, should several turn out to have the id.
function requestLink(subject) {
  const text = visible(handleOf(subject));
  const link = linkTo({ request: handleOf(subject) }, el("bdi", text));
  link.dataset.reference = subject.reference;
  return withAttributes(link, { title: text });
}
