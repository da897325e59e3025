// The review page. A mark on a frame is a box, "hidden", or "model", which hands the frame back to the model.
// `marks` came with the page, from the box files. `edits` lie over them, and are kept in the browser's storage.
"use strict";

const PAGE_LENGTH = 20;
const LEAST_DRAG = 4; // pixels on the screen; less is a click
const tracks = JSON.parse(document.getElementById("tracks").textContent);
const $ = (selector, within = document) => within.querySelector(selector);
const same = (a, b) => JSON.stringify(a ?? "model") === JSON.stringify(b ?? "model");
let matching = tracks;
let first = 0;
let selection = null; // {track, from, to}, as places in its strip
let storageOpen = false;

// Edits

function storedEdits(track) {
  try {
    return JSON.parse(localStorage.getItem(`objectplay:${track.id}`)) ?? {};
  } catch {
    return {};
  }
}

function storeEdits(track) {
  // Once a saved edit has come back with the page, it is an edit no longer.
  for (const frame in track.edits) if (same(track.edits[frame], track.marks[frame])) delete track.edits[frame];
  if (!storageOpen) return;
  try {
    if (isEdited(track)) localStorage.setItem(`objectplay:${track.id}`, JSON.stringify(track.edits));
    else localStorage.removeItem(`objectplay:${track.id}`);
  } catch {
    $("#warning").hidden = false;
  }
}

// The tab's history outlasts a reload, whatever becomes of the storage.
function remember() {
  const edits = Object.fromEntries(tracks.filter(isEdited).map((track) => [track.id, track.edits]));
  history.replaceState({ first, edits }, "");
}

function openStorage() {
  storageOpen = true;
  for (const track of tracks) {
    track.edits = { ...storedEdits(track), ...track.edits };
    if (!isEdited(track)) continue;
    storeEdits(track);
    refresh(track);
  }
  remember();
  $("#save").disabled = false;
}

const isEdited = (track) => Object.keys(track.edits).length > 0;
const markAt = (track, frame) => track.edits[frame] ?? track.marks[frame];
const isDropped = (track) => track.frames.every((frame) => markAt(track, frame) === "hidden");
const framesOf = (track) => [...new Set([...track.frames, ...Object.keys(track.edits).map(Number)])].sort((a, b) => a - b);

function mark(track, frames, value) {
  for (const frame of frames) track.edits[frame] = value;
  storeEdits(track);
  refresh(track);
  remember();
}

function selectedFrames({ track, from, to }) {
  const [start, end] = [Math.min(from, to), Math.max(from, to)].map((place) => track.shown[place][0]);
  return framesOf(track).filter((frame) => start <= frame && frame <= end);
}

// fixes.csv

function cell(value) {
  const text = typeof value === "string" ? value.replace(/^[=+\-@\t\r]/, "'$&") : String(value);
  return /[",;\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function fixes() {
  const fixed = tracks.filter((track) => isEdited(track) || Object.keys(track.marks).length);
  // A split or a motion that only some have is known from where it came from.
  const columns = Object.keys(tracks[0].labels).filter((name) => tracks.every((track) => track.labels[name]));
  const rows = [[...columns, "frame", "left", "top", "width", "height", "box_source"]];
  for (const track of fixed) {
    let previous;
    for (const frame of framesOf(track)) {
      // Two empty rows in a row would hide all between them, so each hidden stretch is ended.
      const value = markAt(track, frame) ?? (previous === "hidden" ? "model" : undefined);
      previous = value;
      if (value === undefined) continue;
      const box = Array.isArray(value) ? value : ["", "", "", ""];
      rows.push([...columns.map((name) => track.labels[name]), frame, ...box, value === "model" ? "tracked" : "annotated"]);
    }
  }
  return `\ufeff${rows.map((row) => row.map(cell).join(",")).join("\n")}\n`;
}

function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([fixes()], { type: "text/csv" }));
  link.download = "fixes.csv";
  link.click();
}

// Drawing

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function frameElement(track, picture) {
  const image = Object.assign(new Image(), { src: `data:image/webp;base64,${picture}`, alt: "", decoding: "async" });
  const frame = element("span", "frame", image, element("span", "box"));
  frame.style.aspectRatio = track.shape;
  return frame;
}

function showBox(frame, track, box, drawn) {
  const outline = $(".box", frame);
  outline.hidden = !box;
  outline.classList.toggle("drawn", drawn);
  ["left", "top", "width", "height"].forEach((side, i) => {
    if (box) outline.style[side] = `${(100 * box[i]) / track.size[i % 2]}%`;
  });
}

// Returns a word for the frame's state.
function showFrame(frame, track, place) {
  const [number, , tracked] = track.shown[place];
  const value = markAt(track, number);
  const drawn = Array.isArray(value);
  const box = drawn ? value : value === "hidden" ? null : tracked;
  showBox(frame, track, box, drawn);
  frame.classList.toggle("hidden", !box);
  return drawn ? "drawn" : value === "hidden" ? "hidden" : box ? "" : "not seen";
}

function refresh(track) {
  const edited = tracks.filter(isEdited).length;
  $("#status").textContent = edited ? `Edited since this page was made: ${edited}` : "";
  const { card } = track;
  if (!card) return;
  const dropped = isDropped(track);
  const selected = selection?.track === track ? selection : null;
  $(".doubts", card).textContent = dropped ? "Dropped" : track.doubts.join(". ");
  $(".drop", card).textContent = dropped ? "Keep video" : "Drop video";
  $(".undo", card).hidden = !isEdited(track);
  card.querySelectorAll(".tile").forEach((tile, place) => {
    const state = showFrame($(".frame", tile), track, place);
    tile.lastChild.textContent = `${track.shown[place][1].toFixed(1)} s ${state}`;
    tile.ariaPressed = Boolean(selected && (place - selected.from) * (place - selected.to) <= 0);
  });
  $(".editor", card).hidden = !selected;
  if (selected) {
    $(".from", card).selectedIndex = selected.from;
    $(".to", card).selectedIndex = selected.to;
    $(".large", card).replaceChildren(largeFrame(track, selected.to));
  }
}

function largeFrame(track, place) {
  const frame = frameElement(track, track.pictures[place]);
  frame.style.width = `min(100%, ${55 * track.shape}vh)`;
  showFrame(frame, track, place);
  frame.onpointerdown = (start) => {
    if (start.button) return;
    const area = frame.getBoundingClientRect();
    const point = (event) =>
      [(event.clientX - area.left) / area.width, (event.clientY - area.top) / area.height].map((share, i) =>
        Math.round(Math.min(Math.max(share, 0), 1) * track.size[i]),
      );
    const boxTo = (event) => {
      const [[x, y], [u, v]] = [point(start), point(event)];
      return [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
    };
    frame.setPointerCapture(start.pointerId);
    frame.onpointermove = (event) => showBox(frame, track, boxTo(event), true);
    frame.onpointercancel = () => refresh(track);
    frame.onpointerup = (end) => {
      const box = boxTo(end);
      const dragged = Math.min(Math.abs(end.clientX - start.clientX), Math.abs(end.clientY - start.clientY));
      if (dragged >= LEAST_DRAG && box[2] > 1 && box[3] > 1) mark(track, [track.shown[place][0]], box);
      else refresh(track);
    };
  };
  return frame;
}

function select(track, from, to) {
  const before = selection?.track;
  selection = track && { track, from, to };
  if (before && before !== track) refresh(before);
  if (!track) return;
  refresh(track);
  $(".editor", track.card).scrollIntoView({ block: "nearest" });
}

function cardOf(track) {
  const card = (track.card = $("#card").content.firstElementChild.cloneNode(true));
  track.pictures = document.getElementById(`strip-${track.place}`)?.textContent.split(" ") ?? [];
  $("h2", card).textContent = track.labels.video;
  $(".labels", card).textContent = track.labels.object;
  if (!track.shown.length) $(".strip", card).textContent = "Only the most doubtful videos have pictures here.";
  track.shown.forEach(([number, seconds], place) => {
    const tile = element("button", "tile", frameElement(track, track.pictures[place]), element("span", ""));
    tile.title = `Frame ${number}`;
    tile.onclick = (event) => select(track, event.shiftKey && selection?.track === track ? selection.from : place, place);
    $(".strip", card).append(tile);
    for (const end of [".from", ".to"]) $(end, card).append(new Option(`${seconds.toFixed(1)} s`));
  });
  $(".from", card).onchange = $(".to", card).onchange = () =>
    select(track, $(".from", card).selectedIndex, $(".to", card).selectedIndex);
  $(".hide", card).onclick = () => mark(track, selectedFrames(selection), "hidden");
  $(".clear", card).onclick = () => mark(track, selectedFrames(selection), "model");
  $(".close", card).onclick = () => select(null);
  $(".drop", card).onclick = () => mark(track, framesOf(track), isDropped(track) ? "model" : "hidden");
  $(".undo", card).onclick = () => {
    track.edits = {};
    mark(track, []);
  };
  refresh(track);
  return card;
}

function showPage(start) {
  selection = null;
  for (const track of tracks) track.card = track.pictures = null;
  first = start < matching.length ? start : 0;
  const page = matching.slice(first, first + PAGE_LENGTH);
  $("main").replaceChildren(...page.map(cardOf));
  $("#place").textContent = page.length ? `${first + 1} to ${first + page.length} of ${matching.length}` : "No video";
  $("#previous").disabled = !first;
  $("#next").disabled = first + PAGE_LENGTH >= matching.length;
}

function turn(pages) {
  showPage(first + pages * PAGE_LENGTH);
  remember();
  scrollTo(0, 0);
}

tracks.forEach((track, place) => {
  track.place = place;
  track.edits = history.state?.edits[track.id] ?? {};
  storeEdits(track);
});
$("#save").onclick = save;
$("#previous").onclick = () => turn(-1);
$("#next").onclick = () => turn(1);
$("#filter").oninput = ({ target }) => {
  const plain = (text) => text.normalize("NFC").toLowerCase();
  matching = tracks.filter(({ labels }) => plain(`${labels.video} ${labels.object}`).includes(plain(target.value)));
  showPage(0);
};
addEventListener("keydown", (event) => {
  if (!selection || event.target.matches("input, select")) return;
  const { track, from, to } = selection;
  const place = to + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "Escape") select(null);
  else if (track.shown[place]) select(track, event.shiftKey ? from : place, place);
});
// The same page may be open in another tab.
addEventListener("storage", ({ key }) => {
  for (const track of tracks.filter(({ id }) => key === `objectplay:${id}`)) {
    track.edits = storedEdits(track);
    refresh(track);
    remember();
  }
});
// Chromium now and then loses a local file's storage if a script touches it while the page loads.
addEventListener("load", () => setTimeout(openStorage, 200));
showPage(history.state?.first ?? 0);
