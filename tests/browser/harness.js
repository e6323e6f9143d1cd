// A real server with a data folder of its own, and a headless Chromium that records whatever goes wrong in a page.
// MENAGERIE_BINARY names the server, and CHROMIUM the browser if it is not `chromium` on the PATH.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const BINARY = process.env.MENAGERIE_BINARY ?? join(ROOT, "target/debug/menagerie");

export class Server {
  folder = mkdtempSync(join(tmpdir(), "menagerie-"));
  url = "http://127.0.0.1:0";

  /** After a stop, it listens on the same port again. */
  async start(...flags) {
    const command = ["serve", "--listen", new URL(this.url).host, "--data-dir", join(this.folder, "data"), ...flags];
    const env = { ...process.env, MENAGERIE_TOKEN: undefined, RUST_LOG: "error" };
    this.child = spawn(BINARY, command, { env, stdio: ["ignore", "pipe", "inherit"] });
    const [line] = await once(createInterface(this.child.stdout), "line", { signal: AbortSignal.timeout(30_000) });
    this.url = line.replace("Listening on ", "");
    return this;
  }

  async stop() {
    this.child.kill("SIGTERM");
    await once(this.child, "exit");
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** `faults` gathers console errors, exceptions, alerts, and requests to anywhere but the server. */
export async function open(browser, server, options = {}) {
  const context = await browser.newContext({ baseURL: server.url, ...options });
  context.setDefaultTimeout(45_000);
  const [page, faults] = [await context.newPage(), []];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().includes(server.url) || faults.push(`request to ${request.url()}`));
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") faults.push(`${dialog.type()}: ${dialog.message()}`);
    return dialog.accept();
  });
  return { page, faults };
}
