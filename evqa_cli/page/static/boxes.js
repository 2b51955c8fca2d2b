// The boxes on the photo: showing them, and drawing, moving and resizing them by pointer or keyboard.

import { $, indexOf, renderEach, setOptions } from "./dom.js";
import { nameThing } from "./fields.js";
import * as form from "./form.js";
import { editing } from "./form.js";

const SMALLEST_DRAG = 5; // in screen pixels; less is a click
const KEY_STEP = 0.01; // of the photo's side
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const tenth = (value) => Math.round(value * 10) / 10;
const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);
const overlaps = (a, b) => Math.min(a[2], b[2]) - Math.max(a[0], b[0]) > 1 && Math.min(a[3], b[3]) - Math.max(a[1], b[1]) > 1;
const boxedThings = () => editing.form?.things.filter((thing) => thing.boxes.length) ?? [];
const taggedBoxes = new WeakMap(); // by the tag's element

export function renderBoxes() {
  const boxes = editing.size ? form.allBoxes() : [];
  renderEach($("boxes"), $("box-template"), boxes, (element, box) => {
    const thing = form.ownerOf(box);
    const [x0, y0, x1, y1] = box.map((value, side) => clamp((100 * value) / editing.size[side % 2], 0, 100));
    Object.assign(element.style, { left: `${x0}%`, top: `${y0}%`, width: `${x1 - x0}%`, height: `${y1 - y0}%` });
    element.style.setProperty("--colour", form.colourOf(thing));
    element.classList.toggle("selected", box === editing.selected);
    element.classList.toggle("loose", form.isLoose(thing));
    element.ariaLabel = `Box of ${thing.phrase || "nothing yet"}`;
  });
  renderTags();

  const isEditable = Boolean(editing.form && editing.size);
  const owner = editing.selected && form.ownerOf(editing.selected);
  $("frame").classList.toggle("editable", isEditable);
  $("box-hint").textContent = isEditable ? "Drag to draw a box. Click one to change it." : "";
  $("box-hint").hidden = Boolean(owner);
  $("box-tools").hidden = !owner;
  if (owner) {
    setOptions($("box-phrase"), [...editing.form.things.map((thing) => thing.phrase || "(no phrase)"), "something else…"]);
    $("box-phrase").selectedIndex = editing.form.things.indexOf(owner);
  }
}

/** One tag a thing, where it covers no other tag and none of the thing's boxes. With no such place, colour must do. */
function renderTags() {
  const { clientWidth: frameWidth, clientHeight: frameHeight } = $("frame");
  const margin = ($("stage").clientWidth - frameWidth) / 2;
  const onScreen = (box) => box.map((value, side) => (clamp(value, 0, editing.size[side % 2]) * frameWidth) / editing.size[0]);
  const taken = [];
  renderEach($("tags"), $("tag-template"), editing.size ? boxedThings() : [], (tag, thing) => {
    Object.assign(tag, { textContent: thing.phrase || "?", hidden: false });
    tag.style.setProperty("--colour", form.colourOf(thing));
    const { offsetWidth: width, offsetHeight: height } = tag;
    const obstacles = [...taken, ...thing.boxes.map(onScreen)];
    for (const box of thing.boxes) {
      const [x0, y0, x1, y1] = onScreen(box);
      const [left, right] = [x0, x1 - width].map((x) => clamp(x, 0, frameWidth - width));
      const corners = [[left, y0 - height], [right, y0 - height], [x1, y0], [x0 - width, y0], [left, y1], [right, y1]];
      const place = corners
        .map(([x, y]) => [x, y, x + width, y + height])
        .filter((free) => free[0] >= -margin && free[2] <= frameWidth + margin && free[3] <= frameHeight)
        .find((free) => !obstacles.some((other) => overlaps(free, other)));
      if (!place) continue;
      taken.push(place);
      taggedBoxes.set(tag, box);
      Object.assign(tag.style, { left: `${place[0]}px`, top: `${place[1]}px` });
      return;
    }
    tag.hidden = true;
  });
}

export function focusBox(box) {
  form.select(box);
  $("boxes").children[form.allBoxes().indexOf(box)]?.focus({ preventScroll: true });
}

export function focusNextBox() {
  const boxes = form.allBoxes();
  if (boxes.length) focusBox(boxes[(boxes.indexOf(editing.selected) + 1) % boxes.length]);
}

export function addNewBox() {
  const thing = form.addThing();
  form.addBox(thing, form.centredBox());
  form.changed();
  form.select(thing.boxes[0]);
  nameThing(thing);
}

function moved(box, dx, dy) {
  const [width, height] = editing.size;
  const shift = [clamp(dx, -box[0], width - box[2]), clamp(dy, -box[1], height - box[3])];
  return box.map((value, side) => tenth(value + shift[side % 2]));
}

/** With the sides `xSide` and `ySide` at the point. They may cross their opposites, and the box keeps some area. */
function resized(box, [xSide, ySide], [x, y]) {
  const next = box.with(xSide, clamp(x, 0, editing.size[0])).with(ySide, clamp(y, 0, editing.size[1]));
  const [x0, x1] = [next[0], next[2]].sort((a, b) => a - b);
  const [y0, y1] = [next[1], next[3]].sort((a, b) => a - b);
  return x1 - x0 >= 1 && y1 - y0 >= 1 ? [x0, y0, x1, y1].map(tenth) : null;
}

function pointOf(event) {
  const frame = $("frame").getBoundingClientRect();
  const scale = editing.size[0] / frame.width;
  return [(event.clientX - frame.left) * scale, (event.clientY - frame.top) * scale];
}

// A drag on a handle resizes, on the selected box or a tag it moves, and anywhere else it draws.
let drag = null;

$("frame").addEventListener("pointerdown", (event) => {
  if (!editing.form || editing.isLocked || event.button !== 0 || !event.isPrimary) return;
  const tag = event.target.closest(".tag");
  const box = tag ? taggedBoxes.get(tag) : event.target.closest(".selected") && editing.selected;
  const corner = event.target.dataset.corner?.split(",").map(Number);
  drag = { form: editing.form, box, corner, tag, isNew: !box, before: box && [...box], start: pointOf(event), down: event, hasMoved: false };
  $("frame").setPointerCapture(event.pointerId);
});
$("frame").addEventListener("mousedown", (event) => event.preventDefault()); // the focus is placed when the drag ends

$("frame").addEventListener("pointermove", (event) => {
  if (drag?.form !== editing.form || !event.isPrimary) return;
  drag.hasMoved ||= Math.hypot(event.clientX - drag.down.clientX, event.clientY - drag.down.clientY) > SMALLEST_DRAG;
  if (!drag.hasMoved) return;
  const [point, start] = [pointOf(event), drag.start];
  const [dx, dy] = [point[0] - start[0], point[1] - start[1]];
  let next;
  if (drag.isNew) next = resized([...start, ...start], [2, 3], point);
  else if (drag.corner) next = resized(drag.before, drag.corner, [drag.before[drag.corner[0]] + dx, drag.before[drag.corner[1]] + dy]);
  else next = moved(drag.before, dx, dy);
  if (!next) return;
  if (!drag.box) form.addBox(form.addThing(), (drag.box = next));
  drag.box.splice(0, 4, ...next);
  editing.selected = drag.box;
  form.changed();
});

$("frame").addEventListener("lostpointercapture", () => {
  if (drag?.form !== editing.form) return; // a key may have brought another result since the drag began
  const { box, isNew, hasMoved, tag, start } = drag;
  drag = null;
  if (box && isNew) return nameThing(form.ownerOf(box));
  if (box && (hasMoved || tag)) return focusBox(box);
  const [x, y] = start;
  const under = form.allBoxes().filter(([x0, y0, x1, y1]) => x0 <= x && x <= x1 && y0 <= y && y <= y1);
  const [smallest] = under.sort((a, b) => area(a) - area(b));
  if (smallest && smallest !== editing.selected) return focusBox(smallest);
  document.activeElement.blur();
  form.select(null);
});

$("boxes").addEventListener("focusin", (event) => form.select(form.allBoxes()[indexOf(event.target)]));

$("boxes").addEventListener("keydown", (event) => {
  const box = editing.selected;
  if (!box || editing.isLocked) return;
  if (event.key === "Delete" || event.key === "Backspace") {
    removeSelected();
  } else if (event.key in ARROWS) {
    const [dx, dy] = ARROWS[event.key].map((sign, axis) => sign * KEY_STEP * editing.size[axis]);
    const next = event.shiftKey ? resized(box, [2, 3], [box[2] + dx, box[3] + dy]) : moved(box, dx, dy);
    box.splice(0, 4, ...(next ?? box));
    form.changed();
  } else {
    return;
  }
  event.preventDefault();
  event.stopPropagation();
});

function removeSelected() {
  document.activeElement.blur();
  form.removeBox(editing.selected);
  editing.selected = null;
  form.changed();
}

$("remove-box").addEventListener("click", removeSelected);

$("box-phrase").addEventListener("change", () => {
  const thing = editing.form.things[$("box-phrase").selectedIndex] ?? form.addThing();
  form.removeBox(editing.selected);
  form.addBox(thing, editing.selected);
  form.changed();
  if (!thing.phrase) nameThing(thing);
});

new ResizeObserver(renderTags).observe($("frame"));
