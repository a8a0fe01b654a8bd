// The pointer's tool, the brush, undo, the channel, the window and the layout.

import { ask } from "./asking.js";
import { $, all, options, text } from "./dom.js";

const WIDEST_MM = 60;
const FIRST_SIZE = 40;
export const brush = { tool: "move", structure: "", color: "", diameter: 1 };
let current = null;
let followed;

export function setTool(tool) {
  brush.tool = $("views").dataset.tool = tool;
  all("#tools button").forEach((button) => (button.ariaPressed = button.dataset.tool === tool));
  $("brush-options").hidden = tool !== "paint" && tool !== "erase";
}

export function chooseStructure(name) {
  $("brush-structure").value = name;
  readBrush();
}

// The slider runs from one voxel upwards, in equal ratios.
function readBrush() {
  const finest = Math.min(current.voxel_mm, WIDEST_MM / 2);
  const widest = Math.min(WIDEST_MM, finest * 100);
  brush.diameter = Number((finest * (widest / finest) ** ($("brush-size").valueAsNumber / 100)).toPrecision(2));
  brush.structure = $("brush-structure").value;
  brush.color = current.structures.find(({ name }) => name === brush.structure)?.color ?? "";
  $("brush-color").style.background = brush.color;
  text("brush-text", `${brush.diameter} ${current.is_picture ? "px" : "mm"}`);
}

export function renderToolbar({ case: shown, layout, words, showing }) {
  current = shown;
  $("toolbar").disabled = !shown;
  if (!shown) return;
  options($("brush-structure"), shown.structures.map(({ name }) => [name, name]));
  // The brush takes up the structure under review on arrival. In between, any can be chosen.
  if (followed !== (followed = `${showing} ${shown.finding}`)) $("brush-structure").value = shown.structure ?? shown.structures[0]?.name;
  readBrush();
  $("undo").disabled = !shown.can_undo;
  $("redo").disabled = !shown.can_redo;
  $("channel").hidden = !shown.channels.length;
  options($("channel"), shown.channels.map((name, n) => [`${n}`, name]), `${shown.channel}`);
  const presets = words.windows.map((name) => [name, name]);
  options($("window"), shown.window ? presets : [["", "Custom"], ...presets], shown.window ?? "");
  all("#layouts button").forEach((button) => (button.ariaPressed = button.dataset.layout === layout.name));
}

all("#tools button").forEach((button) => (button.onclick = () => setTool(button.dataset.tool)));
all("#layouts button").forEach((button) => (button.onclick = () => ask("layout", { name: button.dataset.layout })));
for (const action of ["undo", "redo", "fit"]) $(action).onclick = () => ask(action);
$("channel").onchange = ({ target: { value } }) => ask("channel", { value });
$("window").onchange = ({ target: { value } }) => value && ask("window", { value });
$("brush-size").value = FIRST_SIZE;
$("brush-size").oninput = $("brush-structure").onchange = readBrush;
setTool("move");
