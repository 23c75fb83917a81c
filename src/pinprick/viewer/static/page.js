// The controls. Users' text only ever goes into the page as text nodes.

import { Stage } from "./stage.js";
import { Targets, request } from "./targets.js";

const PAGE = 48;
const SPOT_SIDE = 7;
const element = (id) => document.getElementById(id);

const result = await request("result");
const targets = new Targets(result);
const inSequence = result.job === "tracks";
let source = 0;
let facts = null;
let listed = [];
let listedMost = PAGE;
let queue = Promise.resolve();

function say(text, failed = false) {
  element("status").textContent = text;
  element("status").classList.toggle("failed", failed);
}

// One action at a time, so that keys pressed quickly act on the targets they were meant for.
function act(action) {
  queue = queue.then(action).catch((error) => say(`Failed: ${error.message}`, true)).then(refresh);
}

const stage = new Stage(element("map"), targets, {
  onPick: (id) => act(() => { stage.selected = id; }),
  onDraw: (box) => act(() => add(box)),
  onPoint: (x, y) => { element("pointer").textContent = `x ${x.toFixed(1)}  y ${y.toFixed(1)}`; },
});

function showFrame(frame = element("frame").valueAsNumber) {
  element("frame").value = frame;
  element("number").value = element("frame").value;
  stage.show(source, element("frame").valueAsNumber, facts, element("low").value, element("high").value);
}

async function open(index) {
  if (index < 0 || index >= result.sources.length) return;
  element("source").value = source = index;
  stage.selected = null;
  const notice = setTimeout(say, 300, "Reading the image…"); // a large scene is read whole once, for its overview
  facts = await request(`sources/${index}`).finally(() => clearTimeout(notice));
  if (element("status").textContent.startsWith("Reading")) say("");
  for (const name of ["low", "high"]) Object.assign(element(name), { min: facts.least, max: facts.most, value: facts[name] });
  element("frame").max = facts.frames - 1;
  showFrame(0);
  stage.fit();
}

async function select(id) {
  if (id === undefined) return;
  if (targets.source[id] !== source) await open(targets.source[id]);
  if (targets.frame[id] !== stage.frame) showFrame(targets.frame[id]);
  stage.selected = id;
  stage.focus(id);
  listedMost = Math.max(listedMost, Math.min(listed.indexOf(id) + 1, 20 * PAGE));
}

const step = (by) => select(listed[Math.max(listed.indexOf(stage.selected) + by, 0)]);
const turn = (by) => (inSequence ? showFrame(stage.frame + by) : open(source + by));

async function judge(verdict, wholeTrack) {
  const id = stage.selected;
  if (id === null) return say("Select a target first");
  const sameTrack = (other) => targets.label[other] === targets.label[id];
  await targets.judge(inSequence && wholeTrack ? stage.ids.filter(sameTrack) : [id], verdict);
  say("Saved");
}

function usualSide() {
  const sides = stage.ids.map((id) => targets.box[id][2] - targets.box[id][0]).sort((first, second) => first - second);
  return result.job === "objects" ? sides[sides.length >> 1] ?? 20 : SPOT_SIDE;
}

async function add([left, top, right, bottom]) {
  const half = Math.min(right - left, bottom - top) < 1 ? usualSide() / 2 : 0;
  const box = [Math.max(left - half, 0), Math.max(top - half, 0), Math.min(right + half, facts.width), Math.min(bottom + half, facts.height)];
  if (box[2] <= box[0] || box[3] <= box[1]) return say("That is outside the image");
  const label = element("label").value || `added ${targets.score.length}`;
  stage.selected = await targets.add({ source, frame: stage.frame, box, label });
  if (!element("label").value) element("label").add(new Option(label, label, true, true));
  say("Saved");
}

function describe(name, counts) {
  const outcomes = result.command === "evaluate" ? ` (${counts.hit} hits, ${counts.false} false, ${counts.miss} missed)` : "";
  return `${name}: ${counts.shown.toLocaleString("en")}${outcomes}`;
}

const chips = new Map();

function chip(id) {
  if (!chips.has(id)) {
    const button = document.createElement("button");
    const caption = document.createElement("span");
    const score = targets.outcome[id] === "miss" ? "missed" : targets.score[id].toFixed(2);
    caption.textContent = `${score} ${result.job === "spots" ? result.sources[targets.source[id]] : targets.label[id]}`;
    button.title = result.sources[targets.source[id]];
    button.append(Object.assign(new Image(), { loading: "lazy", alt: "", src: `api/chips/${id}` }), caption);
    button.onclick = () => act(() => select(id));
    chips.set(id, button);
  }
  const button = chips.get(id);
  button.style.color = targets.colour(id);
  button.classList.toggle("selected", id === stage.selected);
  return button;
}

function refresh() {
  const [here, outcome] = [element("scope").value === "here", element("outcome").value];
  listed = targets.byScore.filter((id) => targets.isShown(id) && (!here || targets.source[id] === source) && (!outcome || targets.outcome[id] === outcome));
  element("gallery").replaceChildren(...listed.slice(0, listedMost).map(chip));
  element("gallery").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  element("more").hidden = listed.length <= listedMost;
  const all = targets.count(targets.byScore);
  element("level").value = targets.threshold.toFixed(2);
  element("counts").textContent = [
    describe("here", targets.count(targets.bySource[source])),
    describe("in all", all),
    `${all.accepted} accepted, ${all.rejected} rejected; ${targets.reviewed.size} of ${result.sources.length} reviewed`,
  ].join("\n");
  if (targets.reviewed.has(source)) element("source").options[source].text = `✓ ${result.sources[source]}`;
  stage.redraw();
}

const KEYS = {
  a: (shift) => judge("accepted", shift),
  r: (shift) => judge("rejected", shift),
  u: (shift) => judge("", shift),
  j: () => step(1),
  k: () => step(-1),
  f: () => stage.fit(),
  h: () => { stage.hidden = !stage.hidden; },
  arrowleft: () => turn(-1),
  arrowright: () => turn(1),
  enter: async () => {
    await targets.markReviewed(source);
    element("source").options[source].text = `✓ ${result.sources[source]}`;
    await open(source + 1);
  },
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!Object.hasOwn(KEYS, key) || event.ctrlKey || event.metaKey || event.altKey) return;
  // Someone who tabbed to a control is using its own keys.
  if (key.length > 1 && event.target.matches("button:focus-visible, input:focus-visible")) return;
  event.preventDefault();
  act(() => KEYS[key](event.shiftKey));
});
// After the mouse has used a control, the keys belong to the page again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button, input")?.blur());

const CLICKS = {
  previous: () => open(source - 1),
  next: () => open(source + 1),
  accept: () => judge("accepted"),
  reject: () => judge("rejected"),
  reset: () => judge(""),
  more: () => { listedMost += PAGE; },
  export: async () => {
    const { count, folder } = await request(`export?threshold=${targets.threshold}`, {});
    say(`Exported ${count} to ${folder}`);
  },
};
for (const [id, action] of Object.entries(CLICKS)) element(id).onclick = () => act(action);
element("source").onchange = () => act(() => open(Number(element("source").value)));
element("scope").onchange = element("outcome").onchange = refresh;
element("low").oninput = element("high").oninput = element("frame").oninput = () => showFrame();
element("threshold").oninput = () => {
  targets.threshold = element("threshold").valueAsNumber;
  refresh();
};

document.title = element("title").textContent = `pinprick ${result.command}: ${result.model}`;
// Nothing under the run's own threshold was kept.
Object.assign(element("threshold"), { min: targets.threshold, value: targets.threshold });
result.sources.forEach((name, index) => element("source").add(new Option(`${targets.reviewed.has(index) ? "✓ " : ""}${name}`, index)));
if (inSequence) element("label").add(new Option("a new track", ""));
for (const name of inSequence ? new Set(targets.label) : result.classes) element("label").add(new Option(name, name));
element("classes").hidden = !inSequence && result.classes.length < 2;
element("scrubber").hidden = !inSequence;
element("outcome").hidden = result.command !== "evaluate";
stage.map.invalidateSize();
if (result.sources.length) act(() => open(0));
else say("This result has no images");
