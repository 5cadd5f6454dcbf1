// Polls the shard, and fills in the page.
import * as attention from "./attention.js";
import * as detail from "./detail.js";
import { badge, byId, count, duration, element, linkTo, note, nowrap, number, show, table } from "./dom.js";
import * as fleet from "./fleet.js";
import * as pools from "./pools.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const EVENTS = {
  joined: ["settled", (event) => `Shard ${event.shard} joined`],
  left: ["unknown", (event) => `Shard ${event.shard} left`],
  died: ["degraded", (event) => `Shard ${event.shard} stopped renewing its Lease`],
  handover: ["progressing", (event) => `${count(event.applications, "Application")} from ${event.from} to ${event.shard}`],
};

let fleetVersion = "";
let latestTurn = 0;

function showFigures(state, applications) {
  const having = (name, tone) => {
    const many = applications.filter((app) => app.tone === tone).length;
    return [name, number(many), "", many ? tone : ""];
  };
  const { hits, misses } = state.cache;
  const waits = Object.entries(state.waiting);
  const figures = [
    ["Applications", number(applications.length)],
    having("Failing", "degraded"),
    having("Need a look", "drifted"),
    having("In progress", "progressing"),
    state.shadow ? ["Differences", number(state.differenceCount)] : ["Shards", number(state.shards.length)],
    ["Queued here", number(state.queued)],
    ["Waiting here", number(waits.reduce((sum, [, many]) => sum + many, 0)), waits.map(([what, many]) => `${what}: ${number(many)}`).join(", ")],
    ["Cache hit rate", hits + misses ? `${Math.floor((100 * hits) / (hits + misses))}%` : "–", `${number(hits)} of ${count(hits + misses, "render")}`],
  ];
  const figure = ([name, value, hint = "", tone = ""]) => {
    const node = element("div", tone, element("dt", "", name), element("dd", "", value));
    node.title = hint;
    return node;
  };
  show(byId("figures"), ...figures.map(figure));
}

function showList(section, id, titles, rows) {
  byId(section).hidden = !rows.length;
  show(byId(id), table(titles, rows));
}

function showState(state) {
  state.short = (name) => name.replace(`${state.namespace}/`, "");
  document.title = `Flotilla: ${state.shard}`;
  byId("identity").textContent = `${state.version} · namespace ${state.namespace} · seen from ${state.shadow ? "shadow" : "shard"} ${state.shard}`;
  byId("problem").hidden = !state.problem;
  byId("problem").textContent = `This shard is doing no work: ${state.problem}`;
  const applications = fleet.absorb(state);
  showFigures(state, applications);
  attention.draw(state, applications);
  detail.draw(state, applications);
  fleet.draw();
  pools.draw(state);

  const events = (state.events ?? []).map((event) => {
    const [tone, describe] = EVENTS[event.kind];
    return [nowrap(new Date(event.at * 1000).toLocaleTimeString("en-GB")), badge(tone, event.kind), describe(event)];
  });
  showList("handovers", "events", ["Time", "Event", ""], events);

  const link = (name) => linkTo(name, state.short(name));
  const renders = state.slowest.map((render) => [link(render.application), nowrap(duration(render.seconds)), render.type, render.reason]);
  showList("renders", "slowest", ["Application", "Took", "Type", "Why"], renders);

  byId("shadow").hidden = !state.shadow;
  const differences = state.differences.map((difference) => [link(difference.application), difference.text]);
  show(byId("differences"), differences.length ? table(["Application", "Differences"], differences) : note("None so far."));
}

function showConnection(live) {
  byId("connection").className = `badge ${live ? "settled" : "degraded"}`;
  byId("connection").textContent = live ? "live" : "connection lost, retrying";
  document.body.classList.toggle("stale", !live);
}

async function fetchState() {
  try {
    const query = new URLSearchParams({ fleetVersion, application: detail.chosen() });
    const reply = await fetch(`state.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

// A click starts a poll at once, and the one before it is then left to lapse.
async function poll(turn) {
  if (turn !== latestTurn) return;
  if (document.hidden && fleetVersion) return setTimeout(poll, POLL_MS, turn);
  const state = await fetchState();
  if (turn !== latestTurn) return;
  setTimeout(poll, POLL_MS, turn);
  fleetVersion = state?.fleetVersion ?? fleetVersion;
  showConnection(Boolean(state));
  if (state) showState(state);
}

addEventListener("hashchange", async () => {
  await poll(++latestTurn);
  if (detail.chosen()) byId("detail").focus();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && detail.chosen()) location.hash = "";
});
poll(latestTurn);
