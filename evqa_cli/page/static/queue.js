// The result on the screen and its place in the queue: opening, keeping drafts, saving and deleting.

import { renderBoxes } from "./boxes.js";
import { $, say, setOptions, setValue } from "./dom.js";
import { renderFields, revealThing } from "./fields.js";
import { allBoxes, editing, isLoose, ownerOf } from "./form.js";
import { photoUrl, post, postInTurn } from "./requests.js";

const DRAFT_DELAY = 200; // in milliseconds, after the last edit
const STATES = {
  waiting: ["To review", ""],
  accepted: ["Saved, as it was", "good"],
  corrected: ["Saved, corrected", "good"],
  saved: ["Saved", "good"],
  deleted: ["Deleted", "bad"],
};
const number = (count) => count.toLocaleString("en");

/** `view` is the server's last word on the queue. `photo` may be an upload that has no result yet. */
export const screen = { view: null, item: null, photo: null, actions: 0 };

export const currentEdit = () => ({ id: screen.item.id, revision: screen.item.revision, form: structuredClone(editing.form) });
const isEdited = () => Boolean(screen.item) && JSON.stringify(editing.form) !== JSON.stringify(screen.item.form);

export function render() {
  const { view, item, photo } = screen;
  const { All: all, "To review": waiting, "Unsaved edits": unsaved } = view.counts;
  const tally = `${number(all - waiting)} of ${number(all)} reviewed${unsaved ? ` · ${number(unsaved)} unsaved` : ""}`;
  $("tally").textContent = all ? tally : "Nothing leaves this computer";
  Object.assign($("progress"), { max: all || 1, value: all - waiting });
  const filters = Object.keys(view.counts);
  setOptions($("show"), filters.map((name) => `${name} (${number(view.counts[name])})`), filters);
  $("show").value = view.show;
  $("position").textContent = `${item && view.position ? number(view.position) : "–"} of ${number(view.shown)}`;
  $("previous").disabled = !previousId();
  $("next").disabled = !view.next;
  $("train-command").textContent = view.trainCommand;

  $("frame").hidden = !photo?.key;
  $("welcome").hidden = Boolean(photo?.key);
  $("first-steps").hidden = all > 0;
  $("welcome-text").textContent = photo?.problem ?? (all ? "No result passes this filter." : "Drop in a photo, ask it a question, and see the reasons.");
  $("result").hidden = !item;
  $("save").disabled = !item;
  $("delete").disabled = !item || item.status === "deleted";
  if (item) renderFacts(item);
  renderFields();
  renderBoxes();
}

function renderFacts(item) {
  const [state, tone] = isEdited() && item.status !== "deleted" ? ["Edited, not saved", "warn"] : STATES[item.status];
  Object.assign($("state"), { textContent: state, className: tone });
  $("score").textContent = item.score === null ? "" : `Score ${item.score.toFixed(2)}`;
  Object.assign($("photo-name"), { textContent: item.isAsked ? "" : item.photoName, title: `${item.photoName}, id ${item.id}` });
  $("question").textContent = item.question;
  setOptions($("choices"), item.choices);
  for (const field of ["answer", "rationale"]) {
    const isKept = item.others[field] && editing.form[field] === item.form[field];
    $(`other-${field}s`).textContent = isKept ? `Saved with it, unless you change it: ${item.others[field]}` : "";
  }
  $("save-label").textContent = item.status === "deleted" ? "Restore" : isEdited() ? "Save" : "Accept";
  $("undo").disabled = !isEdited();
  $("reliance").disabled = !allBoxes().length;
}

/** From an upload without a result, the way back is the result that it replaced. */
const previousId = () => (screen.item ? screen.view.previous : screen.view.item?.id);

/** The photo is decoded first, so that it never stands beside another result's words or boxes. */
export async function present(view, item = view.item, photo = item?.photo) {
  if (photo?.key && photo.key !== screen.photo?.key) {
    const image = Object.assign($("photo").cloneNode(), { src: photoUrl(photo.key) });
    await image.decode();
    $("photo").replaceWith(image);
    $("frame").style.setProperty("--ratio", photo.size[0] / photo.size[1]);
  }
  if (item?.id !== screen.item?.id) $("panel").scrollTop = 0;
  if ($("boxes").contains(document.activeElement)) document.activeElement.blur();
  Object.assign(screen, { view, item, photo });
  const form = item && structuredClone(item.draft ?? item.form);
  const verdicts = item && !item.draft ? item.reliance : {};
  Object.assign(editing, { form, verdicts, question: item?.question, size: photo?.size, selected: null });
  render();
  view.upcomingPhotos.forEach((key) => fetch(photoUrl(key)).catch(() => {})); // the server then has them ready
}

/** Run one step that replaces or saves the form. A second is ignored until its outcome is on the screen. */
export async function step(work, failure = "") {
  if (editing.isLocked) return;
  editing.isLocked = true;
  document.body.ariaBusy = "true";
  screen.actions += 1;
  try {
    await sendDraft();
    await work();
  } catch (error) {
    complain(error, failure);
  } finally {
    editing.isLocked = false;
    document.body.ariaBusy = "false";
  }
}

export function complain(error, failure = "") {
  say(`${failure}${error.message}.`, { isProblem: true });
}

let draftTimer = null;
let isDraftDue = false;

async function sendDraft(send = postInTurn) {
  clearTimeout(draftTimer);
  if (!isDraftDue) return;
  isDraftDue = false;
  try {
    screen.view.counts = (await send("draft", currentEdit())).counts;
  } catch (error) {
    isDraftDue = true;
    throw error;
  }
  render();
}

document.addEventListener("form-changed", () => {
  screen.actions += 1;
  editing.verdicts = {};
  if (!allBoxes().includes(editing.selected)) editing.selected = null;
  say("");
  render();
  isDraftDue = true;
  clearTimeout(draftTimer);
  draftTimer = setTimeout(() => sendDraft().catch((error) => complain(error, "Your edits are not kept: ")), DRAFT_DELAY);
});

document.addEventListener("box-selected", () => {
  render();
  if (editing.selected) revealThing(ownerOf(editing.selected));
});

for (const leaving of ["beforeunload", "pagehide"]) addEventListener(leaving, () => sendDraft(post).catch(() => {}));

export const start = () =>
  step(async () => {
    const view = await postInTurn("start");
    editing.palette = view.palette;
    setValue($("search"), view.search);
    await present(view);
  });

export const open = (id, message = "") =>
  step(async () => {
    await present(await postInTurn("open", { id }));
    say(message);
  });

export const openPrevious = () => previousId() && open(previousId());
export const openNext = () => screen.view.next && open(screen.view.next);

export const narrow = () =>
  step(async () => {
    let search;
    while (search !== $("search").value) {
      search = $("search").value; // it may be typed on while the server is asked
      await present(await postInTurn("filter", { show: $("show").value, search }));
    }
    say("");
  });

/** Save or delete, and go on to the next result that waits. */
function decide(route, failure) {
  return step(async () => {
    const { question, isAsked } = screen.item;
    const loose = editing.form.things.find(isLoose);
    if (loose && route === "save") revealThing(loose);
    const view = await postInTurn(route, currentEdit());
    const done = { accepted: "Accepted", deleted: "Deleted" }[view.item.status] ?? "Saved";
    const next = !isAsked && view.nextWaiting;
    // The decision stands even if the next result cannot be opened.
    await present((next && (await postInTurn("open", { id: next }).catch(() => null))) || view);
    const isFinished = !view.counts["To review"] && view.counts.Saved > 0;
    say(isFinished ? `${done}. Train on all ${number(view.counts.Saved)} with: ${view.trainCommand}` : `${done}: ${question}`);
  }, failure);
}

export const save = () => screen.item && decide("save", "Not saved: ");
export const remove = () => screen.item && screen.item.status !== "deleted" && decide("delete", "Not deleted: ");
