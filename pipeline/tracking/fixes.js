// From a track's marks to the rows of fixes.csv. Nothing here knows of the page or the browser's storage.
//
// Marks are three layers, and no layer changes another:
//   boxes    {frame: box}. null removes the box that an earlier box file may have on that frame.
//   hidden   {frame: boolean}
//   dropped  boolean
// An edit sets some of their entries. One with `reset` starts from no marks.
"use strict";

const NO_MARKS = { boxes: {}, hidden: {}, dropped: false };
const ascending = (frames) => [...new Set(frames.map(Number))].sort((a, b) => a - b);
const setAll = (frames, value) => Object.fromEntries(frames.map((frame) => [frame, value]));

function applied(marks, edit) {
  const before = edit.reset ? NO_MARKS : marks;
  return {
    boxes: { ...before.boxes, ...edit.boxes },
    hidden: { ...before.hidden, ...edit.hidden },
    dropped: edit.dropped ?? before.dropped,
  };
}

// Each is [frame, box or null, box_source]. completion.py reads them.
function rowsOf(frames, { boxes, hidden, dropped }) {
  const rows = [];
  let needsRow = dropped; // to say that it is dropped, or to end a stretch: all between two hidden rows is hidden
  for (const frame of ascending([...frames, ...Object.keys(boxes), ...Object.keys(hidden)])) {
    const box = boxes[frame] ?? null;
    if (hidden[frame]) rows.push([frame, box, box ? "hidden" : "annotated"]);
    else if (needsRow || frame in boxes) rows.push([frame, box, dropped ? "dropped" : box ? "annotated" : "tracked"]);
    needsRow = Boolean(hidden[frame]);
  }
  return rows;
}

// An FNV-1a hash of the boxes, the hidden frames and whether the video is dropped, as fixes.csv gives them.
function signature(frames, marks) {
  const rows = rowsOf(frames, marks);
  const dropped = rows.some(([, , source]) => source === "dropped");
  const text = JSON.stringify([dropped, rows.filter(([, box, source]) => box || source === "annotated")]);
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash;
}

// Text stays text in a spreadsheet.
function cell(value) {
  const text = typeof value === "string" ? value.replace(/^[=+\-@\t\r]/, "'$&") : String(value);
  return /[",;\t\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// Takes {labels, frames, marks} for each track, with or without fixes.
function fixesFile(tracks) {
  // A split or a motion that only some have is known from where it came from.
  const columns = Object.keys(tracks[0].labels).filter((name) => tracks.every(({ labels }) => labels[name]));
  const rows = tracks.flatMap(({ labels, frames, marks }) =>
    rowsOf(frames, marks).map(([frame, box, source]) => [
      ...columns.map((name) => labels[name]),
      frame,
      ...(box ?? ["", "", "", ""]),
      source,
    ]),
  );
  const header = [...columns, "frame", "left", "top", "width", "height", "box_source"];
  return `\ufeff${[header, ...rows].map((row) => row.map(cell).join(",")).join("\n")}\n`;
}
