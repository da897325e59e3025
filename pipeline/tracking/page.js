// What the review page shows, and its controls. Each control adds an edit, and `render` derives the rest.
"use strict";

const PAGE_LENGTH = 20;
const LEAST_DRAG = 4; // pixels on the screen; less is a click
const MAX_LISTED = 6;
const $ = (selector, within = document) => within.querySelector(selector);
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;
let matching = tracks;
let first = 0;
let cards = []; // {track, card, pictures, stretches} for the tracks in view
let selection = null; // {track, from, to}, as places in its strip
let waitingRender;

// Frames

// The frames that each tile stands for: those that are nearer to its picture than to any other.
function stretchesOf({ frames, shown }) {
  const stretches = shown.map(() => []);
  let place = 0;
  for (const frame of shown.length ? frames : []) {
    while (place + 1 < shown.length && 2 * frame > shown[place][0] + shown[place + 1][0]) place++;
    stretches[place].push(frame);
  }
  return stretches;
}

const cardOf = (track) => cards.find((one) => one.track === track);
const isDropped = (track, marks) => marks.dropped || isAllHidden(track, marks);
const isAllHidden = (track, marks) => track.frames.every((frame) => marks.hidden[frame]);

function timeOf(track, frame) {
  const seconds = track.seconds[track.frames.indexOf(frame)];
  return seconds === undefined ? `frame ${frame}` : `${seconds.toFixed(1)} s`;
}

function spanOf(track, frames) {
  return [...new Set([frames[0], frames.at(-1)])].map((frame) => timeOf(track, frame)).join(" to ");
}

// The frames with a box that the tracker starts from.
function promptsOf(track, { boxes }) {
  return ascending([...track.otherBoxes, ...Object.keys(boxes)]).filter((frame) => boxes[frame] !== null);
}

// Whether the model's boxes on this page were tracked from other boxes than these marks have.
function isOutdated(track, marks) {
  const [now, then] = [marks, track.marks].map((one) => promptsOf(track, one).map((frame) => [frame, one.boxes[frame]]));
  return !track.isTracked || JSON.stringify(now) !== JSON.stringify(then);
}

function selectedFrames() {
  const { track, from, to } = selection;
  return cardOf(track).stretches.slice(Math.min(from, to), Math.max(from, to) + 1).flat();
}

// Edits

function edit(track, name, change) {
  addEdits([[track, { name, ...change }]]);
  render();
}

function useOnly(track, name, frame, box) {
  const others = promptsOf(track, marksOf(logOf(track)));
  edit(track, name, { boxes: { ...setAll(others, null), [frame]: box } });
}

function setHidden(hidden) {
  const frames = selectedFrames();
  edit(selection.track, `${hidden ? "hide" : "unhide"} ${spanOf(selection.track, frames)}`, { hidden: setAll(frames, hidden) });
}

function dropOrKeep(track) {
  const marks = marksOf(logOf(track));
  if (!isDropped(track, marks)) return edit(track, "drop video", { dropped: true });
  edit(track, "keep video", { dropped: false, hidden: isAllHidden(track, marks) ? setAll(track.frames, false) : {} });
}

function discard() {
  addEdits(changed(logged()).map(({ track }) => [track, { name: "discard changes", reset: true, ...track.marks }]));
  render();
}

// Undo or redo, and show where.
function step(verb, found) {
  if (!found.length) return;
  toggle(found);
  const [{ track, edit }] = found;
  if (!cardOf(track) && matching.includes(track)) showPage(Math.floor(matching.indexOf(track) / PAGE_LENGTH) * PAGE_LENGTH);
  render(`${verb} “${edit.name}” in ${found.length > 1 ? `${found.length} videos` : track.labels.video}.`);
  const area = cardOf(track)?.card.getBoundingClientRect();
  if (area && (area.bottom < $("header").offsetHeight || area.top > innerHeight)) cardOf(track).card.scrollIntoView();
}

const undo = () => step("Undid", toUndo(logged()));
const redo = () => step("Redid", toRedo(logged()));

function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([saveFixes()], { type: "text/csv" }));
  link.download = "fixes.csv";
  link.click();
}

// Elements. A user's text goes in only as text.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const button = (className, onclick, ...children) => Object.assign(element("button", className, ...children), { onclick });

function frameElement(track, number, picture) {
  const image = Object.assign(new Image(), { src: `data:image/webp;base64,${picture}`, alt: "", decoding: "async" });
  const frame = element("span", "frame", image, element("span", "box"));
  frame.pixels = track.sizes[number] ?? track.size;
  frame.style.setProperty("--shape", (track.pixelAspect * frame.pixels[0]) / frame.pixels[1]);
  return frame;
}

function showBox(frame, box, kind) {
  const outline = Object.assign($(".box", frame), { hidden: !box, className: `box ${kind}` });
  ["left", "top", "width", "height"].forEach((side, i) => {
    if (box) outline.style[side] = `${(100 * box[i]) / frame.pixels[i % 2]}%`;
  });
}

function showFrame(frame, track, place, marks, outdated) {
  const [number, tracked] = track.shown[place];
  const drawn = marks.boxes[number];
  showBox(frame, drawn ?? (marks.hidden[number] ? null : tracked), drawn ? "drawn" : outdated ? "outdated" : "");
}

// In words, what holds for these frames.
function stateOf(track, frames, marks, outdated) {
  const part = (word, some, all) => some.length && (some.length < all.length ? `partly ${word}` : word);
  const visible = frames.filter((frame) => !marks.hidden[frame]);
  return [
    frames.some((frame) => marks.boxes[frame]) && "drawn",
    part("hidden", frames.filter((frame) => marks.hidden[frame]), frames),
    !outdated && part("not seen", visible.filter((frame) => track.notSeen.includes(frame)), visible),
  ].filter(Boolean).join(", ");
}

// Says which boxes count.
function renderPrompts(list, track, marks, outdated) {
  const prompts = promptsOf(track, marks);
  const sentences = [
    prompts.length === 1 && "1 box counts.",
    prompts.length > 1 && `${prompts.length} boxes count. Each frame follows the nearest, so all must be on the same object.`,
    outdated && "The next build tracks this video again.",
  ];
  const selected = selection?.track === track ? cardOf(track).stretches[selection.to] : [];
  const drawn = prompts.filter((frame) => marks.boxes[frame]);
  const listed = drawn.length > MAX_LISTED ? drawn.filter((frame) => selected.includes(frame)).slice(0, MAX_LISTED) : drawn;
  const items = listed.map((frame) => {
    const time = timeOf(track, frame);
    const only = button("", () => useOnly(track, `use only the box at ${time}`, frame, marks.boxes[frame]), "Use only this box");
    const remove = button("", () => edit(track, `remove the box at ${time}`, { boxes: { [frame]: null } }), "Remove");
    const item = element("span", "prompt", `Box at ${time}`, ...(prompts.length > 1 ? [only] : []), remove);
    item.dataset.frame = frame;
    return item;
  });
  list.classList.toggle("several", prompts.length > 1);
  list.replaceChildren(element("span", "", sentences.filter(Boolean).join(" ")), ...items);
}

function renderCard({ track, card, stretches }) {
  const log = logOf(track);
  const marks = marksOf(log);
  const [dropped, outdated, last] = [isDropped(track, marks), isOutdated(track, marks), inForce(log).at(-1)];
  const selected = selection?.track === track ? selection : null;
  $(".doubts", card).textContent = track.doubts.join(". ");
  $(".doubts", card).classList.toggle("settled", dropped || outdated);
  $(".drop", card).textContent = dropped ? "Keep video" : "Drop video";
  Object.assign($(".undo", card), { disabled: !last, title: last ? `Undo “${last.name}”` : "" });
  card.querySelectorAll(".tile").forEach((tile, place) => {
    const frames = stretches[place];
    showFrame($(".frame", tile), track, place, marks, outdated);
    tile.classList.toggle("dark", dropped || frames.every((frame) => marks.hidden[frame]));
    $(".state", tile).textContent = dropped ? "dropped" : stateOf(track, frames, marks, outdated);
    tile.ariaPressed = Boolean(selected && (place - selected.from) * (place - selected.to) <= 0);
  });
  card.querySelectorAll(".candidate").forEach((candidate, number) => {
    const [frame, box] = track.candidates[number];
    candidate.ariaPressed = promptsOf(track, marks).length === 1 && String(marks.boxes[frame]) === String(box);
    candidate.disabled = dropped;
  });
  $(".prompts", card).hidden = dropped;
  renderPrompts($(".prompts", card), track, marks, outdated);
}

function renderEditor() {
  $("#editor").hidden = !selection;
  if (!selection) return $("#large").replaceChildren();
  const { track, from, to } = selection;
  const [marks, frames] = [marksOf(logOf(track)), selectedFrames()];
  const outdated = isOutdated(track, marks);
  const state = isDropped(track, marks) ? "dropped" : stateOf(track, frames, marks, outdated);
  $("#selected").textContent = [spanOf(track, frames), state, track.labels.video].filter(Boolean).join(" · ");
  $("#from").selectedIndex = from;
  $("#to").selectedIndex = to;
  $("#hide").disabled = frames.every((frame) => marks.hidden[frame]);
  $("#unhide").disabled = !frames.some((frame) => marks.hidden[frame]);
  const frame = frameElement(track, track.shown[to][0], cardOf(track).pictures[to]);
  showFrame(frame, track, to, marks, outdated);
  frame.onpointerdown = (start) => start.button || drawBox(frame, track, track.shown[to][0], start);
  $("#large").replaceChildren(frame);
  $("#editor .prompts").hidden = isDropped(track, marks);
  renderPrompts($("#editor .prompts"), track, marks, outdated);
}

function render(news = "") {
  const all = logged();
  const count = changed(all).length;
  const absent = absentTracks().filter((track) => rowsOf(track.frames, marksOf(logOf(track))).length);
  const names = [...new Set(absent.map(({ labels }) => labels.video))];
  $("#status").textContent = news || (count ? `${counted(count, "video", "videos")} changed since this build` : "");
  $("#discard").disabled = !count;
  $("#undo").disabled = !toUndo(all).length;
  $("#redo").disabled = !toRedo(all).length;
  $("#warning").hidden = !Object.keys(unstored).length;
  $("#absent").hidden = !names.length;
  $("#absent").textContent =
    `fixes.csv also keeps the fixes of ${counted(names.length, "video", "videos")} not on this page: ` +
    `${names.slice(0, MAX_LISTED).join(", ")}${names.length > MAX_LISTED ? ", …" : ""}`;
  cards.forEach(renderCard);
  renderEditor();
  const state = { first, unstored };
  if (JSON.stringify(state) !== JSON.stringify(history.state)) history.replaceState(state, "");
}

// Controls

function drawBox(frame, track, number, start) {
  const area = frame.getBoundingClientRect();
  const point = (event) =>
    [(event.clientX - area.left) / area.width, (event.clientY - area.top) / area.height].map((share, i) =>
      Math.round(Math.min(Math.max(share, 0), 1) * frame.pixels[i]),
    );
  const boxTo = (event) => {
    const [[x, y], [u, v]] = [point(start), point(event)];
    return [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
  };
  frame.setPointerCapture(start.pointerId);
  frame.onpointermove = (event) => showBox(frame, boxTo(event), "drawn");
  frame.onpointercancel = renderEditor;
  frame.onpointerup = (end) => {
    const box = boxTo(end);
    const dragged = Math.min(Math.abs(end.clientX - start.clientX), Math.abs(end.clientY - start.clientY));
    if (dragged < LEAST_DRAG || box[2] <= 1 || box[3] <= 1) return renderEditor();
    edit(track, `draw a box at ${timeOf(track, number)}`, { boxes: { [number]: box } });
  };
}

function select(track, from, to) {
  if (track && track !== selection?.track)
    for (const end of ["#from", "#to"]) $(end).replaceChildren(...track.shown.map(([frame]) => new Option(timeOf(track, frame))));
  selection = track && { track, from, to };
  render();
  if (!track) return;
  // The page moves only if the tile is out of view, or under the editor of a narrow window.
  const tile = cardOf(track).card.querySelectorAll(".tile")[to];
  tile.style.scrollMarginBottom = getComputedStyle($("#editor")).position === "fixed" ? `${$("#editor").offsetHeight + 4}px` : "";
  tile.scrollIntoView({ block: "nearest" });
}

function newCard(track) {
  const card = $("#card").content.firstElementChild.cloneNode(true);
  const pictures = document.getElementById(`strip-${tracks.indexOf(track)}`)?.textContent.split(" ") ?? [];
  const stretches = stretchesOf(track);
  $("h2", card).textContent = track.labels.video;
  $(".labels", card).textContent = track.labels.object;
  if (!track.shown.length) $(".strip", card).textContent = "Only the most doubtful videos have pictures here.";
  track.shown.forEach(([frame], place) => {
    const click = (event) => select(track, event.shiftKey && selection?.track === track ? selection.from : place, place);
    const tile = button("tile", click, frameElement(track, frame, pictures[place]), element("span", "state"), timeOf(track, frame));
    tile.title = `Frame ${frame}${stretches[place].length > 1 ? `, for ${spanOf(track, stretches[place])}` : ""}`;
    $(".strip", card).append(tile);
  });
  $(".candidates", card).hidden = !track.candidates.length;
  track.candidates.forEach(([frame, box], number) => {
    const picture = frameElement(track, frame, pictures[track.shown.findIndex(([shown]) => shown === frame)]);
    showBox(picture, box, "");
    const choose = () => candidate.ariaPressed === "true" || useOnly(track, `follow candidate ${number + 1}`, frame, box);
    const candidate = button("candidate", choose, picture, "Follow this");
    candidate.ariaLabel = `Follow candidate ${number + 1}, at ${timeOf(track, frame)}`;
    $(".candidates", card).append(candidate);
  });
  $(".drop", card).onclick = () => dropOrKeep(track);
  $(".undo", card).onclick = () => step("Undid", toUndo([{ track, log: logOf(track) }]));
  return { track, card, pictures, stretches };
}

function showPage(start) {
  selection = null;
  first = start < matching.length ? start : 0;
  cards = matching.slice(first, first + PAGE_LENGTH).map(newCard);
  $("main").replaceChildren(...cards.map(({ card }) => card));
  $("#place").textContent = cards.length ? `${first + 1} to ${first + cards.length} of ${matching.length}` : "No video";
  $("#previous").disabled = !first;
  $("#next").disabled = first + PAGE_LENGTH >= matching.length;
  render();
}

function turn(pages) {
  showPage(first + pages * PAGE_LENGTH);
  scrollTo(0, 0);
}

$("#save").onclick = save;
$("#undo").onclick = undo;
$("#redo").onclick = redo;
$("#discard").onclick = discard;
$("#previous").onclick = () => turn(-1);
$("#next").onclick = () => turn(1);
$("#hide").onclick = () => setHidden(true);
$("#unhide").onclick = () => setHidden(false);
$("#close").onclick = () => select(null);
$("#from").onchange = $("#to").onchange = () => select(selection.track, $("#from").selectedIndex, $("#to").selectedIndex);
$("#filter").oninput = ({ target }) => {
  const plain = (text) => text.normalize("NFC").toLowerCase();
  matching = tracks.filter(({ labels }) => plain(`${labels.video} ${labels.object}`).includes(plain(target.value)));
  showPage(0);
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input")) return;
  // On a keyboard without Latin letters, the shortcut goes by the key's place.
  const letter = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  if ((event.ctrlKey || event.metaKey) && !event.altKey && (letter === "z" || letter === "y")) {
    event.preventDefault();
    return letter === "y" || event.shiftKey ? redo() : undo();
  }
  if (!selection) return;
  const { track, from, to } = selection;
  const place = to + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "Escape") select(null);
  else if (track.shown[place] && !event.target.matches("select")) select(track, event.shiftKey ? from : place, place);
});
// Another tab has edited, or Back has brought this one out of the browser's cache.
for (const name of ["storage", "pageshow"])
  addEventListener(name, () => {
    clearTimeout(waitingRender);
    waitingRender = setTimeout(render);
  });
// Chromium now and then loses a local file's storage if a script touches it while the page loads.
addEventListener("load", () =>
  setTimeout(() => {
    openStorage();
    $("main").inert = $("#save").disabled = false;
    render();
  }, 200),
);
showPage(history.state?.first ?? 0);
