// The pages as a person uses them, on a table whose names and labels look like markup and shell syntax.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { ROOT, Server, launch, open } from "./harness.js";

const MARKUP = "<script>alert(1)</script>";
const SHELL = `it's "$(echo run)"`;
const POSITIVE = "<img src=x onerror=alert(2)>";
/** With two values of another setting, more experiments than a page of the list shows. */
const RATES = Array.from({ length: 11 }, (_, tenths) => tenths / 10);
const QUICK = { learners: ["logistic", "naive_bayes"], folds: 3, population_size: 4 };

/** The biopsies, with their two most telling columns and one class renamed. */
function table() {
  const [header, ...rows] = readFileSync(join(ROOT, "examples/breast-cancer.csv"), "utf8").trim().split("\n");
  const names = header.split(",");
  names[names.findIndex((name) => /nuclei/i.test(name))] = MARKUP;
  names[names.findIndex((name) => /clump/i.test(name))] = `"${SHELL.replaceAll('"', '""')}"`;
  return file([names.join(","), ...rows].join("\n").replaceAll("malignant", POSITIVE));
}

const file = (text) => ({ name: "<b>biopsies.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
const button = (page, name) => page.getByRole("button", { name, exact: true }).first();
const link = (page, name) => page.getByRole("link", { name, exact: true }).first();
const setting = (page, name) => page.locator(`#start details [data-key=${name}]`);
const api = async (page, path = new URL(page.url()).pathname) => (await page.request.get(`/v1${path}`)).json();
const sees = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

let browser, server;
before(async () => ([browser, server] = await Promise.all([launch(), new Server().start("--threads", "1")])));
after(() => Promise.all([browser.close(), server.remove()]));

async function upload(page, chosen = table()) {
  await page.goto("/");
  await page.locator("[type=file]").setInputFiles(chosen);
  await page.waitForURL("**/datasets/*");
}

async function fillSettings(page, { learners, ...numbers }) {
  await page.getByText("Advanced settings").click();
  for (const family of learners) await page.getByLabel(family, { exact: true }).check();
  for (const [name, value] of Object.entries(numbers)) await setting(page, name).fill(JSON.stringify(value));
}

/** Starts a search that goes on until it is stopped, and waits for its first generation. */
async function startEndless(page) {
  await page.getByLabel("10 min").check();
  await fillSettings(page, { ...QUICK, patience: null });
  await button(page, "Start").click();
  await page.waitForURL("**/experiments/*");
  await sees(page, "The champion");
}

async function generationPasses(page) {
  const shown = async () => Number((await page.locator("#progress dd").first().textContent()).replace(/\D/g, ""));
  const before = await shown();
  await page.locator("#progress dd").first().filter({ hasNotText: new RegExp(`^${before.toLocaleString("en")}$`) }).waitFor();
  assert.ok((await shown()) > before);
}

async function fitsAPhone(page) {
  const wide = page.viewportSize();
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, page.url());
  await page.setViewportSize(wide);
}

test("from a file to a report", async (t) => {
  const { page, faults } = await open(browser, server);
  let model;

  await t.test("a corrected kind reaches the experiment, whose page is live", async () => {
    await upload(page);
    await page.getByLabel(`Kind of ${SHELL}`).selectOption("Category");
    await page.getByLabel("Kind of Mitoses").selectOption("Leave out");
    await fitsAPhone(page);
    await startEndless(page);
    const { params } = await api(page);
    assert.deepEqual([params.column_kinds, params.ignore_columns], [{ [SHELL]: "categorical" }, ["Mitoses"]]);
    assert.deepEqual([params.target, params.time_limit_s, params.learners], ["Class", 600, QUICK.learners]);
    await sees(page, /About .* left/);
    await generationPasses(page);
    await page.reload();
    await generationPasses(page);
    await fitsAPhone(page);
  });

  await t.test("finishing keeps a model, whose page shows the API's scores", async () => {
    await button(page, "Finish now").click();
    await link(page, "Open the model").click();
    await page.locator("[data-action=effect] .result svg").first().waitFor();
    model = await api(page);
    assert.equal(await page.locator(".tile .value").first().textContent(), model.evaluation.metrics.auc.value.toFixed(3));
    assert.ok((await page.locator("#reliance .name").allTextContents()).includes(MARKUP));
    await fitsAPhone(page);
  });

  await t.test("the slider trades misses for false alarms, by keyboard", async () => {
    const counts = async () => (await page.locator(".outcomes strong").allTextContents()).map(Number);
    const positive = model.classes.indexOf(POSITIVE);
    const [[found, missed], [alarms, cleared]] = [positive, 1 - positive].map((actual) =>
      [positive, 1 - positive].map((predicted) => model.evaluation.confusion[actual][predicted]),
    );
    assert.deepEqual(await counts(), [found, missed, alarms, cleared]);
    await page.getByRole("slider").press("Home");
    assert.deepEqual(await counts(), [found + missed, 0, alarms + cleared, 0]);
    await button(page, "Back to the model's threshold").click();
    assert.deepEqual(await counts(), [found, missed, alarms, cleared]);
  });

  await t.test("a row gets a label and its reasons", async () => {
    await button(page, "Predict").click();
    await page.locator(".verdict").getByText("benign", { exact: true }).waitFor();
    for (const field of await page.locator("#trial [type=number]").all()) await field.fill("10");
    await button(page, "Predict").click();
    await page.locator(".verdict .value").getByText(POSITIVE).waitFor();
    await sees(page, `${MARKUP} = 10`);
  });

  await t.test("a file is scored, and the command runs as it is shown", async () => {
    const download = page.waitForEvent("download");
    await page.locator("#use [type=file]").setInputFiles(file(table().buffer.toString().replace("\n4,", "\nunheard of,")));
    await page.locator("#use .notes").getByText(SHELL).waitFor();
    assert.equal(readFileSync(await (await download).path(), "utf8").trim().split("\n").length, 1 + 699);
    const command = await page.locator("#command").textContent();
    const answer = execFileSync("sh", ["-c", command], { stdio: "pipe", env: { ...process.env, no_proxy: "*" } });
    assert.equal(JSON.parse(answer).predictions[0].label, "benign");
  });

  await t.test("the report stands alone", async () => {
    await link(page, "Report").click();
    await sees(page, model.provenance.data_sha256);
    await sees(page, MARKUP);
    assert.equal(await page.locator("script, img, [href^=http], [href^='/']").count(), 0);
    await fitsAPhone(page);
  });

  assert.deepEqual(faults, []);
});

test("a live page carries on through a restart, and can cancel", async () => {
  const { page, faults } = await open(browser, server);
  await upload(page);
  await startEndless(page);
  await server.stop();
  await sees(page, "The server is not answering");
  await server.start("--threads", "1");
  await page.locator("#offline").waitFor({ state: "hidden" });
  await generationPasses(page);
  await button(page, "Cancel").click();
  await sees(page, "It was cancelled");
  assert.deepEqual(faults.filter((fault) => !fault.includes("net::ERR_")), []);
});

test("a sweep is started, ranked and plotted; its experiments are compared", async () => {
  const { page, faults } = await open(browser, server);
  await upload(page);
  await fillSettings(page, { ...QUICK, generations: 1 });
  await page.getByText("Compare several values").click();
  for (const [row, name, values] of [[0, "cxpb", RATES.join(", ")], [1, "mutation", "guided, swap"]]) {
    await page.locator(".swept select").nth(row).selectOption(name);
    await page.locator(".swept input").nth(row).fill(values);
  }
  await button(page, "Start").click();
  await page.getByRole("heading", { name: "Ranking" }).waitFor();
  assert.deepEqual((await api(page)).grid, { cxpb: RATES, mutation: ["guided", "swap"] });
  for (const plot of ["Effect of cxpb", /cxpb with|with cxpb/, "Convergence", "Family frequency", "Feature co-occurrence"]) {
    await page.getByRole("heading", { name: plot }).waitFor();
  }
  await fitsAPhone(page);

  await link(page, "Experiments").click();
  await page.getByRole("checkbox").first().check();
  await fitsAPhone(page);
  await link(page, "Older").click();
  await link(page, "Newest").waitFor();
  await page.getByRole("checkbox").first().check();
  await button(page, "Compare the ticked").click();
  await page.getByRole("rowheader", { name: "cxpb" }).waitFor();
  await fitsAPhone(page);
  assert.deepEqual(faults, []);
});

test("a finished experiment is continued, and then deleted", async () => {
  const { page, faults } = await open(browser, server);
  await upload(page);
  await startEndless(page);
  await button(page, "Finish now").click();
  await button(page, "Continue").click();
  await button(page, "Finish now").waitFor();
  await generationPasses(page);
  await button(page, "Cancel").click();
  const path = new URL(page.url()).pathname;
  await button(page, "Delete").click();
  await page.waitForURL("**/experiments");
  assert.equal((await api(page, path)).status, 404);
  assert.deepEqual(faults, []);
});

test("a wide table is searched, and keeps its corrections", async () => {
  const { page, faults } = await open(browser, server);
  const row = (cell) => Array.from({ length: 80 }, (_, column) => cell(column)).join(",");
  const rows = Array.from({ length: 30 }, (_, at) => row((column) => (at * (column + 1)) % 7));
  await upload(page, file([row((column) => `gene ${column}`), ...rows].join("\n")));
  await page.getByLabel("Kind of gene 3", { exact: true }).selectOption("Leave out");
  await button(page, "Next").click();
  await sees(page, "26 to 50 of 80 columns");
  await page.getByLabel("Find a column").fill("GENE 3");
  await page.getByLabel("Kind of gene 25").waitFor({ state: "detached" });
  assert.equal(await page.getByLabel("Kind of gene 3", { exact: true }).inputValue(), "ignored");
  assert.deepEqual(faults, []);
});

test("a refusal is shown beside its form", async () => {
  const { page } = await open(browser, server);
  await page.goto("/");
  await page.locator("[type=file]").setInputFiles(file(`${MARKUP},${MARKUP},y\n1,2,a\n3,4,b\n`));
  await page.getByRole("alert").getByText(MARKUP).waitFor();
  await upload(page);
  await fillSettings(page, { ...QUICK, cxpb: 7 });
  await button(page, "Start").click();
  await page.getByRole("alert").getByText("cxpb").waitFor();
});

test("a token signs in, back to the page that was asked for, and out", async (t) => {
  const token = "a-token-for-the-browser-test";
  const closed = await new Server().start("--token", token);
  t.after(() => closed.remove());
  const { page } = await open(browser, closed);
  await page.goto("/models");
  for (const [attempt, result] of [["wrong", page.getByRole("alert")], [token, page.getByText("No models yet")]]) {
    await page.getByLabel("Access token").fill(attempt);
    await page.keyboard.press("Enter");
    await result.waitFor();
  }
  await upload(page);
  await button(page, "Sign out").click();
  await page.getByLabel("Access token").waitFor();
  assert.equal((await page.goto("/v1/models/any/report")).status(), 401);
  await page.getByLabel("Access token").waitFor();
});

test("the theme follows the system until it is switched, and is remembered", async () => {
  const { page } = await open(browser, server, { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  await page.goto("/");
  assert.ok(await isDark());
  await button(page, "Switch between light and dark").click();
  await page.reload();
  assert.ok(!(await isDark()));
});
