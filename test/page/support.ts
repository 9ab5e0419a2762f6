import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { createHttpHandler, type HttpOptions } from "../../src/http.js";
import type { Database } from "../../src/index.js";
import { listen } from "../support/http.js";
import { needsTool } from "../support/needs.js";

const executablePath =
  process.env.CHROMIUM ??
  process.env.PATH?.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync) ??
  "chromium";

export const needsChromium = needsTool(executablePath, "--version");

/** The limit only guards against a hang. */
const HANG_MS = 90_000;

export const shown = <T>(read: () => Promise<T>) =>
  expect.poll(read, { timeout: HANG_MS, interval: 100 });

/** Gives the function that opens a page in this file's browser. A fault in the page fails its test. */
export function useBrowser() {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());
  return async (url: string, options: BrowserContextOptions = {}) => {
    // Chromium resolves no name, so it can reach nothing but the test's own server.
    browser ??= chromium.launch({
      executablePath,
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    const context = await (await browser).newContext(options);
    context.setDefaultTimeout(HANG_MS);
    const faults: string[] = [];
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on(
      "console",
      (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()),
    );
    context.on(
      "request",
      (request) =>
        new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(url);
    return page;
  };
}

/** Serves `db`, but lets the test drop or hold the requests whose path matches. */
export async function unreliableRoutes(db: Database, options?: HttpOptions) {
  const handler = createHttpHandler(db, options);
  const faults: { drops?: RegExp | undefined; holds?: RegExp | undefined } = {};
  const url = await listen((request, response) => {
    if (faults.drops?.test(request.url!)) request.socket.destroy();
    else if (!faults.holds?.test(request.url!)) void handler(request, response);
  });
  return { url, faults };
}
