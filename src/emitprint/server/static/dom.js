// Building the page. Strings only ever become text nodes and attribute values, never markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Make `parent` hold `children`, changing only what differs, so that focus and clicks survive a refresh. */
export function show(parent, ...children) {
  const wanted = [...html("div", {}, ...children).childNodes];
  [...parent.childNodes].slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.attributes && old.cloneNode().isEqualNode(node.cloneNode())) show(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

export const empty = (text) => html("p", { class: "empty" }, text);
export const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);
export const name = (text) => html("bdi", { class: "name", title: text }, text);

export const button = (action, device, text, look = "") =>
  html("button", { class: `small ${look}`, "data-action": action, "data-device": device }, text);

/** `columns` holds [heading, cell of a record, class]. */
export function table(columns, records) {
  const heads = columns.map(([heading, , look]) => html("th", { class: look, scope: "col" }, heading));
  const row = (record) =>
    html(
      "tr",
      {},
      columns.map(([, cell, look]) => html("td", { class: look }, cell(record))),
    );
  return html("table", {}, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, records.map(row)));
}

let toastTimer;

export function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 5000);
}

/** Run `work` when a dialog's form is sent, with its button held and any error shown in place. */
export function onSend(form, work) {
  const [error, sender] = [form.querySelector(".error"), form.querySelector(".primary")];
  error.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    error.textContent = "";
    sender.disabled = true;
    await work(Object.fromEntries(new FormData(form))).catch((fault) => (error.textContent = fault.message));
    sender.disabled = false;
  };
}
