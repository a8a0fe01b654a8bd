// The open case's findings, and under the current one what can be done about it.

import { ask } from "./asking.js";
import { $, element, fill, options, swatch, text } from "./dom.js";

let revealed;

// The second click of a double click must not skip a preview.
const once = (action, values) => (event) => event.detail < 2 && ask(action, values);

function versionChooser({ versions, version, change }) {
  const previewed = versions.find(({ id }) => id === version);
  const choice = element("select", { id: "version", ariaLabel: "Version to preview" });
  options(choice, [["", "Preview a version…"], ...versions.map(({ id, name }) => [id, name])], version ?? "");
  choice.onchange = () => ask("preview", { version: choice.value || null });
  const step = (sign, way) =>
    element("button.icon", { id: `${way}-version`, ariaLabel: `${way} version`, onclick: () => ask(`${way}_version`) }, sign);
  return element(
    "div.versions",
    {},
    step("‹", "previous"),
    choice,
    step("›", "next"),
    previewed ? element("p.muted", {}, swatch(previewed.color), change) : element("p.muted", {}, "The arrows step through them."),
    element("button.primary", { id: "adopt", onclick: once("adopt", { version }), disabled: !previewed }, "Adopt this version"),
  );
}

function actions({ fix, is_fix_on_show: previews, change }, { number, marks }) {
  if (previews) {
    return element(
      "div.actions",
      {},
      element("button", { id: "fix", onclick: once("preview", { version: null }) }, "Cancel"),
      element("button.primary", { id: "apply-fix", onclick: once("apply_fix") }, "Apply"),
      element("p.muted", { id: "fix-preview" }, `Preview. ${change}.`),
    );
  }
  const dismissed = marks.includes("dismissed");
  const title = "A dismissed finding is passed over, for your colleagues too.";
  return element(
    "div.actions",
    {},
    fix && element("button", { id: "fix", title: `${fix}. You see a preview first.`, onclick: once("preview_fix") }, "Fix…"),
    element("button", { id: "dismiss", title, onclick: once("dismiss", { number, dismissed: !dismissed }) }, dismissed ? "Bring back" : "Dismiss"),
  );
}

function row({ number, text: sentence, marks }, current) {
  return element(
    ["button.row", ...marks].join("."),
    { ariaCurrent: number === current, onclick: () => ask("finding", { number }) },
    element("span.number", {}, String(number)),
    element("span.grow.wrap", {}, sentence.replace(/ ml\b/g, "\u00a0ml"), marks.length && element("small", {}, marks.join(", "))),
  );
}

export function renderFindings(shown) {
  const { findings, finding: current, finding_line: line, versions, version, change, fix } = shown;
  const focused = document.activeElement.id;
  const under = (one) => (one.number === current ? [actions(shown, one), versions.length && versionChooser(shown)] : []);
  const changed = fill($("findings"), [findings, current, versions, version, change, fix, findings.length || line], () =>
    findings.length ? findings.map((one) => [row(one, current), ...under(one)]) : [element("p.muted", {}, line)],
  );
  text("finding-line", line);
  text("later-findings", shown.later_findings ? `${shown.later_findings.toLocaleString("en")} more follow.` : "");
  if (changed && focused) $(focused)?.focus({ preventScroll: true });
  if (revealed !== (revealed = current)) $("findings").querySelector(".actions")?.scrollIntoView({ block: "nearest" });
  $("finding-steps").hidden = !findings.length;
  $("next-finding").disabled = $("previous-finding").disabled = !shown.can_step;
}

$("next-finding").onclick = () => ask("next_finding");
$("previous-finding").onclick = () => ask("previous_finding");
