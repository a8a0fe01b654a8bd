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

// The class that colours a suggestion. Its words are always shown too.
export const toneOf = (suggestion) => `tone-${suggestion.replace(/\W/g, "-")}`;

export function text(id, words) {
  if ($(id).textContent !== (words ?? "")) $(id).textContent = words ?? "";
}

const drawn = new WeakMap();

// Rebuilds only when `data` has changed, which spares the user's focus and open menus.
export function fill(node, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return false;
  drawn.set(node, key);
  node.replaceChildren(...build(data).flat().filter(Boolean));
  return true;
}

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
