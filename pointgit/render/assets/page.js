"use strict";

const ROW = 56; // pixels, as --row in page.css
const LANE = 16;
const MAX_HIGHLIGHTS = 2000;
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"' };
const KINDS = {
  all: () => true,
  commits: (point) => point.commit,
  published: (point) => point.published,
  local: (point) => !point.published,
};

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const index = JSON.parse(ui.index.textContent);
const articles = [...ui.articles.children];
const points = index.points.map(
  ([id, title, author, created, agent, branch, commit, refs, parents, events, published, lane, lines], row) =>
    ({ id, title, author, created, agent, branch, commit, refs, parents, events, published, lane, lines, row }),
);
// The one place where text becomes markup. It takes a row, so that it can be given nothing but an article.
const articleRules = { createHTML: (row) => articles[row].textContent };
const policy = window.trustedTypes?.createPolicy("article", articleRules) ?? articleRules;
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

let listed = points;
let words = [];
let current = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const dotted = (...facts) => facts.filter(Boolean).join(" · ");
const when = ({ created }) => (Number.isNaN(Date.parse(created)) ? created : dates.format(new Date(created)));
const refChips = (point) => point.refs.map((ref) => element("span", "chip ref", ref));

// The list

function graph(point, lanes) {
  const x = (lane) => LANE * (lane + 1.25);
  const colour = (lane) => `lane${lane % 5}`;
  const svg = shape("svg", { width: x(lanes), height: ROW, "aria-hidden": true });
  // Lines between the rows of a filtered list would show a lineage that is not there.
  const lines = listed.length === points.length ? point.lines.match(/../g) ?? [] : [];
  for (const [from, to] of lines.map((pair) => [...pair].map(Number))) {
    const d = `M${x(from)} ${ROW / 2}C${x(from)} ${ROW} ${x(to)} ${ROW} ${x(to)} ${ROW * 1.5}`;
    svg.append(shape("path", { d, class: colour(Math.max(from, to)) }));
  }
  const kind = point.commit ? "solid" : "";
  svg.append(shape("circle", { cx: x(point.lane), cy: ROW / 2, r: 4.5, class: `${colour(point.lane)} ${kind}` }));
  return svg;
}

function listRow(point, position, lanes) {
  const local = !point.published && element("span", "chip local", "local");
  const title = element("div", "line", element("span", "title", point.title || "(no title)"), local);
  const facts = element("span", "facts", dotted(point.author, point.agent, when(point)));
  const text = element("div", "text", title, element("div", "line", ...refChips(point), facts));
  const row = element("div", "row", graph(point, lanes), text);
  row.id = `row-${point.row}`;
  row.style.top = `${position * ROW}px`;
  row.setAttribute("role", "option");
  row.setAttribute("aria-selected", point === current);
  row.setAttribute("aria-posinset", position + 1);
  row.setAttribute("aria-setsize", listed.length);
  row.addEventListener("click", () => visit(point));
  return row;
}

function drawList() {
  ui.rows.style.height = `${listed.length * ROW}px`;
  const first = Math.max(Math.floor(ui.list.scrollTop / ROW) - 10, 0);
  const near = listed.slice(first, first + Math.ceil(innerHeight / ROW) + 20);
  const lanes = 1 + Math.max(0, ...near.flatMap((point) => [point.lane, ...point.lines]));
  ui.rows.replaceChildren(...near.map((point, offset) => listRow(point, first + offset, lanes)));
}

function scrollToCurrent() {
  const top = listed.indexOf(current) * ROW;
  if (top >= 0) ui.list.scrollTop = Math.min(top, Math.max(ui.list.scrollTop, top + ROW - ui.list.clientHeight));
  drawList();
}

// The filter

function searchable(point) {
  if (point.text === undefined) {
    const said = (articles[point.row]?.textContent ?? "")
      .replace(/<p class="gap">.*?<\/p>/g, " ")
      .replace(/<[^>]*>/g, "")
      .replace(/&(amp|lt|gt|quot);/g, (_, name) => ENTITIES[name]);
    const { id, title, author, created, agent, branch, commit, refs } = point;
    point.text = [id, title, author, created, agent, branch, commit, ...refs, said].join("\n").toLowerCase();
  }
  return point.text;
}

function applyFilter() {
  words = ui.filter.value.toLowerCase().match(/\S+/g) ?? [];
  listed = points.filter(KINDS[ui.kind.value]).filter((p) => words.every((word) => searchable(p).includes(word)));
  const part = listed.length < points.length ? `${listed.length.toLocaleString("en")} of ` : "";
  ui.count.textContent = part + count(points.length, "Point");
  ui.none.hidden = listed.length > 0;
  ui.none.textContent = points.length ? "No Point matches." : "No Points yet. Save one with point stash.";
  drawList();
  select(listed.includes(current) ? current : listed[0]);
}

function highlight() {
  const ranges = [];
  const pattern = new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  const walker = document.createTreeWalker(ui.conversation, NodeFilter.SHOW_TEXT);
  while (words.length && ranges.length < MAX_HIGHLIGHTS && walker.nextNode()) {
    const node = walker.currentNode;
    for (const found of [...node.data.matchAll(pattern)].slice(0, MAX_HIGHLIGHTS)) {
      const range = new Range();
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      ranges.push(range);
      node.parentElement.closest("details")?.setAttribute("open", "");
    }
  }
  CSS.highlights?.set("match", new Highlight(...ranges));
  ranges[0]?.startContainer.parentElement.scrollIntoView({ block: "nearest" });
}

// The open Point

function link(text, href) {
  return Object.assign(element("a", "", element("code", "", text)), { href });
}

function commitLink({ commit }) {
  const text = commit.slice(0, 7);
  if (!index.commitUrl || !/^[0-9a-f]{40,64}$/.test(commit)) return element("code", "", text);
  return Object.assign(link(text, index.commitUrl + commit), { target: "_blank", rel: "noopener noreferrer" });
}

function parentLink(parent) {
  const point = points[parent];
  if (!point) return element("code", "", parent.slice(0, 7));
  return Object.assign(link(point.id.slice(0, 7), `#${point.id}`), { title: point.title });
}

function drawPoint(point) {
  const fact = (...parts) => element("span", "fact", ...parts);
  const state = point.published ? "published" : "local";
  const parents = point.parents.flatMap((parent, at) => [at > 0 && " + ", parentLink(parent)]);
  ui.title.textContent = point.title || "(no title)";
  ui.byline.textContent = dotted(point.author, point.agent, when(point), count(point.events, "event"));
  ui.links.replaceChildren(
    element("span", `chip ${state}`, state),
    ...refChips(point),
    fact("point ", element("code", "", point.id.slice(0, 12))),
    fact(...(point.commit ? ["commit ", commitLink(point)] : ["stash"]), point.branch && ` on ${point.branch}`),
    parents.length ? fact(point.parents.length > 1 ? "joins " : "after ", ...parents) : "",
  );
  if (articles[point.row]) {
    ui.conversation.innerHTML = policy.createHTML(point.row);
  } else {
    const command = element("code", "", `point show ${point.id.slice(0, 12)}`);
    ui.conversation.replaceChildren(element("p", "gap", "This conversation is not on the page: ", command));
  }
  ui.unfold.hidden = !ui.conversation.querySelector("details");
  ui.unfold.textContent = "Unfold all";
  ui.reader.scrollTop = 0;
  highlight();
}

function select(point) {
  current = point;
  ui.point.hidden = !point;
  ui.list.setAttribute("aria-activedescendant", point ? `row-${point.row}` : "");
  if (point) drawPoint(point);
  scrollToCurrent();
}

// Moving about

function visit(point) {
  if (location.hash === `#${point.id}`) followAddress();
  else location.hash = point.id;
}

function followAddress() {
  const prefix = location.hash.slice(1);
  const point = prefix && points.find(({ id }) => id.startsWith(prefix));
  document.body.classList.toggle("reading", Boolean(point));
  if (!point) return scrollToCurrent();
  if (!listed.includes(point)) {
    ui.filter.value = "";
    ui.kind.value = "all";
    applyFilter();
  }
  select(point);
}

function step(distance) {
  const point = listed[Math.min(Math.max(listed.indexOf(current) + distance, 0), listed.length - 1)];
  if (!point || point === current) return;
  select(point);
  history.replaceState(null, "", `#${point.id}`);
}

function read() {
  if (!current) return;
  document.body.classList.add("reading");
  visit(current);
  ui.reader.focus();
}

function showList() {
  document.body.classList.remove("reading");
  ui.list.focus();
  scrollToCurrent();
}

function unfold() {
  const all = [...ui.conversation.querySelectorAll("details")];
  const open = all.some((details) => !details.open);
  for (const details of all) details.open = open;
  ui.unfold.textContent = open ? "Fold all" : "Unfold all";
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  p: () => points[current?.parents[0]] && visit(points[current.parents[0]]),
  e: unfold,
  t: switchTheme,
  Escape: showList,
  "?": () => ui.help.showModal(),
  "/": () => {
    showList();
    ui.filter.focus();
    ui.filter.select();
  },
};
const ARROWS = { ArrowDown: KEYS.j, ArrowUp: KEYS.k };
const KEYS_IN = {
  filter: { ...ARROWS, Enter: showList, Escape: showList },
  kind: { Escape: showList },
  list: {
    ...KEYS,
    ...ARROWS,
    Enter: read,
    PageDown: () => step(10),
    PageUp: () => step(-10),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
  },
};

addEventListener("keydown", (event) => {
  const action = (KEYS_IN[event.target.id] ?? KEYS)[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || ui.help.open) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", followAddress);
addEventListener("resize", drawList);
ui.list.addEventListener("scroll", drawList);
ui.filter.addEventListener("input", applyFilter);
ui.kind.addEventListener("change", applyFilter);
ui.theme.addEventListener("click", switchTheme);
ui.keys.addEventListener("click", KEYS["?"]);
ui.close.addEventListener("click", () => ui.help.close());
ui.back.addEventListener("click", showList);
ui.unfold.addEventListener("click", unfold);

applyFilter();
followAddress();
ui.list.focus({ focusVisible: false });
