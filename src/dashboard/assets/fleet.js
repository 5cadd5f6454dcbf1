// The map: a canvas for each shard with a cell for each Application, as ten thousand elements would be slow.
import { badge, byId, count, element, linkTo, note, show, table } from "./dom.js";

const SYNC = ["Synced", "OutOfSync", "Unknown", "Syncing"];
const HEALTH = ["", "Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown"];
const SEVERITIES = ["", "warning", "failure"];
const TONES = {
  degraded: "Failing",
  drifted: "Needs a look",
  progressing: "Syncing or progressing",
  settled: "Synced and healthy",
  unknown: "Unknown or suspended",
};
export const NO_SHARD = "No shard";
const MAP_HEIGHT = 110;
const MATCHES_SHOWN = 12;

const cards = new Map();
let applications = [];
let latest = null;

function toneOf({ sync, health, severity }) {
  if (severity === "failure") return "degraded";
  if (severity === "warning") return "drifted";
  if (sync === "Syncing" || health === "Progressing") return "progressing";
  return sync === "Synced" && health === "Healthy" ? "settled" : "unknown";
}

// Returns the Applications, by name, with their present state and shard.
export function absorb(state) {
  if (state.applications) {
    applications = state.applications.map(([name, project, slot], index) => ({ name, project, slot, index }));
    applications.sort((a, b) => (a.name < b.name ? -1 : 1));
  }
  for (const app of applications) {
    const code = state.states.charCodeAt(app.index) - 40;
    app.sync = SYNC[Math.floor(code / 7) % 4];
    app.health = HEALTH[code % 7];
    app.severity = SEVERITIES[Math.floor(code / 28)];
    app.tone = toneOf(app);
    app.shard = state.shadow ? state.shard : (state.shards[state.owners[app.slot]]?.name ?? NO_SHARD);
  }
  latest = state;
  return applications;
}

function point(card, event) {
  const column = Math.floor(event.offsetX / card.pitch);
  const app = column < card.columns && card.apps[Math.floor(event.offsetY / card.pitch) * card.columns + column];
  const tooltip = byId("tooltip");
  tooltip.hidden = !app;
  if (!app) return null;
  tooltip.textContent = `${app.name}\nProject ${app.project}\n${app.sync}, ${app.health || "no health"}`;
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${event.clientY + 14}px`;
  return app;
}

function cardOf(name) {
  if (!cards.has(name)) {
    const card = { heading: element("div", "heading"), canvas: element("canvas") };
    card.node = element("div", "shard", card.heading, card.canvas);
    card.node.dataset.shard = name;
    card.canvas.setAttribute("role", "img");
    card.canvas.onmousemove = (event) => point(card, event);
    card.canvas.onmouseleave = () => (byId("tooltip").hidden = true);
    card.canvas.onclick = (event) => {
      const app = point(card, event);
      if (app) location.hash = app.name;
    };
    cards.set(name, card);
  }
  return cards.get(name);
}

function paint(card, most, matches) {
  const { canvas, apps } = card;
  const width = canvas.clientWidth;
  card.pitch = Math.max(4, Math.min(22, Math.floor(Math.sqrt((width * MAP_HEIGHT) / most))));
  card.columns = Math.max(1, Math.floor(width / card.pitch));
  const height = Math.max(1, Math.ceil(apps.length / card.columns)) * card.pitch;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const size = card.pitch - (card.pitch > 9 ? 2 : 1);
  const style = getComputedStyle(canvas);
  const summary = [];
  for (const [tone, label] of Object.entries(TONES)) {
    context.fillStyle = style.getPropertyValue(`--${tone}`);
    let painted = 0;
    apps.forEach((app, i) => {
      if (app.tone !== tone) return;
      painted++;
      context.globalAlpha = matches(app) ? 1 : 0.15;
      context.fillRect((i % card.columns) * card.pitch, Math.floor(i / card.columns) * card.pitch, size, size);
    });
    if (painted) summary.push(`${label}: ${painted}`);
  }
  canvas.setAttribute("aria-label", summary.join(", ") || "No Applications");
}

function arrange(shards) {
  const names = shards.map((shard) => shard.name);
  for (const name of cards.keys()) if (!names.includes(name)) cards.delete(name);
  const nodes = names.map((name) => cardOf(name).node);
  const fleet = byId("fleet");
  if (nodes.length !== fleet.children.length || nodes.some((node, i) => node !== fleet.children[i])) {
    fleet.replaceChildren(...nodes);
  }
}

function showMatches(found) {
  const rows = found.slice(0, MATCHES_SHOWN).map((a) => [linkTo(a.name, a.name), a.project, a.shard, a.sync, a.health]);
  const list = rows.length ? [table(["Application", "Project", "Shard", "Sync", "Health"], rows)] : [];
  show(byId("matches"), note(`${count(found.length, "Application")} found`), ...list);
}

export function draw() {
  if (!latest) return;
  const shards = [...(latest.shards ?? [{ name: latest.shard }])].sort((a, b) => a.name.localeCompare(b.name));
  if (applications.some((app) => app.shard === NO_SHARD)) shards.push({ name: NO_SHARD });
  arrange(shards);
  for (const card of cards.values()) card.apps = [];
  for (const app of applications) cards.get(app.shard).apps.push(app);

  const wanted = byId("filter").value.trim().toLowerCase();
  const matches = (app) => !wanted || app.name.includes(wanted) || app.project.toLowerCase().includes(wanted);
  const most = Math.max(1, ...[...cards.values()].map((card) => card.apps.length));
  for (const shard of shards) {
    const card = cards.get(shard.name);
    card.node.classList.toggle("silent", Boolean(shard.silent));
    const parts = [element("h3", "", shard.name), element("span", "dim", count(card.apps.length, "Application"))];
    if (shard.silent) parts.push(badge("degraded", "not responding"));
    else if (shard.moving) parts.push(badge("progressing", "handing over"));
    show(card.heading, ...parts);
    paint(card, most, matches);
  }
  if (wanted) showMatches(applications.filter(matches));
  else show(byId("matches"));
}

show(byId("legend"), ...Object.entries(TONES).flatMap(([tone, label]) => [element("span", `key ${tone}`, label), new Text(" ")]));
byId("filter").oninput = draw;
addEventListener("resize", draw);
