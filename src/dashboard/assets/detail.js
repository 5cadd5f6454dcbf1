// The Application that the address's fragment names: its explanation, its objects and its last operations.
import { toneOf } from "./attention.js";
import { ago, badge, byId, element, note, nowrap, number, show, table } from "./dom.js";

const STATUS_TONES = {
  Synced: "settled", Healthy: "settled", Succeeded: "settled",
  Syncing: "progressing", Progressing: "progressing", Running: "progressing",
  OutOfSync: "drifted", Missing: "drifted", Terminating: "drifted",
  Degraded: "degraded", Failed: "degraded", Error: "degraded",
};
const WAITS = {
  cluster: "the first list of its cluster",
  render: "its manifests to be rendered",
  handover: "another shard to hand it over",
  memory: "other Applications to free memory",
  retry: "another try",
  window: "a sync window",
  wave: "the objects of a wave",
  hook: "a hook",
  comparison: "another Application to be compared",
  person: "a person",
  dependency: "an Application that must go first",
};

const PURPOSES = {
  explain: "Messages and fields are not shown here. To see them:",
  diff: "To see what a sync would change:",
  confirm: "To list what would be deleted, and confirm it:",
  resume: "To let it sync by itself again:",
};

const status = (text) => (text ? badge(STATUS_TONES[text] ?? "unknown", text) : "");

// Names hold nothing that needs escaping in a fragment.
export const chosen = () => location.hash.slice(1);

function explanation(selected, app) {
  const settled = app.sync === "Synced" && app.health === "Healthy";
  const waits = selected.waitsFor ? `It waits for ${WAITS[selected.waitsFor] ?? selected.waitsFor}.` : "";
  const text = [selected.cause, waits].filter(Boolean).join(" ") || (settled ? "It is Synced and Healthy." : "Nothing is known to be wrong.");
  const title = selected.title ? element("strong", "", `${selected.title}. `) : null;
  return element("p", `explanation ${selected.title ? toneOf(selected) : settled ? "settled" : "progressing"}`, title, text);
}

function commands(state, selected) {
  const lines = ["explain", selected.verb].filter(Boolean).flatMap((verb) => [
    element("span", "dim", PURPOSES[verb]),
    element("code", "", `flotilla ${verb} ${state.short(selected.application)} -n ${state.namespace}`),
  ]);
  return element("div", "commands", ...lines);
}

function objects(selected) {
  const name = (object) =>
    element("span", "", `${object.kind} `, element("span", "dim", object.namespace ? `${object.namespace}/` : ""), object.name,
      object.note ? element("div", object.failed ? "failed" : "dim", object.note) : null);
  const rows = selected.objects.map((object) => [name(object), status(object.sync), status(object.health)]);
  const hidden = selected.objectCount - rows.length;
  const list = rows.length ? table(["Object", "Sync", "Health"], rows) : note("It has no known objects.");
  return element("div", "objects", list, hidden > 0 ? note(`and ${number(hidden)} more`) : null);
}

function operations(selected, now) {
  const rows = selected.operations.map((operation) => [
    element("span", "", status(operation.phase), operation.retries ? element("span", "dim", ` retry ${operation.retries}`) : null),
    element("code", "", operation.revision),
    operation.by,
    nowrap(operation.at ? `${ago(operation.at, now)} ago` : ""),
  ]);
  return element("div", "operations", rows.length ? table(["Operation", "Revision", "By", "Began"], rows) : note("It has never been synced."));
}

export function draw(state, applications) {
  const { selected } = state;
  const panel = byId("detail");
  panel.hidden = !chosen();
  const app = applications.find(({ name }) => name === selected?.application);
  const close = element("a", "close", "Close");
  close.href = "#";
  if (!app) return show(panel, element("div", "heading", element("h2", "", "No such Application"), close));
  const parts = [
    element("div", "heading", element("h2", "", state.short(app.name)), status(app.sync), status(app.health), close),
    element("div", "dim", `Project ${app.project} · shard ${app.shard}`),
    explanation(selected, app),
  ];
  if (selected.objects) parts.push(objects(selected), operations(selected, state.now));
  show(panel, ...parts, commands(state, selected));
}
