// The panel's fields: the answer, the rationale with its marks, and the list of things.

import { $, indexOf, renderEach, setOptions, setValue } from "./dom.js";
import * as form from "./form.js";
import { editing } from "./form.js";

const rowOf = (thing) => $("things").children[editing.form.things.indexOf(thing)];
const thingAt = (element) => editing.form.things[indexOf(element.closest("li"))];
const isDoubted = (thing) => thing.absent || thing.unsupported;

export function renderFields() {
  if (!editing.form) return;
  const { answer, rationale, things, nothing_there: nothingThere } = editing.form;
  setValue($("answer"), answer);
  setValue($("rationale"), rationale);
  renderMarks();
  renderEach($("things"), $("thing-template"), things, renderThing);
  const words = (rationale || editing.question).match(/[\p{L}\p{N}]{3,}/gu) ?? [];
  const doubted = things.filter((thing) => thing.unsupported && form.spanOf(thing)).map((thing) => thing.phrase);
  setOptions($("words"), [...new Set([...doubted, ...words])]);
  $("doubts").textContent = doubted.length ? `${doubted.length} unsupported` : "";
  $("nothing-there").checked = nothingThere;
  $("nothing-there").parentElement.hidden = form.allBoxes().length > 0;
}

function renderMarks() {
  const { rationale, things } = editing.form;
  const placed = things.filter((thing) => (thing.boxes.length || isDoubted(thing)) && form.spanOf(thing));
  const pieces = [];
  let done = 0;
  for (const thing of placed.sort((a, b) => form.spanOf(a)[0] - form.spanOf(b)[0])) {
    const [start, end] = form.spanOf(thing);
    if (start < done) continue;
    const mark = document.createElement("mark");
    mark.textContent = rationale.slice(start, end);
    mark.classList.toggle("doubted", isDoubted(thing));
    mark.style.setProperty("--colour", form.colourOf(thing));
    pieces.push(rationale.slice(done, start), mark);
    done = end;
  }
  $("marks").replaceChildren(...pieces, `${rationale.slice(done)}\n`);
}

/** The thing's label in words, and whether it needs the user's attention. */
function labelOf(thing) {
  const count = thing.boxes.length;
  const boxes = count === 1 ? "1 box" : `${count} boxes`;
  const isNamed = Boolean(form.spanOf(thing));
  if (!thing.phrase.trim()) return ["Name it with words from the rationale.", count > 0];
  if (form.isLoose(thing)) return ["The rationale does not say this. Rename it, or remove it.", true];
  if (thing.absent) return [isNamed ? "Absent. Make sure that the rationale does not claim it." : "Absent from the photo", false];
  if (thing.unsupported && isNamed) {
    return [count ? `Unsupported by the photo, with ${boxes}` : "Unsupported by the photo. Box it, or mark it absent.", true];
  }
  if (count) return [isNamed ? boxes : `${boxes}, on words of the question`, false];
  return [editing.form.nothing_there && isNamed ? "Absent, with all that the rationale names" : "Not labelled", false];
}

function renderThing(row, thing) {
  const [label, needsAttention] = labelOf(thing);
  row.style.setProperty("--colour", thing.boxes.length ? form.colourOf(thing) : "var(--line)");
  row.classList.toggle("selected", thing.boxes.includes(editing.selected));
  setValue(row.querySelector(".phrase"), thing.phrase);
  row.querySelector(".add-box").disabled = !editing.size;
  row.querySelector(".absent").ariaPressed = String(thing.absent);
  row.querySelector(".label").textContent = label;
  row.querySelector(".label").classList.toggle("bad", needsAttention);
  row.querySelector(".verdict").textContent = Object.hasOwn(editing.verdicts, thing.phrase) ? editing.verdicts[thing.phrase] : "";
}

export const revealThing = (thing) => rowOf(thing)?.scrollIntoView({ block: "nearest" });
export const nameThing = (thing) => rowOf(thing).querySelector(".phrase").focus();

for (const name of ["answer", "rationale"]) {
  $(name).addEventListener("input", () => {
    editing.form[name] = $(name).value;
    form.changed();
  });
}

$("result").addEventListener("beforeinput", (event) => editing.isLocked && event.preventDefault());

$("nothing-there").addEventListener("change", () => {
  editing.form.nothing_there = $("nothing-there").checked;
  form.changed();
});

$("add-thing").addEventListener("click", () => {
  const { value, selectionStart, selectionEnd } = $("rationale");
  const phrase = value.slice(selectionStart, selectionEnd).trim();
  const occurrence = form.findPhrase(value, phrase).findIndex(([start]) => start >= selectionStart);
  const thing = form.mergeTwin(form.addThing(phrase, Math.max(occurrence, 0)));
  $("rationale").setSelectionRange(selectionEnd, selectionEnd);
  form.changed();
  nameThing(thing);
});

$("things").addEventListener("input", (event) => {
  Object.assign(thingAt(event.target), { phrase: event.target.value, unsupported: false, in_question: false });
  form.changed();
});

$("things").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches(".phrase") || event.ctrlKey || event.metaKey) return;
  const thing = thingAt(event.target);
  event.target.blur();
  const boxes = form.mergeTwin(thing).boxes;
  form.changed();
  $("boxes").children[form.allBoxes().indexOf(boxes.at(-1))]?.focus();
});

$("things").addEventListener("click", (event) => {
  if (!event.target.matches("button") || editing.isLocked) return;
  const thing = thingAt(event.target);
  if (event.target.matches(".remove")) form.removeThing(thing);
  if (event.target.matches(".absent")) Object.assign(thing, { absent: !thing.absent, boxes: [] });
  if (event.target.matches(".add-box")) form.addBox(thing, form.centredBox());
  form.changed();
  if (event.target.matches(".add-box")) $("boxes").children[form.allBoxes().indexOf(thing.boxes.at(-1))].focus();
});
