// Each plugin's queue, and its memory against the budget over time.
import { badge, byId, bytes, duration, element, note, nowrap, number, show, table } from "./dom.js";

const RUNS_SHOWN = 6;
const [SHORTEST_SPAN_S, LONGEST_SPAN_S] = [30, 600];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Each point is [time, value], and holds until the next.
function chart(caption, tone, points, now, limit) {
  const span = Math.min(LONGEST_SPAN_S, Math.max(SHORTEST_SPAN_S, now - points[0][0]));
  const top = 1.1 * Math.max(1, limit, ...points.map(([, value]) => value));
  const x = (time) => (100 * (1 - (now - time) / span)).toFixed(2);
  const y = (value) => (100 * (1 - value / top)).toFixed(2);
  const steps = points.map(([time, value]) => `H${x(time)}V${y(value)}`).join("");
  const paths = [shape("path", { class: `area ${tone}`, d: `M${x(points[0][0])},102${steps}H101V102Z` })];
  if (limit) paths.push(shape("path", { class: "limit", d: `M0,${y(limit)}H100` }));
  return element(
    "figure",
    "",
    element("figcaption", "", caption),
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": caption }, ...paths),
    element("div", "axis", element("span", "", `${duration(span)} ago`), element("span", "", "now")),
  );
}

function runs(plugin) {
  const row = (place, run, why) => [place, run.application, run.memory ? nowrap(bytes(run.memory)) : "", nowrap(duration(run.seconds)), why];
  const running = (plugin.running ?? []).map((run) => row(badge("progressing", "running"), run, ""));
  const rows = [...running, ...plugin.waiting.map((run) => row(`#${run.position}`, run, run.reason ?? ""))];
  if (!rows.length) return [];
  const hidden = running.length + plugin.waitingCount - RUNS_SHOWN;
  const list = table(["Place", "Application", "Memory", "For", "Waits for"], rows.slice(0, RUNS_SHOWN));
  return hidden > 0 ? [list, note(`and ${number(hidden)} more`)] : [list];
}

function describe(pool, plugin, now) {
  const series = (column) => plugin.history.map((sample) => [sample[0], sample[column]]);
  const peak = Math.max(...plugin.history.map((sample) => sample[2]));
  const load = plugin.running ? `${number(plugin.running.length)} running, ` : "";
  const shared = pool.plugins.length > 1 ? `, ${bytes(pool.memoryAdmitted)} with the other plugins` : "";
  const memory = plugin.running
    ? chart(`Memory: ${bytes(plugin.history.at(-1)[1])} of ${bytes(pool.memoryBudget)}${shared}`, "progressing", series(1), now, pool.memoryBudget)
    : note("Its sidecar does not report what it runs.");
  const node = element(
    "div",
    "plugin",
    element("div", "heading", element("h3", "", plugin.name), element("span", "dim load", `${load}${number(plugin.waitingCount)} waiting`)),
    element("div", "charts", memory, chart(`Queue: ${number(plugin.waitingCount)}, at most ${number(peak)}`, "drifted", series(2), now, 0)),
    ...runs(plugin),
  );
  node.dataset.plugin = plugin.name;
  return node;
}

export function draw(state) {
  const plugins = (state.pools ?? []).flatMap((pool) => pool.plugins.map((plugin) => describe(pool, plugin, state.now)));
  byId("plugins").hidden = !plugins.length;
  show(byId("pools"), ...plugins);
}
