// The notices and warnings above the views.

import { $, element, fill } from "./dom.js";

// The warning on orientation is the same for a whole cohort, and would teach a reviewer to overlook
// the others. Once hidden it stays so, until a scan is stored in another way.
const hidden = new Set();

export function renderNotices(state) {
  const { notices, orientation } = state;
  const standing = hidden.has(orientation) ? "" : orientation;
  const hide = () => {
    hidden.add(orientation);
    renderNotices(state);
  };
  fill($("notices"), [notices, standing], () => [
    ...notices.map((notice) => element("p", {}, notice)),
    ...(standing ? [element("p.line", {}, element("span.grow", {}, standing), element("button.small", { onclick: hide }, "Hide"))] : []),
  ]);
}
