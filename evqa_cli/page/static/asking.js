// Photos of the user's own, and the model. A question always makes a result of its own: it never changes the form.

import { $, say } from "./dom.js";
import { editing } from "./form.js";
import { post } from "./requests.js";
import { complain, currentEdit, open, present, render, screen, step } from "./queue.js";

const EXAMPLE_QUESTION = "What drink is in the cup?";
let isModelLoaded = false;
let isModelBusy = false;

async function useModel(doing, failure, work) {
  if (isModelBusy) return;
  isModelBusy = true;
  say(isModelLoaded ? doing : `${doing} The first time, the model has to load.`);
  try {
    await work();
    isModelLoaded = true;
  } catch (error) {
    complain(error, failure);
  } finally {
    isModelBusy = false;
  }
}

export const upload = (file) =>
  step(async () => {
    say(`Opening ${file.name}…`);
    await present(screen.view, null, await post(`upload?name=${encodeURIComponent(file.name)}`, file));
    say("Now ask it a question.");
    $("new-question").focus();
  });

export async function ask() {
  const question = $("new-question").value;
  if (!screen.photo?.key) return say("Open a photo first.", { isProblem: true });
  if (!question.trim()) {
    $("new-question").focus();
    return say("Type a question first.", { isProblem: true });
  }
  const actions = screen.actions;
  await useModel("Asking…", "No answer: ", async () => {
    const { id, wasKnown, answer } = await post("ask", { photo: screen.photo.key, question });
    if ($("new-question").value === question) $("new-question").value = "";
    const message = wasKnown ? `This photo has that question already, and keeps this result. The model says “${answer}”.` : "";
    if (screen.actions === actions) return open(id, message);
    // The user is at work on another result, which must not be swapped under their hands.
    const button = Object.assign(document.createElement("button"), { textContent: "Show it", onclick: () => open(id, message) });
    say(`Answered: ${question}`, { button });
  });
}

export async function tryExample() {
  const picture = await (await fetch("page/example.jpg")).blob();
  await upload(new File([picture], "example.jpg"));
  $("new-question").value = EXAMPLE_QUESTION;
  await ask();
}

export function checkReliance() {
  const actions = screen.actions;
  return useModel("Hiding each thing in turn…", "Not checked: ", async () => {
    const verdicts = await post("reliance", currentEdit());
    if (screen.actions !== actions) return; // they are about a form that is no longer on the screen
    editing.verdicts = verdicts;
    say("Each boxed thing now says whether the answer rested on it.");
    render();
    $("things").scrollIntoView({ block: "nearest" });
  });
}
