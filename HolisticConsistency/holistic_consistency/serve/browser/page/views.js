// The slice views: pictures from the server, with the pointer and the brush drawn over them here.

import { $, element, fill, swatch } from "./dom.js";
import { ask } from "./asking.js";
import { send } from "./link.js";
import { brush } from "./toolbar.js";

const CLICK_PIXELS = 4;
const WHEEL_STEP = 40;
const LARGEST_SIDE = 1600;
const views = new Map();
let showing = null;

class View {
  constructor({ tag, title, color }, small) {
    this.tag = tag;
    this.picture = element("canvas");
    this.overlay = element("canvas");
    this.position = element("span.muted");
    this.sides = ["left", "right", "top", "bottom"].map((side) => element(`span.side.${side}`));
    this.slider = element("input", { type: "range", min: 0, ariaLabel: `${title} slice` });
    this.slider.oninput = () => this.navigate("slice", { index: this.slider.valueAsNumber });
    const enlarge = element("button.enlarge.small", { ariaLabel: `Enlarge ${title}` }, "Enlarge");
    enlarge.onclick = () => ask("enlarge", { tag });
    const label = element("span.title", {}, color && swatch(color), title, this.position);
    const parts = [this.picture, this.overlay, ...this.sides, label, this.slider, small && enlarge];
    this.node = element("div.view", { role: "group", ariaLabel: title }, ...parts);
    this.observer = new ResizeObserver(() => this.resize());
    this.observer.observe(this.node);
    this.wheel = 0;
    this.listen();
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.node;
    if (!width || !height) return;
    const scale = Math.min(devicePixelRatio, LARGEST_SIDE / Math.max(width, height));
    send("resize", { tag: this.tag, width: Math.round(width * scale), height: Math.round(height * scale) });
  }

  navigate(action, values) {
    send(action, { tag: this.tag, ...values });
  }

  listen() {
    const canvas = this.overlay;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      if (!this.frame || this.drag) return;
      event.preventDefault();
      document.activeElement.blur();
      canvas.setPointerCapture(event.pointerId);
      const tool = [brush.tool, "pan", "zoom"][event.button];
      // A stroke belongs to the picture on which it began.
      this.drag = { tool, frame: this.frame, points: [this.pixel(event)], travelled: 0 };
      this.draw();
    };
    canvas.onpointermove = (event) => {
      this.pointer = this.pixel(event);
      if (this.drag) this.dragTo(this.pointer);
      this.draw();
    };
    canvas.onpointerup = () => this.release();
    canvas.onpointercancel = canvas.onpointerleave = () => {
      this.drag = this.pointer = null;
      this.draw();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (this.drag) return;
      if (event.ctrlKey) return this.navigate("zoom", { factor: Math.exp(-event.deltaY / 400) });
      this.wheel += event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
      if (Math.abs(this.wheel) < WHEEL_STEP) return;
      this.navigate("scroll", { slices: -Math.sign(this.wheel) });
      this.wheel = 0;
    };
  }

  pixel(event) {
    const box = this.overlay.getBoundingClientRect();
    const { width, height } = this.picture;
    return [((event.clientX - box.x) * width) / box.width, ((event.clientY - box.y) * height) / box.height];
  }

  dragTo(point) {
    const { tool, points } = this.drag;
    const [right, down] = point.map((value, axis) => value - points.at(-1)[axis]);
    const distance = Math.hypot(right, down);
    this.drag.travelled += distance;
    if (distance < 1) return;
    points.push(point);
    if (tool === "move" || tool === "pan") this.navigate("pan", { right, up: -down });
    if (tool === "zoom") this.navigate("zoom", { factor: Math.exp(down / 200) });
    if (tool === "contrast") send("contrast", { wider: right / 300, darker: down / 300 });
  }

  release() {
    const drag = this.drag;
    this.drag = null;
    if (!drag) return;
    const { to_world: matrix, height } = drag.frame;
    const world = ([x, y]) => matrix.map((row) => row[0] * (x - 0.5) + row[1] * (height - y - 0.5) + row[3]);
    if (drag.tool === "move" && drag.travelled < CLICK_PIXELS) {
      this.navigate("point_at", { point: world(drag.points[0]) });
    }
    if (isBrush(drag.tool)) {
      this.sent = drag;
      const stroke = {
        points: drag.points.map(world),
        normal: matrix.map((row) => row[2]),
        structure: brush.structure,
        diameter: brush.diameter,
        erase: drag.tool === "erase",
      };
      ask("stroke", stroke, drag.frame.showing).then(() => {
        this.sent = null;
        this.draw();
      });
    }
  }

  show(frame, bitmap) {
    this.frame = { ...frame, height: bitmap.height };
    for (const canvas of [this.picture, this.overlay]) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    }
    this.picture.getContext("2d").drawImage(bitmap, 0, 0);
    this.position.textContent = `${frame.slice + 1} / ${frame.slices}`;
    this.sides.forEach((side, n) => (side.textContent = frame.sides[n]));
    Object.assign(this.slider, { max: frame.slices - 1, hidden: frame.slices < 2 });
    if (!this.slider.matches(":active")) this.slider.value = frame.slice;
  }

  clear() {
    this.frame = this.drag = this.sent = null;
    this.picture.width = this.overlay.width = 1;
  }

  draw() {
    const pen = this.overlay.getContext("2d");
    pen.reset();
    if (!this.frame) return;
    const radius = brush.diameter / 2 / Math.hypot(...this.frame.to_world.map((row) => row[0]));
    if (this.cross) this.drawCross(pen, this.cross);
    for (const stroke of [this.sent, this.drag].filter((drag) => isBrush(drag?.tool))) {
      const strokeStyle = stroke.tool === "erase" ? "#000" : brush.color;
      Object.assign(pen, { strokeStyle, globalAlpha: 0.55, lineWidth: 2 * radius, lineCap: "round", lineJoin: "round" });
      pen.beginPath();
      [stroke.points[0], ...stroke.points].forEach((point) => pen.lineTo(...point));
      pen.stroke();
    }
    if (this.pointer && isBrush(brush.tool)) {
      Object.assign(pen, { strokeStyle: "#fff", globalAlpha: 1, lineWidth: 1.5 });
      pen.beginPath();
      pen.arc(...this.pointer, radius, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  // Open in the middle, so that it hides nothing of the place that it marks.
  drawCross(pen, [x, up]) {
    const y = this.frame.height - up;
    const unit = this.picture.width / this.node.clientWidth;
    pen.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      pen.moveTo(x + dx * 9 * unit, y + dy * 9 * unit);
      pen.lineTo(x + dx * 20 * unit, y + dy * 20 * unit);
    }
    for (const [strokeStyle, width] of [["#0009", 3], ["#fff", 1.2]]) {
      Object.assign(pen, { strokeStyle, lineWidth: width * unit });
      pen.stroke();
    }
  }
}

const isBrush = (tool) => tool === "paint" || tool === "erase";

// Whether the reviewer has had a picture of the open case.
export const isSeen = () => [...views.values()].some((view) => view.frame);

export function renderViews(state) {
  const grid = $("views");
  // A picture doesn't say which side is the patient's left.
  grid.toggleAttribute("data-picture", Boolean(state?.case?.is_picture));
  const { name, views: wanted } = state?.case ? state.layout : { name: "", views: [] };
  if (showing !== state?.showing) {
    views.forEach((view) => {
      view.clear();
      // The server may have made its view anew.
      view.resize();
    });
  }
  showing = state?.showing;
  grid.hidden = !wanted.length;
  fill(grid, [name, wanted], () => {
    views.forEach((view) => view.observer.disconnect());
    views.clear();
    wanted.forEach((item, n) => views.set(item.tag, new View(item, name === "three" && n > 0)));
    grid.className = name;
    const columns = wanted.length <= 3 ? wanted.length : Math.ceil(Math.sqrt(wanted.length));
    grid.style.gridTemplateColumns = name === "models" ? `repeat(${columns}, minmax(0, 1fr))` : "";
    return [...views.values()].map((view) => view.node);
  });
}

export function showFrames(frames, crosses) {
  for (const { bitmap, ...frame } of frames) {
    if (frame.showing === showing) views.get(frame.tag)?.show(frame, bitmap);
    bitmap.close();
  }
  views.forEach((view, tag) => {
    view.cross = crosses[tag];
    view.draw();
  });
}
