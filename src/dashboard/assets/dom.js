// Builds the page from nodes. Text is only ever appended as text, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null));
  return node;
}

export const badge = (tone, text) => element("span", `badge ${tone}`, text);
export const note = (text) => element("p", "dim", text);
export const nowrap = (text) => element("span", "nowrap", text);

export function table(titles, rows) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", line("th", titles), ...rows.map((row) => line("td", row)));
}

// Leaves equal content alone, so that a selection survives an update.
export function show(parent, ...children) {
  const same = children.length === parent.childNodes.length && children.every((c, i) => c.isEqualNode(parent.childNodes[i]));
  if (!same) parent.replaceChildren(...children);
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function bytes(value) {
  return value >= 2 ** 30 ? `${+(value / 2 ** 30).toFixed(1)} GiB` : `${Math.round(value / 2 ** 20)} MiB`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return `${Math.round(seconds / 60)} min`;
}
