// Buttons, keys and dropped files.

import { ask, checkReliance, tryExample, upload } from "./asking.js";
import { addNewBox, focusNextBox } from "./boxes.js";
import { $ } from "./dom.js";
import { changed, editing, select } from "./form.js";
import { narrow, openNext, openPrevious, remove, save, screen, start } from "./queue.js";

function undo() {
  editing.form = structuredClone(screen.item.form);
  changed();
}

function edit(field) {
  $(field).focus();
  if (field === "answer") $(field).select();
}

const BUTTONS = {
  save,
  undo,
  delete: remove,
  previous: openPrevious,
  next: openNext,
  reliance: checkReliance,
  example: tryExample,
  choose: () => $("file").click(),
  "choose-first": () => $("file").click(),
  "help-button": () => $("help").showModal(),
};
const KEYS = {
  a: save,
  d: remove,
  arrowleft: openPrevious,
  arrowright: openNext,
  e: () => edit("answer"),
  r: () => edit("rationale"),
  q: () => edit("new-question"),
  b: focusNextBox,
  n: () => editing.form && editing.size && addNewBox(),
  "?": BUTTONS["help-button"],
};

for (const [id, action] of Object.entries(BUTTONS)) {
  $(id).addEventListener("click", (event) => {
    // The second click of a double click would decide on a result that the user has not seen.
    const isDecision = action === save || action === remove;
    if (!isDecision || event.detail < 2) action();
  });
}
$("show").addEventListener("change", narrow);
$("search").addEventListener("input", narrow);
$("ask-form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
$("file").addEventListener("change", () => {
  const [file] = $("file").files;
  $("file").value = ""; // so that the same file can be chosen again
  if (file) upload(file);
});

document.addEventListener("keydown", (event) => {
  if ($("help").open || !event.key) return;
  const key = event.key.toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea");
  let action = !isTyping && !hasModifier && KEYS[key];
  if (key === "enter" && hasModifier) action = save;
  if (key === "escape") {
    document.activeElement.blur();
    select(null);
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) action();
});

// Without these the browser would leave the page to show a dropped photo.
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});

start();
