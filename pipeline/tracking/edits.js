// Each track's list of edits, in the browser's storage, which all tabs and all rounds of the page share.
// A round is: save fixes.csv, build again, open the new page. The storage is read anew each time, so no tab has a stale copy.
//
// A track's log is {labels, frames, made, base, edits, known}:
//   made   when the newest page that has the track was written
//   base   the marks that the edits start from
//   edits  each with a `name`, its `order` among all edits, and perhaps `undone` (likewise an order) and `saved`
//   known  the signatures of the base and of all that was saved
"use strict";

const { tracks, unusedFixes } = JSON.parse(document.getElementById("tracks").textContent);
const MADE = Math.min(Date.parse(document.lastModified), Date.now()); // the file's date, as its content has none
const MAX_MARKS_STORED = 1e6; // characters of unedited marks. The storage has about five million, for all local files.
// What the storage refused. The tab's history keeps it over a reload.
const unstored = structuredClone(history.state?.unstored ?? {});
let storageOpen = false;

function read(key) {
  try {
    return structuredClone(unstored[key]) ?? (storageOpen ? JSON.parse(localStorage.getItem(`objectplay:2:${key}`)) : null);
  } catch {
    return null;
  }
}

function write(key, value) {
  try {
    localStorage.setItem(`objectplay:2:${key}`, JSON.stringify(value));
    delete unstored[key];
  } catch {
    unstored[key] = value;
  }
}

function newLog({ labels, frames, marks }) {
  return { labels, frames, made: MADE, base: marks, edits: [], known: [signature(frames, marks)] };
}

const logOf = (track) => read(track.id) ?? newLog(track);
const inForce = (log) => log.edits.filter((edit) => !edit.undone);
const marksOf = (log) => inForce(log).reduce(applied, log.base);

// A newer page whose marks this browser has saved goes on with the same list, so undo reaches earlier rounds.
// Other marks come from another browser or a text editor. They take the place of the edits that were saved.
function adopt(track, log) {
  if (MADE < log.made) return log;
  const fresh = newLog(track);
  if (log.known.includes(fresh.known[0])) return { ...fresh, base: log.base, edits: log.edits, known: log.known };
  return { ...fresh, edits: inForce(log).filter((edit) => !edit.saved) };
}

function openStorage() {
  storageOpen = true;
  let room = MAX_MARKS_STORED;
  for (const track of tracks) {
    const log = read(track.id);
    if (log) write(track.id, adopt(track, log));
    // A tab of an earlier round has to know of these marks too.
    else if (rowsOf(track.frames, track.marks).length && (room -= JSON.stringify(newLog(track)).length) > 0)
      write(track.id, newLog(track));
  }
  // Pages that have a track in common are rounds of one review.
  const own = new Set(tracks.map(({ id }) => id));
  const { true: rounds = [], false: others = [] } = Object.groupBy(read("reviews") ?? [], (ids) => ids.some((id) => own.has(id)));
  write("reviews", [...others, [...new Set([...own, ...rounds.flat()])]]);
}

// The videos that have fixes and are not on this page: excluded, deleted, or added since.
// As for the page's own tracks, `marks` are those that came with the page.
function absentTracks() {
  const own = new Set(tracks.map(({ id }) => id));
  const shown = new Set(tracks.map(({ labels }) => labels.video));
  const review = read("reviews")?.find((ids) => ids.includes(tracks[0].id)) ?? [];
  const logs = review.flatMap((id) => {
    const log = !own.has(id) && read(id);
    return log && !shown.has(log.labels.video) ? [{ ...log, id }] : [];
  });
  const byVideo = Map.groupBy(logs, ({ labels }) => labels.video);
  const stored = [...byVideo].flatMap(([video, ofVideo]) => {
    // A name may have stood for several videos in turn.
    const newest = ofVideo.filter((log) => ofVideo.every(({ made }) => made <= log.made));
    const given = unusedFixes.filter(({ labels }) => labels.video === video);
    return newest.map(({ id, labels, frames }) => {
      const same = given.find((fix) => newest.length === 1 || fix.labels.object === labels.object);
      return { id, labels, frames, marks: same?.marks ?? NO_MARKS };
    });
  });
  return [...stored, ...unusedFixes.filter(({ labels }) => !byVideo.has(labels.video))];
}

// Every track that has a log, with it.
function logged() {
  return [...tracks, ...absentTracks()].flatMap((track) => {
    const log = track.id && read(track.id);
    return log ? [{ track, log }] : [];
  });
}

const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b ?? 0), 0);
const nextOrder = () => 1 + greatest(logged().flatMap(({ log }) => log.edits.flatMap((edit) => [edit.order, edit.undone])));

// Takes [track, edit] pairs, which are undone together.
function addEdits(edits) {
  const order = nextOrder();
  for (const [track, edit] of edits) {
    const log = logOf(track);
    write(track.id, { ...log, edits: [...inForce(log), { ...edit, order }] });
  }
}

// The {track, log, edit} whose edit has the greatest `key`.
function latest(among, key) {
  const all = among.flatMap(({ track, log }) => log.edits.map((edit) => ({ track, log, edit })));
  const most = greatest(all.map(({ edit }) => key(edit)));
  return all.filter(({ edit }) => most && key(edit) === most);
}

const toUndo = (among) => latest(among, (edit) => (edit.undone ? 0 : edit.order));
const toRedo = (among) => latest(among, (edit) => edit.undone);

// Undoes what `toUndo` gave, or redoes what `toRedo` gave.
function toggle(found) {
  const order = nextOrder();
  for (const { track, log, edit } of found) {
    Object.assign(edit, edit.undone ? { order, undone: undefined } : { undone: order });
    write(track.id, log);
  }
}

// Those whose marks are not the ones that this page was built with.
function changed(among) {
  return among.filter(({ track, log }) => signature(log.frames, marksOf(log)) !== signature(track.frames, track.marks));
}

function saveFixes() {
  for (const { track, log } of logged()) {
    for (const edit of inForce(log)) edit.saved = true;
    write(track.id, { ...log, known: [...new Set([...log.known, signature(log.frames, marksOf(log))])] });
  }
  const logs = [...tracks, ...absentTracks()].map(logOf);
  return fixesFile(logs.map((log) => ({ ...log, marks: marksOf(log) })));
}
