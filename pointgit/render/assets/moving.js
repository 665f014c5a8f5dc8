// The address says what is shown: `#ID?q=WORDS&kind=KIND`. Clicks and keys change it, and `follow` obeys it.

const narrow = matchMedia("(max-width: 760px)");
const SETTLE_MS = 150;

let turn = 0;
let filtered = null;
let scrolledTo = 0;
let settling;
let lastRead = {};

function address(point) {
  const given = Object.entries({ q: ui.filter.value, kind: ui.kind.value === "all" ? "" : ui.kind.value });
  const options = new URLSearchParams(given.filter(([, value]) => value)).toString();
  return `#${point?.id ?? ""}${options && "?"}${options}`;
}

function readAddress() {
  const [, id, rest] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  const options = new URLSearchParams(rest);
  const kind = options.get("kind");
  return { id, text: options.get("q") ?? "", kind: Object.hasOwn(KINDS, kind) ? kind : "all" };
}

/** Keep the reading position in this entry of the browser's history. */
function remember(url = location.href) {
  clearTimeout(settling);
  const open = folds().flatMap((details, at) => (details.open ? [at] : []));
  const reading = ui.reader.checkVisibility() && { top: ui.reader.scrollTop, open, match: matchAt };
  history.replaceState({ ...history.state, reading }, "", url);
  if (reading) lastRead = { [location.hash]: reading };
}

function go(point, { replace = false, backwards = false } = {}) {
  const overList = replace ? history.state?.overList : !readAddress().id;
  // Where the list hides the conversation, the row that was left opens at the place where it was left.
  const state = { overList, reading: !ui.reader.checkVisibility() && lastRead[address(point)] };
  if (!replace) remember();
  history[replace || address(point) === location.hash ? "replaceState" : "pushState"](state, "", address(point));
  return follow(backwards);
}

async function follow(backwards) {
  clearTimeout(settling);
  const mine = ++turn;
  const { id, text, kind } = readAddress();
  const query = parse(text);
  document.body.ariaBusy = true;
  if (ui.filter.value !== text) ui.filter.value = text;
  ui.kind.value = kind;
  if (filtered !== `${kind} ${text}`) {
    filtered = null;
    if (query.terms.length) {
      if (!points.every(({ said }) => said !== undefined)) showList(matching(query, kind, false), true);
      await readAll();
      if (mine !== turn) return;
    }
    ui.list.scrollTop = 0;
    showList(matching(query, kind, true), false);
    filtered = `${kind} ${text}`;
  }
  // A narrow window has no room for a conversation beside the list, so there it opens only when asked for.
  const point = id ? named(id) : narrow.matches ? current : listed[0];
  const draw = point && (await prepare(point));
  if (mine !== turn) return;
  document.body.classList.toggle("reading", Boolean(id));
  if (draw) draw();
  ui.session.hidden = !point;
  ui.unknown.hidden = Boolean(point) || !id;
  ui.unknown.textContent = `No Point, commit or Session on this page has the id ${id}.`;
  select(point);
  markMatches(point ? query.terms : []);
  if (point) arrive(point, backwards);
  if (point && !id && text && !narrow.matches) history.replaceState(history.state, "", address(point));
  document.body.ariaBusy = false;
}

function arrive(point, backwards) {
  const reading = history.state?.reading;
  if (reading) {
    if (matches[reading.match]) showMatch(reading.match);
    const open = new Set(reading.open);
    folds().forEach((details, at) => (details.open = open.has(at)));
    ui.reader.scrollTop = reading.top;
  } else {
    scrollToPoint(point);
    const at = backwards ? matches.length - 1 : matches.findIndex((match) => match.point === point);
    if (at >= 0) showMatch(at);
  }
  scrolledTo = ui.reader.scrollTop;
}

async function visit(point, options) {
  if (!listed.some(({ session }) => session === point.session)) [ui.filter.value, ui.kind.value] = ["", "all"];
  await go(point, options);
  ui.reader.focus();
}

function step(distance) {
  const point = listed[Math.min(Math.max(listed.findIndex(isSelected) + distance, 0), listed.length - 1)];
  if (!point || isSelected(point)) return;
  select(point);
  if (ui.reader.checkVisibility()) go(point, { replace: true });
}

/** Go to the next or the previous match, and after a conversation's last, to the next conversation with one. */
function stepMatch(distance) {
  let at = matchAt + distance;
  if (matchAt < 0) at = distance > 0 ? matches.findIndex(({ point }) => point.row <= current.row) : matches.length - 1;
  if (!matches[at]) {
    const parts = [...new Set(listed.map(({ part }) => part))];
    const next = parts.at((parts.indexOf(current?.part) + distance) % parts.length);
    if (next && next !== current?.part) {
      return go(next.find((point) => listed.includes(point)), { replace: true, backwards: distance < 0 });
    }
    at = distance > 0 ? 0 : matches.length - 1;
  }
  if (!matches[at]) return;
  showMatch(at);
  scrolledTo = ui.reader.scrollTop;
  select(matches[at].point);
  remember(address(current));
}

async function toList() {
  if (narrow.matches && readAddress().id) {
    remember();
    if (!history.state.overList) await go(null);
    else history.back();
    document.body.classList.remove("reading");
  }
  ui.list.focus();
}

function onFilter() {
  const { text, kind } = readAddress();
  go(null, { replace: Boolean(text) && kind === ui.kind.value });
}

/** Open what the filter names, since the next match may only mention it. Otherwise go on through the matches. */
function onEnter({ shiftKey }) {
  const point = namedBy(parse(ui.filter.value)).find((one) => listed.includes(one));
  if (point) visit(point);
  else if (narrow.matches) toList();
  else if (filtered) stepMatch(shiftKey ? -1 : 1);
}

function onScroll() {
  if (ui.reader.scrollTop === scrolledTo || !ui.session.checkVisibility()) return;
  scrolledTo = null;
  clearTimeout(settling);
  settling = setTimeout(() => {
    select(pointInView() ?? current);
    remember(address(current));
  }, SETTLE_MS);
}

/** Use the browser's storage, which it may refuse to a local file. The theme then lasts until a reload. */
function stored(use) {
  try {
    return use(localStorage);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  stored((storage) => storage.setItem("point-theme", dataset.theme));
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  n: () => stepMatch(1),
  N: () => stepMatch(-1),
  p: () => points[current?.parents[0]] && visit(points[current.parents[0]]),
  e: unfold,
  t: switchTheme,
  Escape: toList,
  "?": () => ui.help.showModal(),
  "/": () => {
    toList();
    ui.filter.focus();
    ui.filter.select();
  },
};
const read = () => (current ?? listed[0]) && visit(current ?? listed[0]);
const ARROWS = { ArrowDown: KEYS.j, ArrowUp: KEYS.k };
const KEYS_IN = {
  filter: { ...ARROWS, Enter: onEnter, Escape: toList },
  kind: { Escape: toList },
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
  action(event);
});
ui.reader.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(named(link.hash.slice(1)));
});
addEventListener("popstate", () => follow());
addEventListener("resize", drawList);
narrow.addEventListener("change", () => follow());
ui.list.addEventListener("scroll", drawList);
ui.reader.addEventListener("scroll", onScroll);
ui.filter.addEventListener("focus", readAll);
ui.filter.addEventListener("input", onFilter);
ui.kind.addEventListener("change", onFilter);
ui.only.addEventListener("click", () => {
  [ui.filter.value, ui.kind.value] = [`"${SESSION}${current.session.id}"`.replace(/^"(\S*)"$/, "$1"), "all"];
  go(narrow.matches ? null : current);
});
ui.next.addEventListener("click", KEYS.n);
ui.previous.addEventListener("click", KEYS.N);
ui.theme.addEventListener("click", switchTheme);
ui.keys.addEventListener("click", KEYS["?"]);
ui.close.addEventListener("click", () => ui.help.close());
ui.back.addEventListener("click", toList);
ui.unfold.addEventListener("click", unfold);

document.documentElement.dataset.theme = stored((storage) => storage.getItem("point-theme")) ?? "";
if (narrow.matches && readAddress().id && !history.state) {
  // Put the list beneath a link that opens a conversation, so that Back leads there.
  const asked = location.hash;
  history.replaceState({}, "", asked.replace(/^#[^?]*/, "#"));
  history.pushState({ overList: true }, "", asked);
}
follow().then(() => (readAddress().id ? ui.reader : ui.list).focus({ focusVisible: false }));
