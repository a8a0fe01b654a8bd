// Text only ever enters the page as text nodes, so a case's name or a comment can't become markup.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

export function swatch(color) {
  const node = element("span.swatch");
  node.style.background = color;
  return node;
}

const TONES = { serious: "wrong", mild: "check" };

// A finding's mark as a shape, a colour and a word, of which any one is enough.
export const severity = (mark, signs, words = mark) =>
  mark && element(`span.severity.tone-${TONES[mark]}`, {}, element("span", { ariaHidden: true }, `${signs[TONES[mark]]}\u00a0`), words);

export function text(id, words) {
  if ($(id).textContent !== (words ?? "")) $(id).textContent = words ?? "";
}

const drawn = new WeakMap();

// Rebuilds only when `data` has changed, which spares open menus. The focus returns to its id.
export function fill(node, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return false;
  drawn.set(node, key);
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...build(data).flat().filter(Boolean));
  if (focused) $(focused)?.focus({ preventScroll: true });
  return true;
}

// A browser makes no click of a press whose button is rebuilt before it ends. A row's successor gets one.
// Other buttons don't, since they may by then adopt or dismiss something else.
let pressed;
addEventListener("mousedown", ({ target, button }) => (pressed = !button && target.closest?.("button.row[id]")), true);
addEventListener("mouseup", ({ target }) => {
  if (pressed && !pressed.isConnected && $(pressed.id)?.contains(target)) $(pressed.id).click();
  pressed = null;
});

// `choices` pair a value with its title.
export function options(node, choices, chosen = node.value) {
  fill(node, choices, () => choices.map(([value, title]) => element("option", { value }, title)));
  const value = choices.some(([value]) => value === chosen) ? chosen : (choices[0]?.[0] ?? "");
  if (node.value !== value) node.value = value;
}

// An answer that arrives late must not pull a control from under the user's hand.
export function setValue(node, value) {
  if (node !== document.activeElement) node.value = value;
}
