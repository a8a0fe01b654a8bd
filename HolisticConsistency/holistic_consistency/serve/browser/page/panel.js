// The open case's score, and its four tabs: hot spots, structures, overlays and history.

import { ask } from "./asking.js";
import { $, all, element, fill, options, setValue, swatch, text, toneOf } from "./dom.js";
import { chooseStructure } from "./toolbar.js";

const percent = (share) => `${Math.round(share * 100)}%`;
const duration = (seconds) => (seconds < 90 ? `${seconds} s` : `${Math.round(seconds / 60)} min`);
let revealed;

export function showTab(name) {
  all("#tabs button").forEach((tab) => (tab.ariaSelected = tab.dataset.tab === name));
  all("#pages > section").forEach((page) => (page.hidden = page.dataset.page !== name));
}

function versionChooser({ versions, version }) {
  const previewed = versions.find(({ id }) => id === version);
  const choice = element("select", { id: "version", ariaLabel: "Version to preview" });
  options(choice, [["", "Preview a version…"], ...versions.map(({ id, name }) => [id, name])], version ?? "");
  choice.onchange = () => ask("preview", { version: choice.value || null });
  const step = (sign, way) =>
    element("button.icon", { id: `${way}-version`, ariaLabel: `${way} version`, onclick: () => ask(`${way}_version`) }, sign);
  const adopt = ({ detail }) => detail < 2 && ask("adopt", { version: previewed.id });
  return element(
    "div.versions",
    {},
    step("‹", "previous"),
    choice,
    step("›", "next"),
    previewed ? element("p.muted", {}, swatch(previewed.color), previewed.change) : element("p.muted", {}, "The arrows step through them."),
    element("button.primary", { id: "adopt", onclick: adopt, disabled: !previewed }, "Adopt this version"),
  );
}

function renderHotSpots(shown) {
  const { hot_spots: spots, hot_spot: current, hot_spot_line: line, versions, version } = shown;
  const focused = document.activeElement.id;
  const row = ({ number, sentence, status }) =>
    element(
      `button.row.${status}`,
      { ariaCurrent: number === current, onclick: () => ask("hot_spot", { number }) },
      element("span.number", {}, String(number)),
      element("span.grow.wrap", {}, sentence.replace(/ ml\b/, "\u00a0ml")),
    );
  const changed = fill($("hot-spots"), [spots, current, versions, version, spots.length || line], () =>
    spots.length
      ? spots.map((spot) => [row(spot), spot.number === current && versions.length && versionChooser(shown)])
      : [element("p.muted", {}, line)],
  );
  text("later-hot-spots", shown.later_hot_spots ? `${shown.later_hot_spots.toLocaleString("en")} more follow.` : "");
  if (changed && focused) $(focused)?.focus({ preventScroll: true });
  if (revealed !== (revealed = current)) $("hot-spots").querySelector(".versions")?.scrollIntoView({ block: "nearest" });
  $("next-hot-spot").disabled = $("previous-hot-spot").disabled = !spots.length && !shown.loading;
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
    element("span.figures", {}, hc === "absent" ? hc : `HC ${hc}`, agreement && element("small", {}, `now ${agreement}`)),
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
  text("hot-spot-line", shown.hot_spot_line);
  renderEstimate(shown.estimate);
  renderHotSpots(shown);
  fill($("structures"), shown.structures, (structures) => structures.map(structureRow));
  renderOverlays(shown, words);
  fill($("history"), [shown.history, shown.outcome, shown.has_newer_mask], ([history, outcome, newer]) => [
    element(shown.disputed ? "p.caution" : "p.muted", {}, history.length ? outcome : "Nobody has decided on this case yet."),
    newer && element("button.small", { onclick: () => ask("take_new_mask") }, "Take the new run's mask"),
    history.map(historyEntry),
  ]);
}

all("#tabs button").forEach((tab) => (tab.onclick = () => showTab(tab.dataset.tab)));
$("next-hot-spot").onclick = () => ask("next_hot_spot");
$("previous-hot-spot").onclick = () => ask("previous_hot_spot");
$("heatmap-structure").onchange = ({ target }) => ask("heatmap_structure", { value: target.value || null });
$("heatmap-side").onchange = ({ target }) => ask("heatmap_side", { value: target.value });
for (const name of ["opacity", "threshold"]) $(name).oninput = ({ target }) => ask(name, { value: target.valueAsNumber });
$("mask").onchange = ({ target }) => ask("mask", { visible: target.checked });
$("no-members").onclick = () => ask("members", { members: [] });
showTab("hot-spots");
