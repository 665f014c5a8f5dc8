"use strict";
// What the page holds: Points, their Sessions and commits, and each Point's compressed conversation.

// A longer Session is read in parts, which keeps each quick to lay out.
const PART_CHARACTERS = 12e6;
const PART_POINTS = 300;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const index = JSON.parse(ui.index.textContent);
const packed = [...ui.articles.children];

const sessions = index.sessions.map(([id, models, usage]) => ({ id, models, usage, points: [] }));
const points = index.points.map(
  ([id, title, author, created, agent, branch, refs, parents, events, state, session, size, lane, lines], row) => ({
    ...{ id, author, created, agent, branch, refs, parents, events, state, size, lane, lines, row },
    title: title || "(no title)",
    session: sessions[session],
    links: [],
  }),
);
for (const point of points.toReversed()) point.session.points.push(point);
for (const session of sessions) {
  let [part, size] = [[], 0];
  for (const point of session.points) {
    if (part.length >= PART_POINTS || size + point.size > PART_CHARACTERS) [part, size] = [[], 0];
    (point.part = part).push(point);
    size += point.size;
  }
}
// Ids that begin with a time or a word need more than eight characters to tell them apart.
const ids = sessions.flatMap(({ id }) => id || []).sort();
const shortIds = new Map(
  ids.map((id, at) => {
    const isShared = (start) => [ids[at - 1], ids[at + 1]].some((other) => other?.startsWith(start));
    let length = 8;
    while (length < id.length && isShared(id.slice(0, length))) length += 4;
    return [id, id.slice(0, length)];
  }),
);
const commits = index.commits.map(([id, title, links]) => {
  const commit = { id, title, points: links.map(([row]) => points[row]) };
  for (const [row, kind] of links) points[row].links.push({ commit, kind });
  return commit;
});

/** Return a Point's conversation as HTML, or nothing if it is not on the page. */
async function unpack(point) {
  if (!packed[point.row]) return "";
  const text = atob(packed[point.row].textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
}

const hasId = (prefix) => (one) => one.id?.toLowerCase().startsWith(prefix.toLowerCase());

/** Return the Point that the start of an id names: its own, its commit's or its Session's. */
function named(prefix) {
  const starts = hasId(prefix);
  return points.find(starts) ?? commits.find(starts)?.points[0] ?? sessions.find(starts)?.points[0];
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const days = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const when = ({ created }, format = dates) => (Number.isNaN(Date.parse(created)) ? created : format.format(new Date(created)));
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const dotted = (...facts) => facts.filter(Boolean).join(" · ");
const code = (text) => element("code", "", text);
const refChips = (point) => point.refs.map((ref) => element("span", "chip ref", ref));
const stateChip = ({ state }) => element("span", `chip ${state}`, state);
const sessionTitle = (session) => session.points[0].title;
