// The list of cases, one page at a time, with its filters and the folder's progress.

import { ask } from "./asking.js";
import { $, element, fill, options, setValue, text, toneOf } from "./dom.js";

const MARKS = { accepted: "✓", rejected: "✕", disputed: "≠", failed: "!", "partly reviewed": "◐" };
let page = 0;
let revealed;

const breakable = (name) => name.split(/(?<=[_.])/).flatMap((part) => [part, element("wbr")]);

function row(item, open) {
  return element(
    "button.row.lines",
    { title: item.details, ariaCurrent: item.case === open, onclick: () => ask("open_case", { case: item.case }) },
    element("span.mark", { ariaHidden: true }, MARKS[item.status] ?? "·"),
    element("span.name.wrap", {}, ...breakable(item.case)),
    element("span.figures", {}, item.figure),
    element("span.hc", {}, item.hc),
    element(
      "span.below.line",
      {},
      element("small.clip.grow", {}, item.detail),
      item.suggestion && element(`small.suggestion.${toneOf(item.suggestion)}`, {}, item.suggestion),
    ),
    element(item.serious ? "small.finding.serious" : "small.finding", {}, item.serious && element("b", {}, "Serious. "), item.finding),
  );
}

export function renderWorklist({ worklist, words, case: shown }) {
  const { rows, query, listed, start, progress } = worklist;
  text("progress-text", progress.text);
  $("progress").value = progress.fraction;
  setValue($("search"), query.text);
  setValue($("highest"), query.max_score ?? "");
  $("reverse").checked = query.descending;
  options($("status"), [["", "All cases"], ...words.statuses], query.status ?? "");
  options($("order"), words.orders, query.order);
  options($("structure-filter"), [["", "Any"], ...worklist.structures.map((name) => [name, name])], query.structure ?? "");
  $("more-filters").ariaPressed = Boolean(query.structure || query.max_score !== null);

  $("worklist").classList.toggle("unscored", !worklist.has_scores && query.max_score === null);
  text("figure-title", worklist.figure);
  $("listed").title = worklist.has_scores ? words.combined : "";
  text("listed", `${listed.toLocaleString("en")} ${listed === 1 ? "case" : "cases"}, ${worklist.order}`);
  fill($("rows"), [rows, shown?.name], () =>
    rows.length ? rows.map((item) => row(item, shown?.name)) : [element("p.muted", {}, "No case matches.")],
  );
  if (page !== (page = worklist.page)) $("rows").scrollTop = 0;
  if (revealed !== (revealed = shown?.name)) {
    $("rows").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }
  $("pager").hidden = listed === rows.length;
  text("page-text", `${(start + 1).toLocaleString("en")} to ${(start + rows.length).toLocaleString("en")}`);
  $("page-back").disabled = !start;
  $("page-on").disabled = start + rows.length >= listed;
}

$("search").oninput = ({ target }) => ask("query", { text: target.value });
$("highest").oninput = ({ target }) => ask("query", { max_score: target.value ? target.valueAsNumber : null });
$("status").onchange = ({ target }) => ask("query", { status: target.value || null });
$("order").onchange = ({ target }) => ask("query", { order: target.value });
$("reverse").onchange = ({ target }) => ask("query", { descending: target.checked });
$("structure-filter").onchange = ({ target }) => ask("query", { structure: target.value || null });
$("page-back").onclick = () => ask("page", { page: page - 1 });
$("page-on").onclick = () => ask("page", { page: page + 1 });
$("more-filters").onclick = () => ($("more-filters").ariaExpanded = !$("extra-filters").toggleAttribute("hidden"));
$("toggle-worklist").onclick = () => $("worklist").toggleAttribute("hidden");
