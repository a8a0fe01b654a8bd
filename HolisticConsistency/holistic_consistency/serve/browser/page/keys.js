// The review's keys, which the server names, and the browser's own for its tools.

import { ask } from "./asking.js";
import { decide } from "./deciding.js";
import { $, all, element, fill } from "./dom.js";
import { showTab } from "./panel.js";
import { brush, setTool } from "./toolbar.js";

const TOOLS = { P: "paint", E: "erase" };
const TOOL_HINTS = [["P", "Paint"], ["E", "Erase"], ["Ctrl+Z", "Undo"]];
const TYPING = "select, textarea, input:not([type=range], [type=checkbox])";
let keys = {};

export function renderKeys({ words }) {
  keys = words.keys;
  all("kbd[data-key]").forEach((hint) => (hint.textContent = keys[hint.dataset.key].sequence));
  const hints = [...Object.values(keys).map(({ sequence, title }) => [sequence, title]), ...TOOL_HINTS];
  fill($("keys"), hints, () => hints.map(([key, title]) => element("span", {}, element("kbd", {}, key), title)));
}

function perform(action) {
  if (action === "accept" || action === "reject") return decide(`${action}ed`);
  if (action.endsWith("finding")) showTab("findings");
  ask(action);
}

addEventListener("keydown", (event) => {
  // A key that is held down must not decide case after case.
  if (event.repeat || event.altKey || event.target.matches(TYPING) || document.querySelector("dialog[open]")) return;
  const letter = event.key.toUpperCase();
  const ctrl = event.ctrlKey || event.metaKey;
  const action = Object.keys(keys).find((name) => keys[name].letter === letter && keys[name].shift === event.shiftKey && keys[name].ctrl === ctrl);
  if (action) {
    event.preventDefault();
    return perform(action);
  }
  if (ctrl) {
    if (letter !== "Z" && letter !== "Y") return;
    event.preventDefault();
    return ask(letter === "Y" || event.shiftKey ? "redo" : "undo");
  }
  if (letter === "ESCAPE") setTool("move");
  else if (letter in TOOLS) setTool(brush.tool === TOOLS[letter] ? "move" : TOOLS[letter]);
});

// A menu that was used with the pointer gives the keys back. In a menu, letters choose an entry.
let byPointer = false;
addEventListener("pointerdown", () => (byPointer = true), true);
addEventListener("keydown", () => (byPointer = false), true);
addEventListener("change", ({ target }) => byPointer && target.matches("select") && target.blur());
