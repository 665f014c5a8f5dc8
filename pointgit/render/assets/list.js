// The list and its graph, drawn a screenful at a time.

const ROW = 56; // pixels, as --row in page.css
const LANE = 16;

let listed = points;
let current = null;

const listsSessions = () => ui.kind.value === "sessions";
const isSelected = (point) => (listsSessions() ? point.session === current?.session : point === current);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function graph(point, lanes, whole) {
  const x = (lane) => LANE * (lane + 1.25);
  const colour = (lane) => `lane${lane % 5}`;
  const svg = shape("svg", { width: x(lanes), height: ROW, "aria-hidden": true });
  const lines = whole ? (point.lines.match(/../g) ?? []) : [];
  for (const [from, to] of lines.map((pair) => [...pair].map(Number))) {
    const d = `M${x(from)} ${ROW / 2}C${x(from)} ${ROW} ${x(to)} ${ROW} ${x(to)} ${ROW * 1.5}`;
    svg.append(shape("path", { d, class: colour(Math.max(from, to)) }));
  }
  const [lane, kind] = [whole ? point.lane : 0, point.links.length ? "solid" : ""];
  svg.append(shape("circle", { cx: x(lane), cy: ROW / 2, r: 4.5, class: `${colour(lane)} ${kind}` }));
  return svg;
}

function rowText(point) {
  const { session } = point;
  const shown = listsSessions() ? session.points : [point];
  const last = shown.at(-1);
  const own = [...new Set(shown.flatMap(({ links }) => links.map(({ commit }) => commit)))];
  const commit = own.length > 0 && element("code", "commit", own.at(-1).id.slice(0, 7), own.length > 1 && ` +${own.length - 1}`);
  const about = listsSessions() ? count(shown.length, "Point") : session.id && `Session ${shortIds.get(session.id)}`;
  const facts = element("span", "facts", dotted(when(last, days), about, point.author, point.agent));
  const title = element("span", "title", shown[0].title);
  return [
    element("div", "line", title, last.state !== "published" && stateChip(last)),
    element("div", "line", commit, ...refChips(last), facts),
  ];
}

function drawList() {
  ui.rows.style.height = `${listed.length * ROW}px`;
  const first = Math.max(Math.floor(ui.list.scrollTop / ROW) - 10, 0);
  const near = listed.slice(first, first + Math.ceil(innerHeight / ROW) + 20);
  // Lines between the rows of a filtered list would show a lineage that is not there.
  const whole = ui.kind.value === "all" && !ui.filter.value.trim();
  const lanes = 1 + Math.max(0, ...(whole ? near.flatMap((point) => [point.lane, ...point.lines]) : []));
  const rows = near.map((point, offset) => {
    const text = element("div", "text", ...rowText(point));
    const row = element("div", point.session === current?.session ? "row kin" : "row", graph(point, lanes, whole), text);
    row.id = `row-${point.row}`;
    row.style.top = `${(first + offset) * ROW}px`;
    row.setAttribute("role", "option");
    row.setAttribute("aria-selected", isSelected(point));
    row.setAttribute("aria-posinset", first + offset + 1);
    row.setAttribute("aria-setsize", listed.length);
    row.addEventListener("click", () => visit(point));
    return row;
  });
  ui.rows.replaceChildren(...rows);
}

function showList(found, searching) {
  listed = found;
  const [all, noun] = listsSessions() ? [sessions, "Session"] : [points, "Point"];
  const part = found.length < all.length ? `${found.length.toLocaleString("en")} of ` : "";
  ui.count.textContent = searching ? "Searching…" : part + count(all.length, noun);
  ui.none.hidden = searching || found.length > 0;
  ui.none.textContent = points.length ? "No Point matches." : "No Points on this page.";
  drawList();
}

function select(point) {
  current = point;
  document.title = dotted(ui.session.checkVisibility() && point?.title, ui.name.textContent, "Points");
  const position = listed.findIndex(isSelected);
  ui.list.setAttribute("aria-activedescendant", position < 0 ? "" : `row-${listed[position].row}`);
  const top = position * ROW;
  if (top >= 0) ui.list.scrollTop = Math.min(top, Math.max(ui.list.scrollTop, top + ROW - ui.list.clientHeight));
  drawList();
}
