// What the pages do in the browser: call the API from forms, keep live pages fresh, and move the threshold slider.
// All markup comes from the server; text from anywhere else is only ever set as text.
"use strict";

const REFRESH_MS = 1000;
const MOST_BYTES_FOR_NOTES = 20e6;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector, within = document) => within.querySelector(selector);

/** Listens on the document, so that elements can be swapped freely. */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A message in which names stand between backticks. */
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? make("code", {}, part) : part));

// Theme. This runs before the page is drawn, so the other theme never flashes.

/** A browser that blocks storage throws at the mention of it. The theme then lasts for one page. */
const stored = (() => {
  try {
    return localStorage;
  } catch {
    return {};
  }
})();

document.documentElement.style.colorScheme = stored.theme ?? "";

on("click", "#theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (stored.theme ?? system) === "dark" ? "light" : "dark";
  if (theme === system) delete stored.theme;
  else stored.theme = theme;
  document.documentElement.style.colorScheme = stored.theme ?? "";
});

// Forms. `data-action` names the handler, and each control with a `data-key` is one field of the request.

async function call(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("the server is not answering; try again in a moment");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("you have been signed out; reload this page to sign in");
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `the server answered with status ${response.status}`);
}

function parsed(text, otherwise = text) {
  try {
    return JSON.parse(text);
  } catch {
    return otherwise;
  }
}

function valueOf(control) {
  if (control.type === "number") return control.valueAsNumber;
  if ("text" in control.dataset) return control.value;
  const text = control.value.trim();
  // A long seed would lose digits as a JavaScript number. Sent as text, it is at worst refused.
  return /^\d{16,}$/.test(text) ? (JSON.rawJSON?.(text) ?? text) : parsed(text);
}

/** The filled fields of a form. A later one overrides an earlier one of the same key. */
function fieldsOf(form) {
  const fields = {};
  for (const control of all("[data-key]", form)) {
    const key = control.dataset.key;
    if (control.value === "" || (["checkbox", "radio"].includes(control.type) && !control.checked)) continue;
    fields[key] = control.type === "checkbox" ? [...(fields[key] ?? []), control.value] : valueOf(control);
  }
  return fields;
}

function gridOf(form) {
  const rows = all(".swept", form).map((row) => [one("select", row).value, one("input", row).value]);
  const values = (text) => parsed(`[${text}]`, text.split(",").map((value) => parsed(value.trim())));
  return Object.fromEntries(rows.filter(([setting]) => setting).map(([setting, text]) => [setting, values(text)]));
}

async function follow(response, pattern) {
  location.assign(pattern.includes("{id}") ? pattern.replace("{id}", (await response.json()).id) : pattern);
}

function sendFile(form, headers) {
  const body = new FormData();
  body.append("file", one("[type=file]", form).files[0]);
  return call(`${form.dataset.url}?${new URLSearchParams(fieldsOf(form))}`, { method: "POST", body, headers });
}

async function save(response, name) {
  const link = make("a", { href: URL.createObjectURL(await response.blob()), download: name }, name);
  link.click();
  return link;
}

/** Shows a piece of a page in a form, unless a later request has overtaken this one. */
async function show(form, request) {
  form.latest = request;
  try {
    const markup = await (await request).text();
    if (form.latest === request) one(".result", form).innerHTML = markup;
  } catch (error) {
    if (form.latest === request) throw error;
  }
}

const actions = {
  async call(form) {
    const { url, method = "POST", then } = form.dataset;
    const response = await call(url, { method, body: one("[data-key]", form) && JSON.stringify(fieldsOf(form)) });
    await (then ? follow(response, then) : refresh());
  },

  async upload(form) {
    await follow(await sendFile(form), form.dataset.then);
  },

  async start(form) {
    const [base, grid] = [fieldsOf(form), gridOf(form)];
    const [kind, request] = Object.keys(grid).length ? ["sweeps", { name: base.name, base, grid }] : ["experiments", base];
    await follow(await call(`/v1/${kind}`, { method: "POST", body: JSON.stringify(request) }), `/${kind}/{id}`);
  },

  async download(form) {
    await save(await call(form.dataset.url, { headers: { Accept: "text/csv" } }), form.dataset.file);
  },

  async score(form) {
    const result = one(".result", form);
    result.replaceChildren();
    const { name, size } = one("[type=file]", form).files[0];
    const response = await sendFile(form, { Accept: "text/csv" });
    result.append(make("p", {}, "Saved as ", await save(response, `${name.replace(/\..*/, "")}-predictions.csv`), "."));
    // Only the JSON answer says what was assumed in reading the rows.
    if (size > MOST_BYTES_FOR_NOTES) return;
    const { notes } = await (await sendFile(form)).json();
    result.append(...notes.map((note) => make("p", { className: "notes" }, ...prose(note))));
  },

  effect: (form) => show(form, call(`${form.dataset.url}?${new URLSearchParams({ column: one("select", form).value })}`)),

  async why(form) {
    const cell = (control) => [control.dataset.key, control.value === "" ? null : valueOf(control)];
    const body = JSON.stringify(Object.fromEntries(all("[data-key]", form).map(cell)));
    await show(form, call(form.dataset.url, { method: "POST", body }));
    // From now on the answer follows the fields, so that it never describes other values than theirs.
    if (!("eager" in form.dataset)) one(".result", form).scrollIntoView({ block: "nearest" });
    form.dataset.eager = "";
  },
};

on("submit", "form[data-action]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy && !("eager" in form.dataset)) return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const failure = one(".failure", form);
  [failure.hidden, form.ariaBusy] = [true, "true"];
  try {
    await actions[form.dataset.action](form);
  } catch (error) {
    failure.replaceChildren(...prose(error.message.replace(/^./, (first) => first.toUpperCase())));
    failure.hidden = false;
    failure.scrollIntoView({ block: "nearest" });
    one(".result", form)?.replaceChildren();
  } finally {
    form.ariaBusy = null;
  }
});

on("change", "form[data-eager]", (form) => form.requestSubmit());

// Files.

function takeFile(input) {
  if (!input.files.length) return;
  one(".status", input.form)?.replaceChildren(input.files[0].name);
  input.form.requestSubmit();
}

on("change", "[type=file]", takeFile);
// Otherwise choosing the same file again, perhaps corrected, would be no change.
on("click", "[type=file]", (input) => (input.value = ""));
on("dragleave", ".drop", (zone) => zone.classList.remove("over"));
on("dragover", ".drop", (zone, event) => {
  event.preventDefault();
  zone.classList.add("over");
});
on("drop", ".drop", (zone, event) => {
  event.preventDefault();
  zone.classList.remove("over");
  one("input", zone).files = event.dataTransfer.files;
  takeFile(one("input", zone));
});

// The dataset's page. Corrected kinds are kept in two of the advanced settings, and so outlive a change of window.

function corrections() {
  const [kinds, ignored] = ["column_kinds", "ignore_columns"].map((key) => one(`#start [data-key=${key}]`));
  const [read, left] = [parsed(kinds?.value, null), parsed(ignored?.value, null)];
  return { fields: [kinds, ignored], kinds: new Map(Object.entries(read ?? {})), ignored: new Set(Array.isArray(left) ? left : []) };
}

function showCorrections() {
  const { kinds, ignored } = corrections();
  for (const select of all("[data-kind-of]")) {
    const { kindOf: column, readAs } = select.dataset;
    select.value = ignored.has(column) ? "ignored" : (kinds.get(column) ?? readAs);
    select.classList.toggle("corrected", select.value !== readAs);
  }
}

on("change", "[data-kind-of]", (select) => {
  const { fields, kinds, ignored } = corrections();
  const { kindOf: column, readAs } = select.dataset;
  kinds.delete(column);
  ignored.delete(column);
  if (select.value === "ignored") ignored.add(column);
  else if (select.value !== readAs) kinds.set(column, select.value);
  if (fields[0]) [fields[0].value, fields[1].value] = [JSON.stringify(Object.fromEntries(kinds)), JSON.stringify([...ignored])];
  showCorrections();
});

on("change", "#start [data-key]", showCorrections);

on("change", "#start [data-key=preset]", (preset) => {
  for (const element of all("[data-defaults]")) {
    element[element.matches("option") ? "text" : "placeholder"] = JSON.parse(element.dataset.defaults)[preset.value || "auto"];
  }
});

on("change", ".swept select", (select) => {
  const values = one("input", select.closest(".swept"));
  [values.value, values.required] = [select.selectedOptions[0].dataset.example ?? "", select.value !== ""];
});

const showColumns = (from) => refresh(`?${new URLSearchParams({ find: one("#find").value, from })}`);
on("input", "#find", () => showColumns(0));
on("click", "[data-from]", (button) => showColumns(button.dataset.from));

// The list of experiments. Ticks travel from one page of it to the next in the address's fragment.

on("click", "nav.pager a", (link) => {
  if (one("#compare")) link.hash = new FormData(one("#compare")).getAll("id").join();
});

function restoreTicks() {
  for (const id of one("#compare") ? location.hash.slice(1).split(",").filter(Boolean) : []) {
    const box = all("[form=compare]").find((box) => box.value === id);
    if (box) box.checked = true;
    else one("#compare").append(make("input", { type: "hidden", name: "id", value: id }));
  }
}

// The model's page.

function moveThreshold(form, at) {
  const { stops, positives, negatives } = JSON.parse(form.dataset.counts);
  const [threshold, found, alarms] = stops[at];
  const [missed, cleared] = [Math.max(0, positives - found), Math.max(0, negatives - alarms)];
  const count = (rows) => rows.toLocaleString("en", { maximumFractionDigits: 1 });
  const share = (part, whole = 1, places = 1) => (whole ? `${((100 * part) / whole).toFixed(places)}%` : "–");
  const figures = {
    threshold: share(threshold, 1, Math.abs(threshold - 0.5) > 0.49 ? 3 : 1),
    found: count(found),
    missed: count(missed),
    alarms: count(alarms),
    cleared: count(cleared),
    sensitivity: share(found, positives),
    specificity: share(cleared, negatives),
    ppv: share(found, found + alarms),
    npv: share(cleared, cleared + missed),
  };
  for (const element of all("[data-figure]")) element.textContent = figures[element.dataset.figure];
  one("input", form).ariaValueText = figures.threshold;
  one("#roc .canvas .dot").setAttribute("cx", share(alarms, negatives));
  one("#roc .canvas .dot").setAttribute("cy", share(missed, positives));
}

on("input", "#threshold", (form) => moveThreshold(form, one("input", form).value));
on("reset", "#threshold", (form) => moveThreshold(form, one("input", form).defaultValue));

on("click", "#copy", async (button) => {
  getSelection().selectAllChildren(one("#command"));
  // Browsers offer the clipboard only over HTTPS and on this machine.
  const copied = await navigator.clipboard?.writeText(one("#command").textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected: press Ctrl+C";
});

// Live pages.

/** Each part's markup as the server last sent it. Only a part that has changed is swapped. */
const sent = new Map();
let latestRefresh;

/** Finishes markup that has just come from the server. */
function adopt(root) {
  for (const part of [root, ...all("[data-part]", root)]) sent.set(part.id, part.outerHTML);
  for (const time of all("time", root)) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  }
  for (const origin of all("[data-origin]", root)) origin.textContent = location.origin;
  for (const form of all("form[data-eager]", root)) form.requestSubmit();
  if (one("[data-kind-of]", root)) showCorrections();
}

/** Keeps the reader's place: the focus, open folds, and how far tables are scrolled. */
function swap(old, fresh) {
  const places = (root) => all("a, button, summary, select, [tabindex]", root);
  const focused = places(old).indexOf(document.activeElement);
  const [folds, scrolls] = [all("details", old).map((fold) => fold.open), all(".scroll", old).map((box) => box.scrollLeft)];
  old.replaceWith(fresh);
  adopt(fresh);
  all("details", fresh).forEach((fold, at) => (fold.open = folds[at] ?? false));
  all(".scroll", fresh).forEach((box, at) => (box.scrollLeft = scrolls[at] ?? 0));
  if (old.matches("main") || focused < 0) return;
  (document.getElementById(places(old)[focused].id) ?? places(fresh)[focused])?.focus({ preventScroll: true });
}

async function refresh(url = location.href) {
  const request = (latestRefresh = fetch(url));
  const response = await request.catch(() => null);
  const markup = await response?.text().catch(() => null);
  if (request !== latestRefresh) return;
  if ([401, 404].includes(response?.status)) return location.reload();
  one("#offline").hidden = Boolean(response?.ok && markup);
  if (!one("#offline").hidden) return;
  const [main, fresh] = [one("main"), one("main", new DOMParser().parseFromString(markup, "text/html"))];
  if (fresh.dataset.stage !== main.dataset.stage) return swap(main, fresh);
  main.toggleAttribute("data-live", "live" in fresh.dataset);
  for (const part of all("[data-part]", fresh)) {
    const old = document.getElementById(part.id);
    if (old && sent.get(part.id) !== part.outerHTML) swap(old, part);
  }
}

document.addEventListener("DOMContentLoaded", async () => {
  adopt(one("main"));
  restoreTicks();
  for (;;) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    if (!document.hidden && "live" in one("main").dataset) await refresh();
  }
});
