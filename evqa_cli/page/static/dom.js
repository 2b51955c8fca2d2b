// Users' text enters the page only as textContent, a value or an attribute, so it is never read as markup.

export const $ = (id) => document.getElementById(id);

/** Give `parent` one child for each entry. The children that it has are reused, which keeps the focus where it is. */
export function renderEach(parent, template, entries, render) {
  while (parent.children.length > entries.length) parent.lastElementChild.remove();
  while (parent.children.length < entries.length) parent.append(template.content.firstElementChild.cloneNode(true));
  entries.forEach((entry, index) => render(parent.children[index], entry, index));
}

export const indexOf = (element) => [...element.parentElement.children].indexOf(element);

/** Setting a field to the value that it has would move the caret. */
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

export function setOptions(list, labels, values = labels) {
  if (labels.length === list.options.length && labels.every((label, index) => list.options[index].text === label)) return;
  list.replaceChildren(...labels.map((label, index) => new Option(label, values[index])));
}

export function say(text, { isProblem = false, button = null } = {}) {
  const line = document.createElement("span");
  line.append(text, " ", button ?? "");
  $("message").replaceChildren(line);
  $("message").classList.toggle("bad", isProblem);
}
