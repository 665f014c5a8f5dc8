// Which Points hold the words that were typed, and in what order.

const SESSION = "session:";
const KINDS = {
  all: () => true,
  sessions: () => true,
  commits: (point) => point.links.length,
  published: (point) => point.state === "published",
  local: (point) => point.state !== "published",
  drafts: (point) => point.state === "draft",
};
// Scripts with no capitals, such as Chinese, put no space between words, so they match anywhere.
const IN_WORD = /[\p{Lu}\p{Ll}\p{N}]/u;
const LONGEST_WHOLE_WORD = 2;

/** Split what was typed into a Session's id and terms, which are words or quoted phrases. */
function parse(query) {
  const words = [...query.matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => phrase ?? word);
  const session = words.find((word) => word.startsWith(SESSION));
  const pattern = (word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "gi");
  const others = words.filter((word) => word !== session);
  return { session: session?.slice(SESSION.length), text: others.join(" "), terms: others.map(pattern) };
}

function isWordEdge(text, at) {
  const [before, after] = [text[at - 1] ?? "", text[at] ?? ""];
  return !IN_WORD.test(before) || !IN_WORD.test(after) || (/\p{Ll}/u.test(before) && /\p{Lu}/u.test(after));
}

/** Yield the start and end of each place where a term starts a word. A very short term must be all of it. */
function* occurrences(term, text) {
  for (const { 0: found, index: start } of text.matchAll(term)) {
    const end = start + found.length;
    if (isWordEdge(text, start) && (found.length > LONGEST_WHOLE_WORD || isWordEdge(text, end))) yield [start, end];
  }
}

const holds = (text, term) => !occurrences(term, text).next().done;

let allRead;

/** Unpack the text of every conversation, once. */
function readAll() {
  const read = async (point) => {
    const html = await unpack(point);
    // A whole path and a link's address were said too, though the page shows them only under the pointer.
    const addresses = Array.from(html.matchAll(/<(?:a|code) [^>]*?(?:href|title)="([^"]*)"/g), (found) => found[1]);
    point.said = [html.replace(/<p class="gap">.*?<\/p>|<div class="who">.*?<\/div>|<[^>]*>/g, ""), ...addresses]
      .join("\n")
      .replaceAll("&lt;", "<")
      .replaceAll("&gt;", ">")
      .replaceAll("&quot;", '"')
      .replaceAll("&amp;", "&");
  };
  const queue = points.values();
  const drain = async () => {
    for (const point of queue) await read(point);
  };
  return (allRead ??= Promise.all(Array.from({ length: 16 }, drain)));
}

const pointsOf = (all) => all.flatMap((one) => one.points);
const bare = (title) => title.toLowerCase().replace(/["\s]/g, "");

/** Return the Points that a query names by an id or by a commit's whole title, best first. */
function namedBy({ text }) {
  const byId = (all) => (text.length < 4 ? [] : all.filter(hasId(text)));
  const titled = commits.filter(({ title }) => text && bare(title) === bare(text));
  return [...pointsOf(byId(commits)), ...byId(points), ...pointsOf([...byId(sessions), ...titled])];
}

/** Return the Points that match. `whole` says that their conversations have been read. */
function matching(query, kind, whole) {
  const allowed = (point) => KINDS[kind](point) && (!query.session || hasId(query.session)(point.session));
  let found = points;
  if (query.terms.length) {
    const facts = ({ title, author, created, agent, branch, refs, session }) =>
      [title, author, created, agent, branch, ...refs, ...session.models].join("\n");
    const inTitle = ({ title }) => query.terms.every((term) => holds(title, term));
    const anywhere = points.filter((point) =>
      query.terms.every((term) => holds(facts(point), term) || (whole && holds(point.said, term))),
    );
    found = [...new Set([...namedBy(query), ...pointsOf(commits.filter(inTitle)), ...points.filter(inTitle), ...anywhere])];
  }
  found = found.filter(allowed);
  if (kind !== "sessions") return found;
  const first = new Map();
  for (const point of found) if (!first.has(point.session)) first.set(point.session, point);
  return [...first].map(([session, point]) => (query.terms.length ? point : session.points[0]));
}
