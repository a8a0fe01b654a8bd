// The socket to the server. Each request quotes the case that this window was showing.

const SESSION = "holistic-consistency.session";
const waiting = new Map();
let socket;
let lastId = 0;
let showing = null;

// Exchanges the address's token for a secret. sessionStorage keeps that for this tab and this port
// alone, and through a reload. Resolves to whether the tab has one.
export async function enter() {
  const token = new URLSearchParams(location.search).get("token");
  if (token) {
    const answer = await fetch("session", { method: "POST", body: token });
    if (answer.ok) sessionStorage.setItem(SESSION, await answer.text());
    history.replaceState(null, "", location.pathname);
  }
  return SESSION in sessionStorage;
}

export function connect({ onUpdate, onClose }) {
  const address = new URL("socket", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address, ["review", sessionStorage.getItem(SESSION)]);
  Object.assign(socket, { binaryType: "arraybuffer", onclose: onClose });
  socket.onmessage = async ({ data }) => {
    let start = 4 + new DataView(data).getUint32(0);
    const update = JSON.parse(new TextDecoder().decode(data.slice(4, start)));
    try {
      for (const frame of update.frames) {
        frame.bitmap = await createImageBitmap(new Blob([data.slice(start, (start += frame.bytes))]));
      }
      // All at once, so that the name, the pictures and the case that is quoted always belong together.
      showing = update.state?.showing ?? showing;
      onUpdate(update);
    } finally {
      for (const reply of update.replies) waiting.get(reply.id)?.(reply);
      send("ready");
    }
  };
  return new Promise((resolve) => (socket.onopen = resolve));
}

// For the pointer's many small moves, which need no answer.
export function send(action, values = {}, more = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ action, values, showing, ...more }));
}

export async function request(action, values = {}, about = showing) {
  const id = ++lastId;
  document.body.classList.add("busy");
  const reply = await new Promise((resolve) => {
    waiting.set(id, resolve);
    send(action, values, { id, showing: about });
  });
  waiting.delete(id);
  document.body.classList.toggle("busy", waiting.size > 0);
  return reply;
}

export const shown = () => showing;
