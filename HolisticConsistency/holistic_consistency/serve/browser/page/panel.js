// The open case's score, and its four tabs: findings, structures, overlays and history.

import { ask } from "./asking.js";
import { $, all, element, fill, options, setValue, swatch, text, toneOf } from "./dom.js";
import { renderFindings } from "./findings.js";
import { chooseStructure } from "./toolbar.js";

const percent = (share) => `${Math.round(share * 100)}%`;
const duration = (seconds) => (seconds < 90 ? `${seconds} s` : `${Math.round(seconds / 60)} min`);

export function showTab(name) {
  all("#tabs button").forEach((tab) => (tab.ariaSelected = tab.dataset.tab === name));
  all("#pages > section").forEach((page) => (page.hidden = page.dataset.page !== name));
}

function structureRow({ name, color, hc, agreement, volume, figure, verdict }) {
  const go = () => {
    chooseStructure(name);
    ask("jump_to", { structure: name });
  };
  return element(
    "button.row.lines",
    { onclick: go, title: `Go to ${name}` },
    swatch(color),
    element("span.grow.wrap", {}, name, element("small", {}, verdict ? `${volume}, ${verdict}` : volume)),
    element("span.figures", {}, hc, agreement && element("small", {}, `now ${agreement}`)),
    figure && element("small.below", {}, figure),
  );
}

function renderOverlays({ heatmap, legend, members, mask, structures }, words) {
  fill($("heatmaps"), [heatmap.kind], () =>
    [...words.heatmaps, [null, "Off"]].map(([value, title]) =>
      element("button", { ariaPressed: value === heatmap.kind, onclick: () => ask("heatmap", { value }) }, title),
    ),
  );
  $("heatmap-options").disabled = !legend;
  text("heatmap-meaning", legend?.meaning);
  options($("heatmap-structure"), [["", "All"], ...structures.map(({ name }) => [name, name])], heatmap.structure ?? "");
  options($("heatmap-side"), words.sides, heatmap.side);
  for (const name of ["opacity", "threshold"]) setValue($(name), heatmap[name]);
  $("mask").checked = mask;
  fill($("members"), members, () =>
    members.map(({ id, name, color, visible }) => {
      const box = element("input", { type: "checkbox", checked: visible });
      box.onchange = () => ask("member", { member: id, visible: box.checked });
      return element("label.check", {}, box, swatch(color), name);
    }),
  );
  $("all-members").onclick = () => ask("members", { members: members.map(({ id }) => id) });

  $("legend").hidden = !legend;
  if (!legend) return;
  const stops = legend.stops.map(([value, color]) => `${color} ${percent((value - legend.threshold) / (1.001 - legend.threshold))}`);
  $("legend-ramp").style.background = `linear-gradient(to right, ${stops})`;
  $("legend").title = legend.meaning;
  text("legend-title", legend.title);
  text("legend-low", percent(legend.threshold));
}

function historyEntry({ id, text: words, created, seconds, shown, comment, changes, earlier }) {
  const when = new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return element(
    "div.entry",
    {},
    element("p", {}, words),
    comment && element("q", {}, comment),
    ...[`${when} · ${duration(seconds)} · ${shown}`, ...changes].map((line) => element("p.muted", {}, line)),
    earlier
      ? element("p.caution", {}, "Made on an earlier mask, so it does not count.")
      : element("button.small", { onclick: () => ask("show_decision", { decision: id }) }, "Show this mask"),
  );
}

function renderEstimate({ headline, suggestion, tone, sentence, explanation }) {
  Object.assign($("estimate"), { hidden: !headline && !sentence, className: toneOf(tone), title: explanation });
  for (const [id, words] of Object.entries({ headline, suggestion, reason: sentence })) {
    text(id, words);
    $(id).hidden = !words;
  }
}

export function renderPanel({ case: shown, words }) {
  $("case-panel").style.visibility = $("caption").style.visibility = shown ? "" : "hidden";
  if (!shown) return;
  text("hc", shown.hc);
  text("sentence", shown.sentence);
  text("weakest", shown.weakest);
  $("live").hidden = shown.agreement === null;
  text("agreement", shown.agreement);
  text("agreement-title", words.agreement);
  all("[data-needs=model]").forEach((part) => (part.hidden = !shown.has_model));
  renderEstimate(shown.estimate);
  renderFindings(shown);
  fill($("structures"), shown.structures, (structures) => structures.map(structureRow));
  renderOverlays(shown, words);
  fill($("history"), [shown.history, shown.outcome, shown.has_newer_mask], ([history, outcome, newer]) => [
    element(shown.disputed ? "p.caution" : "p.muted", {}, history.length ? outcome : "Nobody has decided on this case yet."),
    newer && element("button.small", { onclick: () => ask("take_new_mask") }, "Take the new run's mask"),
    history.map(historyEntry),
  ]);
}

all("#tabs button").forEach((tab) => (tab.onclick = () => showTab(tab.dataset.tab)));
$("heatmap-structure").onchange = ({ target }) => ask("heatmap_structure", { value: target.value || null });
$("heatmap-side").onchange = ({ target }) => ask("heatmap_side", { value: target.value });
for (const name of ["opacity", "threshold"]) $(name).oninput = ({ target }) => ask(name, { value: target.valueAsNumber });
$("mask").onchange = ({ target }) => ask("mask", { visible: target.checked });
$("no-members").onclick = () => ask("members", { members: [] });
showTab("findings");
