// What needs attention, worst first: shards that are down, then Applications.
import { ago, badge, byId, count, element, linkTo, note, number, show } from "./dom.js";
import { NO_SHARD } from "./fleet.js";

export const toneOf = (trouble) => (trouble.failure ? "degraded" : "drifted");

function row(node, tone, title, name, cause, age) {
  node.className = `trouble ${tone}`;
  node.append(badge(tone, title), element("strong", "", name), element("span", "cause", cause), element("span", "dim nowrap", age));
  return node;
}

function shardRows(state, applications) {
  const held = (name) => applications.filter((app) => app.shard === name).length;
  const down = (state.shards ?? []).filter((shard) => shard.silent);
  const rows = down.map(({ name }) =>
    row(element("div"), "degraded", "Shard is down", name, `Nothing is done for its ${count(held(name), "Application")} until its Lease expires.`, ""),
  );
  const unowned = held(NO_SHARD);
  if (unowned) rows.push(row(element("div"), "drifted", NO_SHARD, count(unowned, "Application"), "A handover has yet to give them one.", ""));
  return rows;
}

export function draw(state, applications) {
  const rows = state.attention.map((trouble) => {
    const node = linkTo(trouble.application);
    if (trouble.application === state.selected?.application) node.setAttribute("aria-current", "true");
    return row(node, toneOf(trouble), trouble.title, state.short(trouble.application), trouble.cause ?? "…", ago(trouble.since, state.now));
  });
  const hidden = state.troubles.reduce((sum, trouble) => sum + trouble.count, 0) - rows.length;
  rows.unshift(...shardRows(state, applications));
  if (hidden) rows.push(note(`and ${number(hidden)} more: search for one, or run flotilla status --unsettled`));
  if (!rows.length) rows.push(element("p", "calm", applications.length ? "Nothing needs attention." : "There are no Applications yet."));
  show(byId("attention"), ...rows);
  byId("troubles").textContent = hidden ? state.troubles.map((trouble) => `${trouble.title} ${number(trouble.count)}`).join(" · ") : "";
}
