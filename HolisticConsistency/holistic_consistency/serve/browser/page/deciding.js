// Accepting and rejecting, and the edits that wait for a decision.

import { ask, question } from "./asking.js";
import { $, options, text } from "./dom.js";
import { send } from "./link.js";
import { isSeen } from "./views.js";

const ONE = "structure:";
// The second half of a double click must not judge a case that has only just appeared.
const SETTLE_MS = 400;
let current = null;
let showing;
let deciding = false;
let offered;

export async function decide(verdict) {
  if (deciding || !current || !isSeen()) return;
  deciding = $("decision-fields").disabled = true;
  const [scope, about] = [$("scope").value, showing];
  const structure = scope.startsWith(ONE) ? scope.slice(ONE.length) : null;
  const stated = { comment: $("comment").value, settle: scope === "settle", corrected_in_full: $("in-full").checked };
  const stored = await ask("decide", { verdict, structure, ...stated });
  if (stored) resetStatements();
  if (stored && structure && about === showing) $("scope").value = current.next_scope ? ONE + current.next_scope : "";
  renderStores();
  setTimeout(() => {
    deciding = false;
    renderButtons();
  }, SETTLE_MS);
}

function resetStatements() {
  $("comment").value = current?.comment ?? "";
  $("in-full").checked = false;
}

function renderStores() {
  const scope = $("scope").value;
  text("stores", new Map(current?.stores).get(scope.startsWith(ONE) ? scope.slice(ONE.length) : null) ?? "");
}

export function renderButtons() {
  $("decision-fields").disabled = deciding || !current || !isSeen();
}

async function offerDraft(words, about) {
  const answers = { discard_draft: "Discard them", later: "Later", restore_draft: "Restore edits" };
  const action = await question("Autosaved edits", words, answers);
  if (action?.endsWith("_draft")) ask(action, {}, about);
}

export function renderDeciding(state) {
  current = state.case;
  if (showing !== (showing = state.showing)) {
    resetStatements();
    $("scope").value = "";
  }
  $("declaration").hidden = !current?.is_audit_case;
  text("declaration-text", state.words.declaration);
  options($("scope"), [
    ["", "Decide on the whole case"],
    ...(current?.disputed ? [["settle", "Settle the dispute, overruling colleagues"]] : []),
    ...(current?.structures ?? []).map(({ name }) => [ONE + name, `Only ${name}`]),
  ]);
  renderStores();
  $("take-back").hidden = !current?.can_take_back;
  $("draft").hidden = !current?.draft;
  $("discard").hidden = !current?.editing;
  if (current?.draft && offered !== `${showing} ${current.draft}`) {
    offered = `${showing} ${current.draft}`;
    offerDraft(current.draft, showing);
  }
}

$("draft").onclick = () => offerDraft(current.draft, showing);
$("accept").onclick = () => decide("accepted");
$("reject").onclick = () => decide("rejected");
$("take-back").onclick = async () => (await ask("take_back")) && resetStatements();
$("scope").addEventListener("change", renderStores);
$("comment").addEventListener("input", ({ target }) => send("comment", { text: target.value }));
$("next-case").onclick = () => ask("next_case");
$("comment").addEventListener("keydown", ({ key, target }) => ["Enter", "Escape"].includes(key) && target.blur());
$("discard").onclick = () => ask("discard_edits");
