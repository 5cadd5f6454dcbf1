// Polls the shard, and fills in the page.
import { badge, byId, count, duration, element, note, nowrap, number, show, table } from "./dom.js";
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

function showFigures(state, applications) {
  const having = (test) => number(applications.filter(test).length);
  const { hits, misses } = state.cache;
  const waits = Object.entries(state.waiting);
  const figures = [
    ["Applications", number(applications.length)],
    ["Out of sync", having((app) => app.sync === "OutOfSync")],
    ["Degraded", having((app) => app.health === "Degraded")],
    state.shadow ? ["Differences", number(state.differenceCount)] : ["Shards", number(state.shards.length)],
    ["Queued here", number(state.queued)],
    ["Waiting here", number(waits.reduce((sum, [, many]) => sum + many, 0)), waits.map(([what, many]) => `${what}: ${number(many)}`).join(", ")],
    ["Cache hit rate", hits + misses ? `${Math.floor((100 * hits) / (hits + misses))}%` : "–", `${number(hits)} of ${count(hits + misses, "render")}`],
  ];
  const figure = ([name, value, hint = ""]) => {
    const node = element("div", "", element("dt", "", name), element("dd", "", value));
    node.title = hint;
    return node;
  };
  show(byId("figures"), ...figures.map(figure));
}

function showList(id, titles, rows, nothing) {
  show(byId(id), rows.length ? table(titles, rows) : note(nothing));
}

function showState(state) {
  document.title = `Flotilla: ${state.shard}`;
  byId("identity").textContent = `${state.version} · namespace ${state.namespace} · seen from ${state.shadow ? "shadow" : "shard"} ${state.shard}`;
  byId("problem").hidden = !state.problem;
  byId("problem").textContent = `This shard is doing no work: ${state.problem}`;
  showFigures(state, fleet.absorb(state));
  fleet.draw();
  pools.draw(state);

  const events = (state.events ?? []).map((event) => {
    const [tone, describe] = EVENTS[event.kind];
    return [nowrap(new Date(event.at * 1000).toLocaleTimeString("en-GB")), badge(tone, event.kind), describe(event)];
  });
  showList("events", ["Time", "Event", ""], events, state.shadow ? "A shadow takes no part in sharding." : "None since this shard started.");

  const short = (name) => name.replace(`${state.namespace}/`, "");
  const renders = state.slowest.map((render) => [short(render.application), nowrap(duration(render.seconds)), render.type, render.reason]);
  showList("slowest", ["Application", "Took", "Type", "Why"], renders, "Nothing has been rendered yet.");

  byId("shadow").hidden = !state.shadow;
  const differences = state.differences.map((difference) => [short(difference.application), difference.text]);
  showList("differences", ["Application", "Verdicts"], differences, "None so far.");
}

function showConnection(live) {
  byId("connection").className = `badge ${live ? "settled" : "degraded"}`;
  byId("connection").textContent = live ? "live" : "connection lost, retrying";
  document.body.classList.toggle("stale", !live);
}

async function fetchState(fleetVersion) {
  try {
    const reply = await fetch(`state.json?fleetVersion=${fleetVersion}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

async function poll(fleetVersion) {
  if (document.hidden && fleetVersion) return setTimeout(poll, POLL_MS, fleetVersion);
  const state = await fetchState(fleetVersion);
  setTimeout(poll, POLL_MS, state?.fleetVersion ?? fleetVersion);
  showConnection(Boolean(state));
  if (state) showState(state);
}

poll("");
