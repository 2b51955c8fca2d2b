// The form on the screen, as forms.py defines it, and the changes that can be made to it.

export const editing = {
  form: null,
  question: "",
  size: null, // of the original photo, in whose pixels the boxes are
  selected: null, // one of the things' boxes
  verdicts: {}, // of reliance, by phrase
  isLocked: false, // while the form is being saved or replaced
  palette: [],
};

/** Tell the page that the form has been edited. */
export const changed = () => document.dispatchEvent(new Event("form-changed"));

export function select(box) {
  editing.selected = box;
  document.dispatchEvent(new Event("box-selected"));
}

export const allBoxes = () => editing.form?.things.flatMap((thing) => thing.boxes) ?? [];
export const ownerOf = (box) => editing.form.things.find((thing) => thing.boxes.includes(box));
export const colourOf = (thing) => editing.palette[editing.form.things.indexOf(thing) % editing.palette.length];

/** The spans where `text` has the phrase as whole words, in any case: "man" is not in "many". */
export function findPhrase(text, phrase) {
  if (!phrase.trim()) return [];
  const words = phrase.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}_])${words}(?![\\p{L}\\p{N}_])`, "giu");
  return [...text.matchAll(pattern)].map((match) => [match.index, match.index + match[0].length]);
}

export function spanOf(thing) {
  const spans = findPhrase(editing.form.rationale, thing.phrase);
  return spans[Math.min(thing.occurrence, spans.length - 1)];
}

/** Whether its boxes are on words that are not there. The server refuses to save those. */
export function isLoose(thing) {
  const mayBeInQuestion = thing.in_question || !editing.form.rationale.trim();
  const isInQuestion = mayBeInQuestion && findPhrase(editing.question, thing.phrase).length > 0;
  return thing.boxes.length > 0 && !spanOf(thing) && !isInQuestion;
}

export function addThing(phrase = "", occurrence = 0) {
  const thing = { phrase, occurrence, in_question: false, boxes: [], absent: false, unsupported: false };
  editing.form.things.push(thing);
  return thing;
}

export function removeThing(thing) {
  editing.form.things.splice(editing.form.things.indexOf(thing), 1);
}

/** Two things on the same words become one, which is returned. */
export function mergeTwin(thing) {
  const span = String(spanOf(thing));
  const twin = editing.form.things.find((other) => other !== thing && spanOf(other) && String(spanOf(other)) === span);
  if (!twin) return thing;
  thing.boxes.forEach((box) => addBox(twin, box));
  twin.absent ||= thing.absent && !twin.boxes.length;
  removeThing(thing);
  return twin;
}

export function addBox(thing, box) {
  thing.boxes.push(box);
  thing.absent = thing.unsupported = editing.form.nothing_there = false;
}

/** The thing stays, as not labelled: a wrong box does not say that it is absent. */
export function removeBox(box) {
  const thing = ownerOf(box);
  thing.boxes.splice(thing.boxes.indexOf(box), 1);
  if (!thing.phrase && !thing.boxes.length) removeThing(thing);
}

export function centredBox() {
  const [width, height] = editing.size;
  return [width / 3, height / 3, (2 * width) / 3, (2 * height) / 3].map(Math.round);
}
