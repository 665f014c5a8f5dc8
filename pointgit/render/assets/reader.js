// One Session as a continuous conversation, with its Points, its commits and the filter's matches marked.

const MAX_MATCHES = 5000;
const LINK_KINDS = { rewritten: "rewritten as", squashed: "squashed into", edited: "edits in" };

// The one place where text becomes markup. It is given nothing but an unpacked conversation.
const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("article", rules) ?? rules;
const compact = new Intl.NumberFormat("en", { notation: "compact" });

let sections = new Map();
let matches = [];
let matchAt = -1;

function pointLink(point, ...text) {
  return Object.assign(element("a", "", ...text), { href: `#${point.id}` });
}

function commitLine({ commit, kind }, point) {
  let id = code(commit.id.slice(0, 7));
  if (index.commitUrl && /^[0-9a-f]{40,64}$/.test(commit.id)) {
    const outward = { href: index.commitUrl + commit.id, target: "_blank", rel: "noopener noreferrer" };
    id = Object.assign(element("a", "", id), outward);
  }
  const others = new Map(commit.points.toReversed().map((other) => [other.session, other]));
  others.delete(point.session);
  const also = [...others].flatMap(([session, other]) => [" · also in ", pointLink(other, sessionTitle(session))]);
  const title = commit.title !== point.title && ` ${commit.title}`;
  return element("p", "link", LINK_KINDS[kind], " commit ", id, title, kind === "edited" && " (inferred)", ...also);
}

/** Name each parent that is not simply the Point above. */
function parentLines(point) {
  const above = point.session.points[point.session.points.indexOf(point) - 1];
  const word = point.parents.length > 1 ? "joins " : "after ";
  return point.parents.flatMap((row) => {
    const parent = points[row];
    if (!parent) return [element("p", "link", word, code(row.slice(0, 7)), ", which is not on this page")];
    if (parent === above) return [];
    const where = parent.session === point.session ? "this Session's " : "another Session: ";
    return [element("p", "link", word, where, pointLink(parent, parent.title))];
  });
}

function section(point, html) {
  const facts = element("span", "facts", dotted(when(point), point.branch && `on ${point.branch}`));
  const name = pointLink(point, code(point.id.slice(0, 7)));
  const line = element("div", "line", name, element("h3", "", point.title), facts, stateChip(point));
  const links = point.links.map((link) => commitLine(link, point));
  const said = element("div", "said");
  if (packed[point.row]) said.innerHTML = policy.createHTML(html);
  else said.append(element("p", "gap", "This conversation is not on the page: ", code(`point show ${point.id.slice(0, 12)}`)));
  return element("section", "", element("header", links.length ? "mark solid" : "mark", line, ...links, ...parentLines(point)), said);
}

function drawHeading(session) {
  const [first, last] = [session.points[0], session.points.at(-1)];
  const used = Object.entries(session.usage).map(([kind, tokens]) => `${compact.format(tokens)} ${kind}`);
  const own = new Set(session.points.flatMap(({ links }) => links.map(({ commit }) => commit)));
  ui.title.textContent = sessionTitle(session);
  ui.where.textContent = dotted(`Session: ${sessionTitle(session)}`, first.agent, ...session.models);
  ui.byline.textContent = dotted(first.author, first.agent, ...session.models, when(first));
  ui.facts.replaceChildren(
    stateChip(last),
    session.id ? element("span", "", "Session ", code(session.id)) : "",
    element("span", "", dotted(count(session.points.length, "Point"), own.size && count(own.size, "commit"))),
    used.length ? element("span", "", `tokens: ${used.join(", ")}`) : "",
  );
  ui.only.hidden = !session.id;
}

/** Unpack the part of a Session that holds a Point, and return a function that shows it. */
async function prepare(point) {
  if (sections.has(point)) return () => {};
  const { part } = point;
  const conversations = await Promise.all(part.map(unpack));
  return () => {
    const all = point.session.points;
    const more = (other, text) => (other ? element("p", "aside", pointLink(other, text)) : "");
    sections = new Map(part.map((one, at) => [one, section(one, conversations[at])]));
    drawHeading(point.session);
    ui.conversation.replaceChildren(
      more(all[all.indexOf(part[0]) - 1], "Earlier in this Session"),
      ...sections.values(),
      more(all[all.indexOf(part.at(-1)) + 1], "Later in this Session"),
    );
    ui.unfold.hidden = !folds().length;
    ui.unfold.textContent = "Unfold all";
  };
}

const folds = () => [...ui.conversation.querySelectorAll("details")];
const readerTop = () => ui.tools.getBoundingClientRect().bottom;

function unfold() {
  const anchor = sections.get(current);
  const before = anchor?.getBoundingClientRect().top;
  const open = folds().some((details) => !details.open);
  for (const details of folds()) details.open = open;
  ui.unfold.textContent = open ? "Fold all" : "Unfold all";
  if (anchor) ui.reader.scrollTop += anchor.getBoundingClientRect().top - before;
}

/** Scroll to a Point. One with no events, such as a bare Commit Point, shows the end of what led to it. */
function scrollToPoint(point) {
  const lead = point.events ? 0 : ui.reader.clientHeight * 0.7;
  const offset = sections.get(point).getBoundingClientRect().top - readerTop() - lead;
  ui.reader.scrollTop = point === point.session.points[0] ? 0 : ui.reader.scrollTop + offset;
}

function pointInView() {
  const line = readerTop() + 80;
  return [...sections].find(([, node]) => node.getBoundingClientRect().bottom > line)?.[0];
}

/** Return a range for each match in one Point's conversation. A match may span several nodes. */
function rangesIn(node, terms, most) {
  const walker = document.createTreeWalker(node.lastChild, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) if (!walker.currentNode.parentElement.closest(".gap, .who")) nodes.push(walker.currentNode);
  const text = nodes.map(({ data }) => data).join("");
  const places = terms.flatMap((term) => [...occurrences(term, text)]).sort(([a], [b]) => a - b);
  let [at, passed] = [0, 0];
  return places.slice(0, most).map(([start, end]) => {
    while (passed + nodes[at].length <= start) passed += nodes[at++].length;
    let [last, before] = [at, passed];
    while (before + nodes[last].length < end) before += nodes[last++].length;
    const ends = { startContainer: nodes[at], startOffset: start - passed, endContainer: nodes[last], endOffset: end - before };
    return new StaticRange(ends);
  });
}

function markMatches(terms) {
  matches = [];
  for (const [point, node] of terms.length ? sections : []) {
    const most = point === current ? MAX_MATCHES : Math.max(MAX_MATCHES - matches.length, 0);
    if (most) matches.push(...rangesIn(node, terms, most).map((range) => ({ point, range })));
  }
  const all = new Highlight();
  for (const { range } of matches) all.add(range);
  CSS.highlights.set("match", all);
  ui.matches.hidden = !terms.length;
  showMatch(-1);
}

/** Unfold one match and bring it to the middle of the screen. */
function showMatch(at) {
  matchAt = at;
  const total = `${matches.length.toLocaleString("en")}${matches.length >= MAX_MATCHES ? "+" : ""}`;
  ui.tally.textContent = at < 0 ? `${total} ${matches.length === 1 ? "match" : "matches"}` : `${at + 1} of ${total}`;
  CSS.highlights.delete("current");
  if (at < 0) return;
  const { startContainer, startOffset, endContainer, endOffset } = matches[at].range;
  const range = new Range();
  range.setStart(startContainer, startOffset);
  range.setEnd(endContainer, endOffset);
  CSS.highlights.set("current", new Highlight(range));
  startContainer.parentElement.closest("details")?.setAttribute("open", "");
  for (let box = startContainer.parentElement; box !== document.body; box = box.parentElement) {
    const [inner, outer] = [range.getBoundingClientRect(), box.getBoundingClientRect()];
    box.scrollTop += inner.top - outer.top - outer.height / 2;
    if (inner.right > outer.right || inner.left < outer.left) box.scrollLeft += inner.left - outer.left - outer.width / 2;
  }
}
